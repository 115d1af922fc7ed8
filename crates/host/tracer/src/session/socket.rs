//! The local socket over which a process joins the run.

use core::ffi::c_int;

use leakscan_protocol::BACKLOG;
use leakscan_protocol::variables::RunAddress;

use crate::sys::{self, Descriptor, syscall};

pub fn open_socket() -> Option<Descriptor> {
    let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: it takes no pointers.
    Descriptor::new(unsafe { syscall!(SYS_socket, libc::AF_UNIX, kind, 0) })
}

fn socket_name(address: &RunAddress) -> (libc::sockaddr_un, usize) {
    let mut name = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; _] };
    name.sun_path.iter_mut().skip(1).zip(address.as_bytes()).for_each(|(slot, byte)| *slot = *byte as _);
    (name, size_of::<libc::sa_family_t>() + 1 + address.as_bytes().len())
}

pub fn connect_to_run(socket: &Descriptor, address: &RunAddress) -> bool {
    let (name, length) = socket_name(address);
    // SAFETY: the kernel only reads the name.
    unsafe { syscall!(SYS_connect, socket.0, &raw const name, length) == 0 }
}

/// Errors are ignored here, since they show as a missing reply.
pub fn send_message(socket: &Descriptor, message: &[u8]) {
    // SAFETY: the kernel only reads the message.
    unsafe { syscall!(SYS_sendto, socket.0, message.as_ptr(), message.len(), libc::MSG_NOSIGNAL, 0, 0) };
}

pub fn open_listener(address: &RunAddress) -> Option<Descriptor> {
    let (listener, (name, length)) = (open_socket()?, socket_name(address));
    // SAFETY: the kernel only reads the name.
    let listening = unsafe {
        syscall!(SYS_bind, listener.0, &raw const name, length) == 0
            && syscall!(SYS_listen, listener.0, BACKLOG) == 0
    };
    listening.then_some(listener)
}

/// Whether the listener may belong to this user. Anyone can bind an abstract socket's name once its run is
/// over. gVisor answers with the asker's own credentials, so there each message is made to carry its sender's.
pub fn may_be_own_user(socket: &Descriptor) -> bool {
    let (mut peer, mut length) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as u32);
    let (level, on): (_, c_int) = (libc::SOL_SOCKET, 1);
    // SAFETY: the kernel writes at most `length` bytes, and reads one int.
    unsafe {
        syscall!(SYS_getsockopt, socket.0, level, libc::SO_PEERCRED, &raw mut peer, &raw mut length) == 0
            && peer.uid == sys::user()
            && (peer.pid as u32 != sys::pid()
                || syscall!(SYS_setsockopt, socket.0, level, libc::SO_PASSCRED, &raw const on, 4) == 0)
    }
}

/// What came with a message's text.
#[derive(Default)]
pub struct Received {
    /// The length of the text.
    pub length: usize,
    /// Fewer than were sent, if the process has no room for them.
    pub files: [Option<Descriptor>; 2],
    /// Only where the kernel was asked to say.
    pub sender: Option<libc::uid_t>,
}

/// Reads the message that is waiting, if there is one.
pub fn receive_message(socket: &Descriptor, text: &mut [u8]) -> Received {
    // Room for the credentials and two descriptors.
    let mut control = [0u64; 7];
    let mut buffer = libc::iovec { iov_base: text.as_mut_ptr().cast(), iov_len: text.len() };
    let mut received = Received::default();
    // SAFETY: the header is valid when zeroed. The kernel writes within the stated lengths, and each item
    // that it leaves has the contents that its type and length say.
    unsafe {
        let mut message = core::mem::zeroed::<libc::msghdr>();
        (message.msg_iov, message.msg_iovlen) = (&raw mut buffer, 1);
        (message.msg_control, message.msg_controllen) = (control.as_mut_ptr().cast(), size_of_val(&control));
        let length = syscall!(SYS_recvmsg, socket.0, &raw mut message, libc::MSG_CMSG_CLOEXEC);
        let Ok(length) = usize::try_from(length) else { return received };
        received.length = length;
        let mut next = libc::CMSG_FIRSTHDR(&message);
        while let Some(item) = next.as_ref() {
            let (data, bytes) = (libc::CMSG_DATA(next), item.cmsg_len.saturating_sub(size_of_val(item)));
            if item.cmsg_type == libc::SCM_CREDENTIALS && bytes >= size_of::<libc::ucred>() {
                received.sender = Some((*data.cast::<libc::ucred>()).uid);
            } else if item.cmsg_type == libc::SCM_RIGHTS {
                let numbers = core::slice::from_raw_parts(data.cast::<c_int>(), bytes / size_of::<c_int>());
                let mut files = numbers.iter().copied().map(Descriptor);
                received.files = [files.next(), files.next()];
                files.for_each(drop);
            }
            next = libc::CMSG_NXTHDR(&message, next);
        }
    }
    received
}
