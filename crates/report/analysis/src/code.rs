//! The code of all traces: frames, call stacks and sources of memory, each stored once.

mod catalog;
mod import;
mod ownership;

pub use catalog::{Catalog, FrameId, Source, SourceId};
pub use import::import;

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}
