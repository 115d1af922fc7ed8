//! One trace file, of which each byte is read once.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leakscan_analysis::{Options, ThinnedTrace};
use leakscan_trace::{CheckedReader, Ending, ReadError, Trace};

use crate::traces::Lock;

/// A collector makes its file a moment before it locks it, and writes its last record a moment after the job's end.
const GRACE: Duration = Duration::from_secs(2);

pub struct FollowedTrace {
    /// Kept open, so that it is still followed when it is renamed or deleted.
    file: Arc<File>,
    /// It is no pipe.
    is_regular: bool,
    /// None until the trace has a slice. Till then it is read from its start.
    reader: Option<CheckedReader<BufReader<Arc<File>>>>,
    content: ThinnedTrace,
    size: u64,
    opened: Instant,
    last_seemed_running: Option<Instant>,
}

impl FollowedTrace {
    /// None if there is no such file yet.
    pub fn open(path: &Path) -> Result<Option<Self>, ReadError> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => Arc::new(opened?),
        };
        let mut content = ThinnedTrace::default();
        content.trace.ending = Ending::Running;
        let (is_regular, opened) = (file.metadata()?.is_file(), Instant::now());
        Ok(Some(Self { file, is_regular, reader: None, content, size: 0, opened, last_seemed_running: None }))
    }

    pub fn trace(&self) -> &Trace {
        &self.content.trace
    }

    pub fn is_running(&self) -> bool {
        self.trace().ending == Ending::Running
    }

    /// Reads what has been appended, and says whether the trace has grown or ended.
    pub fn read_on(&mut self) -> Result<bool, ReadError> {
        if !self.is_running() {
            return Ok(false);
        }
        let (lock, size) = (Lock::of(&self.file), self.file.metadata()?.len());
        let has_grown = size > self.size;
        let is_starting = self.is_regular && (lock == Lock::Held || self.opened.elapsed() < GRACE);
        self.size = self.size.max(size);
        self.content.trace.ending = match self.read_records() {
            Err(ReadError::Empty) if is_starting => return Ok(false),
            ending => ending?,
        };

        let trace = &mut self.content.trace;
        let is_cut = self.is_regular && trace.ending == Ending::Cut;
        if is_cut && lock.expects_more(trace) {
            self.last_seemed_running = Some(Instant::now());
            trace.ending = Ending::Running;
        } else if is_cut && !lock.is_evidence(trace) {
            let was_running = self.last_seemed_running.is_some_and(|then| then.elapsed() < GRACE);
            if was_running || is_starting && trace.slices.is_empty() {
                trace.ending = Ending::Running;
            }
        }
        if !self.is_running() {
            self.resolve_symbols();
        }
        Ok(has_grown || !self.is_running())
    }

    fn read_records(&mut self) -> Result<Ending, ReadError> {
        let mut reader = match self.reader.take() {
            Some(mut reader) => reader.resume().map(|()| reader)?,
            None => {
                let reader = CheckedReader::new(self.read_from_start()?)?;
                self.content = ThinnedTrace::default();
                reader
            }
        };
        while let Some(record) = reader.next_record(&self.content.trace)? {
            self.content.add(record);
        }
        let ending = reader.ending();
        self.reader = Some(reader).filter(|_| !self.trace().slices.is_empty());
        Ok(ending)
    }

    fn read_from_start(&self) -> Result<BufReader<Arc<File>>, ReadError> {
        if self.is_regular {
            (&*self.file).rewind()?;
        }
        Ok(BufReader::new(self.file.clone()))
    }

    /// Names the code that the collector has not named yet, and says whether there was any.
    pub fn resolve_symbols(&mut self) -> bool {
        let named = |trace: &Trace| trace.symbols.iter().flatten().count();
        let before = named(self.trace());
        leakscan_symbols::resolve_missing(&mut self.content.trace);
        named(self.trace()) > before
    }

    /// A pipe is left whole, since it cannot be read again.
    pub fn thin(&mut self, options: &Options) {
        if self.is_regular {
            self.content.thin(options);
        }
    }

    /// The trace that has ended as `leakscan report` would read it, if that is not what [`Self::trace`] gives.
    pub fn read_whole(&self) -> Result<Option<Trace>, ReadError> {
        if self.trace().thinned.is_empty() {
            return Ok(None);
        }
        let mut whole = Trace::read(self.read_from_start()?)?;
        leakscan_symbols::resolve_missing(&mut whole);
        Ok(Some(whole))
    }

    /// Whether the name now stands for other content, and no collector is known to write this file any more.
    pub fn is_replaced_at(&self, path: &Path) -> bool {
        let (Ok(own), Ok(named)) = (self.file.metadata(), path.metadata()) else { return false };
        match (own.dev(), own.ino()) == (named.dev(), named.ino()) {
            // A copy was written over it.
            true => self.is_regular && (own.len() < self.size || !self.is_running() && own.len() > self.size),
            false => match Lock::of(&self.file) {
                Lock::Held => false,
                // It was closed this instant, and its end is still to be read.
                Lock::Free if self.is_running() && self.reader.is_some() => false,
                _ => self.is_regular,
            },
        }
    }
}
