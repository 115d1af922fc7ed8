//! Why a process could not join its run.

use leakscan_protocol::{FixedText, REPLY_BYTES};

/// Why a process is not traced. It is empty when the run is over or never began, which is not worth a
/// message.
pub type JoinError = FixedText<REPLY_BYTES>;

pub fn join_error(reason: &str) -> JoinError {
    FixedText::of(&[reason.as_bytes()])
}
