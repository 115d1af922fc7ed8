//! The code of all traces: frames, call stacks and sources of memory, each stored once.

mod allocating_frame;
mod cells;
mod import;
mod index;
mod interpreter;
mod ownership;

pub use allocating_frame::allocating_frame;
pub use cells::Cells;
pub use import::import;
pub use index::{CallId, CodeIndex, FrameId, Source, SourceId};

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}
