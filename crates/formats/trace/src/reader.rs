//! Reads the records of a trace, or of any prefix of one.

use std::io::{self, Read, Seek, SeekFrom};

use crate::chunk::{ChunkHeader, MAGIC, VERSION};
use crate::{Record, limits};

/// Why a file cannot be read as a trace at all.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The system's reason.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It has no bytes.
    #[error("the file is empty")]
    Empty,
    /// It is something else.
    #[error("not a leakscan trace")]
    Foreign,
    /// A later release wrote it.
    #[error("trace format version {0} is newer than this leakscan reads ({VERSION}); upgrade leakscan")]
    Newer(u32),
    /// Another trace follows the first, as after `cat`.
    #[error("the file holds several traces, joined together")]
    Joined,
    /// It is past one of the [`limits`].
    #[error("the trace is past the limit on {0}")]
    OverLimit(&'static str),
}

/// How a trace ended.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub enum Ending {
    /// The collector closed it.
    Closed,
    /// It is still being written, or its collector died, or the file was cut.
    #[default]
    Cut,
    /// It is still being written. The file cannot show that, so a caller who knows puts this in place of
    /// [`Cut`](Self::Cut).
    Running,
    /// The file has a bad checksum or a malformed record. Later slices build on the lost ones, so nothing
    /// after the damage is read.
    Damaged {
        /// Where the damaged chunk begins.
        offset: u64,
        /// What is wrong with it.
        cause: &'static str,
    },
}

/// Yields the records of a trace in order.
pub struct Reader<R> {
    input: R,
    chunk: Vec<u8>,
    position: usize,
    chunk_offset: u64,
    bytes_read: u64,
    /// The bytes read since the last sound chunk.
    unverified: Vec<u8>,
    ending: Option<Ending>,
}

impl<R: Read> Reader<R> {
    /// Checks the file's header.
    pub fn new(input: R) -> Result<Self, ReadError> {
        let mut reader = Self {
            input,
            chunk: Vec::new(),
            position: 0,
            chunk_offset: 0,
            bytes_read: 0,
            unverified: Vec::new(),
            ending: None,
        };
        let header = reader.read_up_to(MAGIC.len() + 4)?;
        let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
        if magic.is_empty() {
            return Err(ReadError::Empty);
        }
        if !MAGIC.starts_with(magic) {
            return Err(ReadError::Foreign);
        }
        match version.try_into().map(u32::from_le_bytes) {
            Ok(0) => return Err(ReadError::Foreign),
            Ok(1..=VERSION) => {}
            Ok(newer) => return Err(ReadError::Newer(newer)),
            Err(_) => reader.ending = Some(Ending::Cut),
        }
        reader.unverified.clear();
        Ok(reader)
    }

    /// The next record, or none once the trace has ended.
    pub fn next_record(&mut self) -> Result<Option<Record>, ReadError> {
        while self.ending.is_none() {
            if self.position == self.chunk.len() {
                self.load_chunk()?;
                continue;
            }
            match self.decode_record() {
                Ok(Some(Record::End)) => self.ending = Some(Ending::Closed),
                Ok(Some(record)) => return Ok(Some(record)),
                Ok(None) => {}
                Err(_) => self.reject("a record is malformed"),
            }
        }
        self.refuse_second_trace().map(|()| None)
    }

    /// Searches the rest of the file for another trace's first bytes. The first trace may have been cut
    /// anywhere, so they can be in the middle of what was read as a chunk.
    fn refuse_second_trace(&mut self) -> Result<(), ReadError> {
        loop {
            if self.unverified.windows(MAGIC.len()).any(|bytes| bytes == MAGIC) {
                return Err(ReadError::Joined);
            }
            self.unverified.drain(..self.unverified.len().saturating_sub(MAGIC.len()));
            if self.read_up_to(1 << 16)?.is_empty() {
                return Ok(());
            }
        }
    }

    /// How the trace ended, once [`next_record`](Self::next_record) has returned none.
    pub fn ending(&self) -> Ending {
        self.ending.clone().unwrap_or_default()
    }

    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// Goes back to the chunk at which the trace was cut, since the file may have grown.
    pub(crate) fn resume(&mut self) -> io::Result<()>
    where
        R: Seek,
    {
        // Before the first chunk lies the file's header, which only `new` reads.
        if self.ending == Some(Ending::Cut) && self.chunk_offset > 0 {
            self.bytes_read = self.input.seek(SeekFrom::Start(self.chunk_offset))?;
            self.unverified.clear();
            self.ending = None;
        }
        Ok(())
    }

    /// Ends the trace at the current chunk.
    pub(crate) fn reject(&mut self, cause: &'static str) {
        self.ending = Some(Ending::Damaged { offset: self.chunk_offset, cause });
    }

    /// None for a kind of record that a later release added.
    fn decode_record(&mut self) -> postcard::Result<Option<Record>> {
        let (encoded, rest) = postcard::take_from_bytes::<&[u8]>(&self.chunk[self.position..])?;
        self.position = self.chunk.len() - rest.len();
        let (kind, _) = postcard::take_from_bytes::<u32>(encoded)?;
        (kind < Record::KINDS).then(|| postcard::from_bytes(encoded)).transpose()
    }

    fn load_chunk(&mut self) -> Result<(), ReadError> {
        self.chunk_offset = self.bytes_read;
        let header = self.read_up_to(ChunkHeader::BYTES)?;
        if header.len() < ChunkHeader::BYTES {
            self.ending = Some(Ending::Cut);
            return Ok(());
        }
        let Some(header) = ChunkHeader::decode(&header) else {
            self.reject("a chunk's header fails its checksum");
            return Ok(());
        };
        let (stored_bytes, unpacked_bytes) = (header.stored_bytes as usize, header.unpacked_bytes as usize);
        if stored_bytes.max(unpacked_bytes) > limits::CHUNK_BYTES {
            return Err(ReadError::OverLimit("chunk size"));
        }
        let stored = self.read_up_to(stored_bytes)?;
        if stored.len() < stored_bytes {
            self.ending = Some(Ending::Cut);
        } else if crc32fast::hash(&stored) != header.checksum {
            self.reject("a chunk fails its checksum");
        } else {
            match zstd::bulk::decompress(&stored, unpacked_bytes) {
                Ok(chunk) if chunk.len() == unpacked_bytes => {
                    (self.chunk, self.position) = (chunk, 0);
                    self.unverified.clear();
                }
                _ => self.reject("a chunk cannot be unpacked"),
            }
        }
        Ok(())
    }

    fn read_up_to(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count);
        self.input.by_ref().take(count as u64).read_to_end(&mut bytes)?;
        self.bytes_read += bytes.len() as u64;
        self.unverified.extend_from_slice(&bytes);
        Ok(bytes)
    }
}
