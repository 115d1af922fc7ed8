//! Appends records to a trace.

use std::io::{self, Write};

use crate::chunk::{ChunkHeader, MAGIC, VERSION};
use crate::{NativeHolder, Record, limits};

/// A chunk is written early once it holds this much.
const CHUNK_TARGET_BYTES: usize = 1 << 20;
const COMPRESSION_LEVEL: i32 = 3;

/// Gathers records and appends them in chunks, each with one write.
pub struct Writer<W> {
    output: W,
    compressor: zstd::bulk::Compressor<'static>,
    pending: Vec<u8>,
    encoded: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Writes the file's header.
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        Ok(Self { output, compressor, pending: Vec::new(), encoded: Vec::new() })
    }

    /// Adds a record. It is in the file after the next [`flush`](Self::flush) at the latest.
    pub fn push(&mut self, record: &Record) -> io::Result<()> {
        self.encoded.clear();
        postcard::to_io(record, &mut self.encoded).map_err(io::Error::other)?;
        if self.pending.len() + self.encoded.len() > CHUNK_TARGET_BYTES {
            self.flush()?;
        }
        postcard::to_io(&self.encoded.len(), &mut self.pending).map_err(io::Error::other)?;
        self.pending.extend_from_slice(&self.encoded);
        match record {
            Record::Holder(holder) if holder.native => {
                self.push(&Record::NativeHolder(NativeHolder { owner: holder.owner }))
            }
            _ => Ok(()),
        }
    }

    /// Appends the records gathered so far as one chunk.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let stored = self.compressor.compress(&self.pending)?;
        if stored.len().max(self.pending.len()) > limits::CHUNK_BYTES {
            return Err(io::Error::other("a record is larger than the trace format allows"));
        }
        let header = ChunkHeader {
            stored_bytes: stored.len() as u32,
            unpacked_bytes: self.pending.len() as u32,
            checksum: crc32fast::hash(&stored),
        };
        self.pending.clear();
        self.output.write_all(&[&header.encode()[..], &stored].concat())
    }

    /// Gives the output back, dropping what was not flushed.
    pub fn into_inner(self) -> W {
        self.output
    }
}
