//! Opens files whose paths come from a trace, and notices when they change.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};

/// An open regular file, and what it looked like when it was opened.
#[derive(Clone, Debug)]
pub struct UnchangedFile {
    file: Arc<File>,
    version: FileVersion,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct FileVersion {
    size: u64,
    modified: (i64, i64),
    /// Unlike the modification time, this cannot be set back, and a rename moves it too.
    status_changed: (i64, i64),
}

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            status_changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl UnchangedFile {
    /// None unless `path` is a readable regular file. Never waits on a FIFO or opens a device.
    pub fn open(path: &Path) -> Option<Self> {
        if !fs::metadata(path).ok()?.is_file() {
            return None;
        }
        // The flags cover a path that is swapped between the two calls.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Self::from_file(rustix::fs::open(path, flags, Mode::empty()).ok()?.into())
    }

    /// None unless it is a regular file.
    pub fn from_file(file: File) -> Option<Self> {
        let metadata = file.metadata().ok().filter(Metadata::is_file)?;
        Some(Self { file: Arc::new(file), version: FileVersion::of(&metadata) })
    }

    /// Its size when it was opened.
    pub fn size(&self) -> u64 {
        self.version.size
    }

    /// Whether it was last written, moved or replaced no later than `time`.
    pub fn predates(&self, time: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.version.status_changed;
        let changed = Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| changed <= time)
    }

    /// Whether it is as it was when it was opened, so that what was read from it belongs together.
    pub fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|now| FileVersion::of(&now) == self.version)
    }

    /// Streams `size` bytes from `offset`, or as many of them as there are.
    pub fn stream(&self, offset: u64, size: u64) -> impl Read {
        Stream { file: &self.file, offset }.take(size.min(self.size().saturating_sub(offset)))
    }

    pub(crate) fn handle(&self) -> &File {
        &self.file
    }
}

struct Stream<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
