//! The trace as the collector writes it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use foldhash::HashSet;
use leakscan_trace::{Notice, NoticeKind, ProcessId, Record, Writer, limits};

/// More would not be read.
const MAX_NOTICES: usize = 256;

/// A host's bytes as a string that the trace has room for.
pub fn decode_text(bytes: &[u8]) -> String {
    // A replacement character takes three bytes.
    String::from_utf8_lossy(&bytes[..bytes.len().min(limits::STRING_BYTES / 4)]).into_owned()
}

/// Keeps the first error, so that callers need not each handle one. Nothing is written after it.
pub struct TraceWriter {
    writer: Writer<File>,
    file: File,
    /// Some file systems never count names.
    had_name: bool,
    error: Option<io::Error>,
    noticed: HashSet<String>,
}

impl TraceWriter {
    pub fn new(file: File) -> io::Result<Self> {
        let (writer, had_name) = (Writer::new(file.try_clone()?)?, file.metadata()?.nlink() > 0);
        Ok(Self { writer, file, had_name, error: None, noticed: HashSet::default() })
    }

    pub fn push(&mut self, record: Record) {
        if self.error.is_none() {
            self.error = self.writer.push(&record).err();
        }
    }

    /// Each text is written once. Lost events and out-of-memory kills are always noted.
    pub fn write_notice(&mut self, process: Option<ProcessId>, kind: NoticeKind, text: String) {
        if (matches!(kind, NoticeKind::LostEvents | NoticeKind::OutOfMemory)
            || self.noticed.len() < MAX_NOTICES)
            && self.noticed.insert(text.clone())
        {
            self.push(Record::Notice(Notice { process, kind, text }));
        }
    }

    pub fn flush(&mut self) {
        if self.error.is_none() {
            let deleted = self.had_name && self.file.metadata().is_ok_and(|file| file.nlink() == 0);
            self.error =
                if deleted { Some(io::Error::other("it was deleted")) } else { self.writer.flush().err() };
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn error(&self) -> Option<&io::Error> {
        self.error.as_ref()
    }

    /// Lets readers know that the trace is finished.
    pub fn unlock(&self) {
        let _ = self.file.unlock();
    }
}
