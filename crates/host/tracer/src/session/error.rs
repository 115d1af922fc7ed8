//! Why a process could not join its run.

use leakscan_protocol::{REPLY_BYTES, Text};

/// Why a process is not traced. Empty when its run is over or never began, which is no news.
pub type Refusal = Text<REPLY_BYTES>;

pub fn refusal(reason: &str) -> Refusal {
    Text::of(&[reason.as_bytes()])
}
