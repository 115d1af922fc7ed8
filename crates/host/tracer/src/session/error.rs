//! Why a process could not join its run.

use leakscan_protocol::{REPLY_BYTES, Text};

/// Why a process is not traced. It is empty when the run is over or never began, which is not worth a
/// message.
pub type JoinError = Text<REPLY_BYTES>;

pub fn join_error(reason: &str) -> JoinError {
    Text::of(&[reason.as_bytes()])
}
