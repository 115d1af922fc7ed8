//! What a host says of shared memory that can outlive its mappings.

use std::path::PathBuf;

use leakscan_trace::SiteId;

use crate::system::shared_files::FileId;

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub enum SharedObject {
    /// A file that lives in memory.
    File(FileId),
    /// A System V segment, by its id.
    Segment(u64),
}

/// A host has made or mapped such an object.
pub struct Sighting {
    pub object: SharedObject,
    pub site: SiteId,
    /// Where a file could be found then.
    pub descriptor: Option<u32>,
    pub name: Option<PathBuf>,
    pub length: u64,
    /// When a file was last changed, since 1970.
    pub changed_ns: Option<u64>,
}
