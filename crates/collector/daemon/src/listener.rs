//! Admits processes to the run and watches for their ends, on a thread that is never busy for long.

use std::collections::HashMap;
use std::io::{self, IoSlice};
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
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags};

use crate::shared::SharedChannel;
use crate::system::identity::Identity;
use crate::system::life::Life;
use crate::system::residency::Pagemap;
use crate::system::usage::Usage;

const LISTENER: u64 = u64::MAX;
const DEATH: u64 = u64::MAX - 1;
const BEAT: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// A process that has just joined.
pub struct Arrival {
    pub life: Life,
    pub identity: Identity,
    pub channel: SharedChannel,
    pub pagemap: Option<Pagemap>,
    /// For a fork child, the anonymous memory that it began with.
    pub inherited: Option<u64>,
    /// Its pid in its own namespace.
    pub own_pid: u32,
    pub allocator: Option<String>,
}

pub enum News {
    Arrival(Box<Arrival>),
    /// Some watched process has ended.
    Death,
    /// A process was turned away, for this reason.
    Refusal(String),
}

/// The collector's side of the thread.
pub struct Door {
    pub news: Receiver<News>,
    epoll: Arc<OwnedFd>,
}

/// What the thread needs to welcome a host.
pub struct Reception {
    pub listener: OwnedFd,
    pub page: &'static RunPage,
    pub page_file: OwnedFd,
    pub sampling: Sampling,
    pub root: u32,
    /// For the first host to print.
    pub remark: String,
}

impl Door {
    pub fn open(reception: Reception) -> io::Result<Self> {
        let epoll = Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
        rustix::io::ioctl_fionbio(&reception.listener, true)?;
        epoll::add(&epoll, &reception.listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
        let ((sender, news), own_epoll) = (crossbeam_channel::unbounded(), epoll.clone());
        std::thread::Builder::new()
            .name("door".into())
            .spawn(move || reception.serve(&own_epoll, &sender))?;
        Ok(Self { news, epoll })
    }

    /// Asks for [`News::Death`] when the process ends. False if the caller has to poll instead.
    pub fn watch(&self, life: &Life) -> bool {
        let flags = EventFlags::IN | EventFlags::ONESHOT;
        life.pidfd()
            .is_some_and(|pidfd| epoll::add(&self.epoll, pidfd, EventData::new_u64(DEATH), flags).is_ok())
    }
}

impl Reception {
    fn serve(mut self, epoll: &OwnedFd, news: &Sender<News>) {
        let (mut waiting, mut events) = (HashMap::new(), Vec::with_capacity(64));
        loop {
            let _ = epoll::wait(epoll, spare_capacity(&mut events), Some(&BEAT));
            self.page.beat_if_busy();
            for event in events.drain(..) {
                match event.data.u64() {
                    DEATH => self.tell(news, News::Death),
                    LISTENER => waiting.extend(self.accept(epoll)),
                    key => {
                        if let Some(socket) = waiting.remove(&key) {
                            self.answer(&socket, news);
                        }
                    }
                }
            }
        }
    }

    fn tell(&self, news: &Sender<News>, item: News) {
        let _ = news.send(item);
        self.page.wake_collector();
    }

    fn accept(&self, epoll: &OwnedFd) -> Option<(u64, OwnedFd)> {
        let accepted = net::accept_with(&self.listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK);
        // Out of descriptors, the listener stays ready.
        let socket = accepted.inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).ok()?;
        // At once, so that another user cannot tie descriptors up.
        own_users_pid(&socket)?;
        let key = socket.as_raw_fd() as u64;
        epoll::add(epoll, &socket, EventData::new_u64(key), EventFlags::IN).ok()?;
        Some((key, socket))
    }

    fn answer(&mut self, socket: &OwnedFd, news: &Sender<News>) {
        let mut message = [0; size_of::<Hello>() + 1];
        let length = net::recv(socket, &mut message[..], RecvFlags::empty()).map_or(0, |(length, _)| length);
        let Some(pid) =
            own_users_pid(socket).filter(|_| length > 0 && self.page.state() == RunState::Recording)
        else {
            return;
        };
        if net::recv(socket, &mut [0; 1], RecvFlags::empty()).is_ok_and(|(length, _)| length > 0) {
            let text = "Some processes were not traced: they gave up waiting for the collector.";
            return self.tell(news, News::Refusal(text.into()));
        }
        let admitted = Hello::from_bytes(&message[..length])
            .ok_or_else(|| "the shim and the leakscan program are from different builds".to_owned())
            .and_then(|hello| {
                self.admit(pid, &hello).map_err(|error| format!("the collector has no room: {error}"))
            });
        match admitted {
            Ok((file, arrival)) => {
                // First, so that the collector knows of the process before anything that it does.
                self.tell(news, News::Arrival(Box::new(arrival)));
                let text = format!("+{}", std::mem::take(&mut self.remark));
                send(socket, &text, &[self.page_file.as_fd(), file.as_fd()]);
            }
            Err(reason) => {
                send(socket, &reason, &[]);
                self.tell(news, News::Refusal(format!("Process {pid} was not traced: {reason}.")));
            }
        }
    }

    fn admit(&self, pid: u32, hello: &Hello) -> io::Result<(OwnedFd, Arrival)> {
        let (file, channel) = SharedChannel::create(self.sampling)?;
        channel.header().is_root.store((pid == self.root).into(), Relaxed);
        let allocator = String::from_utf8_lossy(hello.allocator.as_bytes()).into_owned();
        let arrival = Arrival {
            life: Life::of(pid),
            identity: Identity::of(pid),
            channel,
            pagemap: Pagemap::open(pid),
            inherited: (hello.forked != 0).then(|| Usage::of(pid).map_or(0, |usage| usage.anonymous)),
            own_pid: hello.pid,
            allocator: Some(allocator).filter(|name| !name.is_empty()),
        };
        Ok((file, arrival))
    }
}

/// The pid at the other end, or for a listener its maker's. None for another user's process, and for
/// one outside the collector's PID namespace.
pub fn own_users_pid(socket: &OwnedFd) -> Option<u32> {
    let peer = net::sockopt::socket_peercred(socket).ok()?;
    (peer.uid == rustix::process::geteuid()).then_some(peer.pid.as_raw_pid() as u32).filter(|pid| *pid != 0)
}

fn send(socket: &OwnedFd, text: &str, files: &[BorrowedFd]) {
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
            send(&socket, reason, &[]);
        }
    }
}
