//! Opens and reads traces, and says what to do about those that cannot be read.

mod gaps;
mod label;

use std::fs::File;
use std::io::{BufReader, ErrorKind, Seek};
use std::mem;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use leakscan_collector::trace_file::await_change;
use leakscan_trace::{Ending, ReadError, Trace};

use crate::{output, spinner};
pub use gaps::{ending_notice, print_gaps, replace_ending_notices};
pub use label::keep_labelled;
pub use leakscan_collector::trace_file::{Lock, RootState};

/// A longer wait for a collector is explained.
const SILENT_WAIT: Duration = Duration::from_secs(1);

/// Reads what a trace holds now. If its job has just ended, first lets the collector finish.
pub fn load_trace(path: &Path) -> Result<Trace> {
    let mut file = &File::open(path).map_err(|error| explain_read_error(path, error.into()))?;
    let start = Instant::now();
    let mut has_announced_wait = false;
    loop {
        let lock = Lock::of(file);
        let mut trace = match spinner::with_spinner("reading the trace", || Trace::read(BufReader::new(file)))
        {
            Err(ReadError::Empty) if lock == Lock::Held => Trace::default(),
            other => other.map_err(|error| explain_read_error(path, error))?,
        };
        let (expects_more, root) = (lock.expects_more(&trace), RootState::of(&trace));
        let deadline = start + root.patience();
        if !expects_more || Instant::now() >= deadline {
            if expects_more && (lock == Lock::Held || root == RootState::Alive) {
                trace.ending = Ending::Running;
            }
            return Ok(trace);
        }
        if !await_change(file, lock, &trace, deadline.min(start + SILENT_WAIT)) {
            if !mem::replace(&mut has_announced_wait, true) {
                output::print_message(format_args!(
                    "{}: waiting for its collector to finish",
                    path.display()
                ));
            }
            await_change(file, lock, &trace, deadline);
        }
        file.rewind().map_err(|error| explain_read_error(path, error.into()))?;
    }
}

pub fn explain_read_error(path: &Path, error: ReadError) -> Error {
    let advice = match &error {
        ReadError::Io(error) => match error.kind() {
            ErrorKind::NotFound => "check the name, or record a trace with: leakscan run COMMAND",
            ErrorKind::IsADirectory => "name the files inside it",
            ErrorKind::PermissionDenied => "a trace is private to the user who recorded it, who can chmod it",
            _ => "check that the file can be read",
        },
        ReadError::Empty => "nothing was recorded; look for a 'leakscan:' line in the job's stderr",
        ReadError::Foreign => "give the file that `leakscan run` wrote, unpacked; by default it is trace.bin",
        ReadError::Newer(_) => "or read it with the leakscan that recorded it",
        ReadError::Joined => "give each trace as a file of its own, as in: leakscan report a.bin b.bin",
        ReadError::OverLimit(_) => "no real job comes near that, so copy or record the trace again",
    };
    anyhow!("{}: {error}; {advice}", path.display())
}
