//! Admits processes to the run and watches for their exits. It has a thread of its own, so that a
//! joining process never waits for a slice.

use std::collections::HashMap;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use leakscan_protocol::variables::RunAddress;
use leakscan_protocol::{BACKLOG, Hello, REPLY_BYTES, RunPage, RunState, Sampling};
use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, UCred,
};
use rustix::process::{Uid, geteuid};

use crate::host::CounterReading;
use crate::measurement;
use crate::shared_memory::SharedChannel;
use crate::system::descriptors;
use crate::system::identity::ProcessIdentity;
use crate::system::page_faults::MachineFaults;
use crate::system::pagemap::Pagemap;
use crate::system::process_handle::ProcessHandle;

const LISTENER: u64 = u64::MAX;
const PROCESS_EXIT: u64 = u64::MAX - 1;
const HEARTBEAT_PERIOD: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// A process that has just joined.
pub struct JoinedProcess {
    pub handle: ProcessHandle,
    pub identity: ProcessIdentity,
    pub channel: SharedChannel,
    pub pagemap: Option<Pagemap>,
    /// For a fork child, the anonymous memory that it began with.
    pub inherited: Option<u64>,
    /// Its pid in its own namespace.
    pub own_pid: u32,
    pub counters: CounterReading,
    pub allocator: Option<String>,
}

pub enum ListenerEvent {
    Joined(Box<JoinedProcess>),
    /// Some watched process has ended.
    Exited,
    /// A process was turned away, for this reason.
    Refused(String),
}

/// The collector's side of the thread.
pub struct Listener {
    pub notifications: Receiver<ListenerEvent>,
    epoll: Arc<OwnedFd>,
}

/// What the thread needs to admit a process.
pub struct Acceptor {
    pub socket: OwnedFd,
    pub page: &'static RunPage,
    pub page_file: OwnedFd,
    pub sampling: Sampling,
    /// Whose processes may join.
    pub user: Uid,
    pub root: u32,
    pub root_awaits_close: bool,
    /// A message for the user, which the first host prints.
    pub remark: String,
}

impl Listener {
    pub fn open(acceptor: Acceptor) -> io::Result<Self> {
        let epoll = Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
        rustix::io::ioctl_fionbio(&acceptor.socket, true)?;
        epoll::add(&epoll, &acceptor.socket, EventData::new_u64(LISTENER), EventFlags::IN)?;
        let ((sender, notifications), own_epoll) = (crossbeam_channel::unbounded(), epoll.clone());
        std::thread::Builder::new()
            .name("listener".into())
            .spawn(move || acceptor.serve_socket(&own_epoll, &sender))?;
        Ok(Self { notifications, epoll })
    }

    /// Asks for [`ListenerEvent::Exited`] when the process ends. False if the caller has to poll instead.
    pub fn watch_exit(&self, handle: &ProcessHandle) -> bool {
        let flags = EventFlags::IN | EventFlags::ONESHOT;
        handle.pidfd().is_some_and(|pidfd| {
            epoll::add(&self.epoll, pidfd, EventData::new_u64(PROCESS_EXIT), flags).is_ok()
        })
    }
}

impl Acceptor {
    fn serve_socket(mut self, epoll: &OwnedFd, notifications: &Sender<ListenerEvent>) {
        let (mut waiting, mut events) = (HashMap::new(), Vec::with_capacity(64));
        loop {
            let _ = epoll::wait(epoll, spare_capacity(&mut events), Some(&HEARTBEAT_PERIOD));
            self.page.advance_heartbeat();
            for event in events.drain(..) {
                match event.data.u64() {
                    PROCESS_EXIT => self.notify_collector(notifications, ListenerEvent::Exited),
                    LISTENER => waiting.extend(self.accept_connection(epoll)),
                    key => {
                        if let Some(socket) = waiting.remove(&key) {
                            self.answer_hello(&socket, notifications);
                        }
                    }
                }
            }
        }
    }

    fn notify_collector(&self, notifications: &Sender<ListenerEvent>, item: ListenerEvent) {
        let _ = notifications.send(item);
        self.page.wake_collector();
    }

    fn accept_connection(&self, epoll: &OwnedFd) -> Option<(u64, OwnedFd)> {
        let accepted = net::accept_with(&self.socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK);
        // Out of descriptors, the listener stays ready.
        let Some(socket) = descriptors::checked(accepted) else {
            std::thread::sleep(Duration::from_millis(10));
            return None;
        };
        // At once, so that another user cannot tie descriptors up.
        pid_of_peer(&socket, self.user)?;
        let key = socket.as_raw_fd() as u64;
        epoll::add(epoll, &socket, EventData::new_u64(key), EventFlags::IN).ok()?;
        Some((key, socket))
    }

