//! How a host finds, starts and joins a collector.

use crate::FixedText;

/// The hidden command that a bare preload starts. Its argument is the pid of the process that starts it.
pub const COLLECT_COMMAND: &core::ffi::CStr = c"collect";
/// Where that command finds the run's listening socket.
pub const LISTENER_FD: i32 = 3;
/// The longest reply to a [`Hello`]. A host that is accepted gets two descriptors, one byte and any message
/// for the user. A host that is refused gets the reason.
pub const REPLY_BYTES: usize = 512;

/// How many connections may wait at the run's socket. A host that gets no answer fills the queue, so that
/// later hosts fail at once instead of waiting too.
pub const BACKLOG: i32 = 1024;

/// What a host sends when it connects. Any bytes are a valid value. A second message says that it
/// has given up waiting.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Hello {
    /// The sender's [`Hello::PROTOCOL`].
    pub protocol: u64,
    /// Its pid in its own namespace.
    pub pid: u32,
    /// Nonzero if it is a copy of a traced parent.
    pub forked: u32,
    /// The library that provides `malloc`. Empty for glibc.
    pub allocator: FixedText<256>,
}

impl Hello {
    /// A hash of the shared definitions, so that a shim and a collector of different builds refuse
    /// each other.
    pub const PROTOCOL: u64 = {
        let sources: &[&[u8]] = &[
            include_bytes!("block_event.rs"),
            include_bytes!("event.rs"),
            include_bytes!("frame.rs"),
            include_bytes!("holders.rs"),
            include_bytes!("pages.rs"),
            include_bytes!("work.rs"),
            env!("CARGO_PKG_VERSION").as_bytes(),
        ];
        let (mut hash, mut index) = (0, 0);
        while index < sources.len() {
            hash = crate::variables::hash_bytes(hash, sources[index]);
            index += 1;
        }
        hash
    };

    /// What is sent.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: the type has no padding, so all its bytes are initialized.
        unsafe { core::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) }
    }

    /// None unless a shim of this build sent it.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        // SAFETY: the length is checked first, and any bytes are a valid value.
        let read = || unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() };
        (bytes.len() == size_of::<Self>()).then(read).filter(|hello| hello.protocol == Self::PROTOCOL)
    }
}

/// An ELF note that marks the `leakscan` program, which the shim never traces.
#[repr(C, align(4))]
pub struct AnalyzerNote(pub [u8; 24]);

/// The note: name length 9, no description, type 1, and the name.
pub const ANALYZER_NOTE: AnalyzerNote = AnalyzerNote(*b"\x09\0\0\0\0\0\0\0\x01\0\0\0leakscan\0\0\0\0");
