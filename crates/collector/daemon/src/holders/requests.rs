//! The socket through which `leakscan holders` asks a collector for a look. It is named after the trace's file.
//!
//! To connect is to ask. Once the trace has the results, the collector answers with a line that says whether it
//! has looked, and then one for each process.

use std::fs::File;
use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use crossbeam_channel::Receiver;
use leakscan_protocol::RunPage;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;

/// More would only tie descriptors up.
const MAX_WAITING: usize = 8;

fn address_of(trace: &File) -> io::Result<SocketAddr> {
    let file = trace.metadata()?;
    SocketAddr::from_abstract_name(format!("leakscan-holders-{:x}-{:x}", file.dev(), file.ino()))
}

/// How a requested look went.
#[derive(Default)]
pub struct LookReply {
    /// Whether some process has been looked at.
    pub has_looked: bool,
    /// One for each process.
    pub sentences: Vec<String>,
}

/// Asks the collector that is writing that trace for a look, and waits for it. None if the run ends first.
pub fn request_look(trace: &File) -> io::Result<Option<LookReply>> {
    let socket = UnixStream::connect_addr(&address_of(trace)?)?;
    let (collector, own) = (socket_peercred(&socket)?.uid, geteuid());
    if collector != own && !(own.is_root() && collector.as_raw() == trace.metadata()?.uid()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let text = io::read_to_string(socket).unwrap_or_default();
    let mut lines = text.lines().map(str::to_owned);
    Ok(lines.next().map(|first| LookReply { has_looked: first == "true", sentences: lines.collect() }))
}

/// Somebody who waits for a look.
pub(super) struct Client(UnixStream);

impl Client {
    pub fn answer(mut self, reply: &LookReply) {
        let text = format!("{}\n{}", reply.has_looked, reply.sentences.join("\n"));
        let _ = self.0.set_nonblocking(true).and_then(|()| self.0.write_all(text.as_bytes()));
    }
}

/// Accepts the clients of the collector's own user, and of root, on a thread of its own.
pub(super) fn accept_clients(trace: &File, page: &'static RunPage) -> io::Result<Receiver<Client>> {
    let (listener, (sender, clients)) =
        (UnixListener::bind_addr(&address_of(trace)?)?, crossbeam_channel::bounded(MAX_WAITING));
    let is_allowed = |socket: &UnixStream| {
        socket_peercred(socket).is_ok_and(|peer| peer.uid == geteuid() || peer.uid.is_root())
    };
    std::thread::Builder::new().name("requests".into()).spawn(move || {
        loop {
            // A blocked `accept` would hold a descriptor, which may be the last one that a process could join by.
            let _ = poll(&mut [PollFd::new(&listener, PollFlags::IN)], None);
            match listener.accept().map(|(socket, _)| socket) {
                Ok(socket) if !is_allowed(&socket) => {}
                Ok(socket) => {
                    let _ = sender.send(Client(socket));
                    page.wake_collector();
                }
                // Out of descriptors, the listener stays ready.
                Err(_) => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    })?;
    Ok(clients)
}