    fn answer_hello(&mut self, socket: &OwnedFd, notifications: &Sender<ListenerEvent>) {
        let mut message = [0; size_of::<Hello>() + 1];
        let Some((pid, length)) = receive_from_user(socket, self.user, &mut message)
            .filter(|&(_, length)| length > 0 && self.page.state() == RunState::Recording)
        else {
            return;
        };
        if net::recv(socket, &mut [0; 1], RecvFlags::empty()).is_ok_and(|(length, _)| length > 0) {
            let text = "Some processes were not traced: they gave up waiting for the collector.";
            return self.notify_collector(notifications, ListenerEvent::Refused(text.into()));
        }
        let admitted = Hello::from_bytes(&message[..length])
            .ok_or_else(|| "the shim and the leakscan program are from different builds".to_owned())
            .and_then(|hello| {
                self.admit_process(pid, &hello).map_err(|error| format!("the collector has no room: {error}"))
            });
        match admitted {
            Ok((file, joined)) => {
                // First, so that the collector knows of the process before anything that it does.
                self.notify_collector(notifications, ListenerEvent::Joined(Box::new(joined)));
                let text = format!("+{}", std::mem::take(&mut self.remark));
                send_reply(socket, &text, &[self.page_file.as_fd(), file.as_fd()]);
            }
            Err(reason) => {
                send_reply(socket, &reason, &[]);
                self.notify_collector(
                    notifications,
                    ListenerEvent::Refused(format!("Some processes were not traced: {reason}.")),
                );
            }
        }
    }

    fn admit_process(&self, pid: u32, hello: &Hello) -> io::Result<(OwnedFd, JoinedProcess)> {
        let (file, channel) = SharedChannel::create(self.sampling)?;
        descriptors::check_room(&file)?;
        channel.header().is_root.store((pid == self.root).into(), Relaxed);
        channel.header().awaits_close.store((pid == self.root && self.root_awaits_close).into(), Relaxed);
        let allocator = String::from_utf8_lossy(hello.allocator.as_bytes()).into_owned();
        let (handle, pagemap) = (ProcessHandle::of(pid), Pagemap::open(pid));
        let joined = JoinedProcess {
            counters: CounterReading::of_process(&handle, MachineFaults::read()),
            handle,
            identity: ProcessIdentity::of(pid),
            channel,
            inherited: (hello.forked != 0).then(|| measurement::anonymous_bytes(pid, pagemap.is_some())),
            pagemap,
            own_pid: hello.pid,
            allocator: Some(allocator).filter(|name| !name.is_empty()),
        };
        Ok((file, joined))
    }
}

/// The pid at the other end, or for a listener its maker's. None for another user's process, and for
/// one outside the collector's PID namespace. gVisor gives the asker's own pid and user instead.
pub fn own_users_pid(socket: &OwnedFd) -> Option<u32> {
    pid_of_peer(socket, geteuid())
}

fn pid_of_peer(socket: &OwnedFd, user: Uid) -> Option<u32> {
    pid_if_users(net::sockopt::socket_peercred(socket).ok()?, user)
}

fn pid_if_users(peer: UCred, user: Uid) -> Option<u32> {
    (peer.uid == user).then_some(peer.pid.as_raw_pid() as u32).filter(|pid| *pid != 0)
}

/// Reads a message, and returns its sender's pid and its length. Where the socket does not know its peer, the
/// shim has the kernel attach its credentials to the message.
fn receive_from_user(socket: &OwnedFd, user: Uid, message: &mut [u8]) -> Option<(u32, usize)> {
    let peer = Some(pid_of_peer(socket, user)?).filter(|pid| *pid != std::process::id());
    if peer.is_none() {
        net::sockopt::set_socket_passcred(socket, true).ok()?;
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let received =
        net::recvmsg(socket, &mut [IoSliceMut::new(message)], &mut attached, RecvFlags::CMSG_CLOEXEC);
    let sender = attached.drain().find_map(|item| match item {
        RecvAncillaryMessage::ScmCredentials(sender) => pid_if_users(sender, user),
        _ => None,
    });
    Some((peer.or(sender)?, received.ok()?.bytes))
}

fn send_reply(socket: &OwnedFd, text: &str, files: &[BorrowedFd]) {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        rights.push(SendAncillaryMessage::ScmRights(files));
    }
    let text = &text.as_bytes()[..text.len().min(REPLY_BYTES)];
    let _ = net::sendmsg(socket, &[IoSlice::new(text)], &mut rights, SendFlags::NOSIGNAL);
}

/// Opens a run's socket.
pub fn listen(address: &RunAddress) -> io::Result<OwnedFd> {
    let listener =
        net::socket_with(net::AddressFamily::UNIX, net::SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    net::bind(&listener, &net::SocketAddrUnix::new_abstract_name(address.as_bytes())?)?;
    net::listen(&listener, BACKLOG)?;
    Ok(listener)
}

/// Tells the host that waits at the listener why there will be no run.
pub fn refuse(listener: &OwnedFd, reason: &str) {
    if let Ok(socket) = net::accept_with(listener, SocketFlags::NONBLOCK) {
        // Closing with its hello unread would reset the connection, and lose the reason.
        let _ = net::recv(&socket, &mut [0; 1], RecvFlags::empty());
        if own_users_pid(&socket).is_some() {
            send_reply(&socket, reason, &[]);
        }
    }
}
