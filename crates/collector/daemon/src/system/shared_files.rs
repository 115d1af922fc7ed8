//! Finds files that live in memory, and System V segments, without keeping any of them alive.

use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

use super::{descriptors, procfs, read_text};

/// Names a file in all processes.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// The file at that path, and the memory that it takes.
pub fn file_at(path: &Path) -> Option<(FileId, u64)> {
    // A descriptor's number may by now stand for a file on a server, which must not be waited for.
    match statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::INO | StatxFlags::BLOCKS) {
        Ok(file) => {
            let device = makedev(file.stx_dev_major, file.stx_dev_minor);
            Some((FileId { device, inode: file.stx_ino }, file.stx_blocks * 512))
        }
        Err(rustix::io::Errno::NOENT) => None,
        Err(_) => {
            let file = fs::metadata(path).ok()?;
            Some((FileId { device: file.dev(), inode: file.ino() }, file.blocks() * 512))
        }
    }
}

/// The path through which one of a process's descriptors is reached.
pub fn descriptor_path(pid: u32, descriptor: u32) -> PathBuf {
    procfs::path(pid, &format!("fd/{descriptor}"))
}

/// Those of all its descriptors.
pub fn descriptor_paths(pid: u32) -> impl Iterator<Item = PathBuf> {
    entries(&procfs::path(pid, "fd")).map(|entry| entry.path())
}

/// The names in a folder, with their inodes.
pub fn names_in(folder: &Path) -> impl Iterator<Item = (u64, PathBuf)> {
    entries(folder).map(|entry| (entry.ino(), entry.path()))
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    descriptors::checked(fs::read_dir(folder)).into_iter().flatten().map_while(Result::ok)
}

/// A System V segment.
#[derive(Debug, PartialEq)]
pub struct Segment {
    /// Resident or swapped.
    pub bytes: u64,
    pub is_attached: bool,
    /// When it was made or last changed, in seconds since 1970.
    pub changed: u64,
}

/// The machine's segments, by id.
pub fn segments() -> HashMap<u64, Segment> {
    parse_segments(&read_text("/proc/sysvipc/shm").unwrap_or_default())
}

fn parse_segments(table: &str) -> HashMap<u64, Segment> {
    let segment = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let field = |column: usize| fields.get(column)?.parse::<u64>().ok();
        Some((
            field(1)?,
            Segment { bytes: field(14)? + field(15)?, is_attached: field(6)? > 0, changed: field(13)? },
        ))
    };
    table.lines().filter_map(segment).collect()
}
