//! Reads only the records that can be trusted.

use std::io::{self, Read, Seek};

use super::check::{CheckError, Checker};
use crate::{Ending, ReadError, Reader, Record, Trace, limits};

/// A [`Reader`] that checks each record against those before it and against the [`limits`].
pub struct CheckedReader<R> {
    reader: Reader<R>,
    checker: Checker,
}

impl<R: Read> CheckedReader<R> {
    /// Checks the file's header.
    pub fn new(input: R) -> Result<Self, ReadError> {
        Ok(Self { reader: Reader::new(input)?, checker: Checker::default() })
    }

    /// The next record, or none once the trace has ended. `so_far` has the earlier ones, though it may have
    /// lost processes and all but its last slice.
    pub fn next_record(&mut self, so_far: &Trace) -> Result<Option<Record>, ReadError> {
        while let Some(record) = self.reader.next_record()? {
            let checked = self.checker.check(so_far, &record);
            let allowed = limits::LOADED_ALLOWANCE + self.reader.bytes_read() * limits::EXPANSION;
            match checked {
                Err(CheckError::OverLimit(limit)) => return Err(ReadError::OverLimit(limit)),
                _ if self.checker.loaded_bytes > allowed.min(limits::LOADED_BYTES) => {
                    return Err(ReadError::OverLimit("its size in memory"));
                }
                Err(CheckError::Damage(cause)) => self.reader.reject(cause),
                Ok(()) => return Ok(Some(record)),
            }
        }
        Ok(None)
    }

    /// How the trace ended, once [`next_record`](Self::next_record) has returned none.
    pub fn ending(&self) -> Ending {
        self.reader.ending()
    }

    /// Lets a trace that was cut after its header go on with what has been appended since.
    pub fn resume(&mut self) -> io::Result<()>
    where
        R: Seek,
    {
        self.reader.resume()
    }
}
