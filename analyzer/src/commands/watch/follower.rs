//! Reports on a trace again whenever it has grown.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use leakscan_analysis::{Options, Report, analyze};
use leakscan_trace::{Ending, ReadError, Trace};
use rustix::time::{ClockId, clock_gettime};

use crate::commands::reading::Reading;
use crate::traces::{self, RootState};

const POLL: Duration = Duration::from_millis(200);
/// A job that was started a moment ago may not have made its trace yet.
const APPEARING: Duration = Duration::from_secs(2);
const SHORTEST_REST: Duration = Duration::from_secs(1);
/// It rests this many times as long as it worked, since it may share the job's cores.
const REST_PER_WORK: u32 = 10;

pub enum Update {
    Running(Report),
    Ended(Report),
}

pub struct Follower {
    path: PathBuf,
    /// Kept open, so that it is still followed when a later run takes its name.
    file: File,
    reading: Reading,
    options: Options,
    last_look: Option<Look>,
}

struct Look {
    size: u64,
    was_locked: bool,
    rest_until: Instant,
}

impl Follower {
    pub fn open(path: &Path, reading: Reading) -> Result<Self> {
        let options = reading.options()?;
        let deadline = Instant::now() + APPEARING;
        while !path.metadata().is_ok_and(|file| file.len() > 0) && Instant::now() < deadline {
            sleep(POLL);
        }
        let file = File::open(path).map_err(|error| traces::explain(path, error.into()))?;
        Ok(Self { path: path.into(), file, reading, options, last_look: None })
    }

    /// Waits until there is news.
    pub fn next_update(&mut self) -> Result<Update> {
        loop {
            while !self.is_worth_a_look()? {
                sleep(POLL);
            }
            let size_before = self.last_look.as_ref().map(|look| look.size);
            match self.look()? {
                Update::Running(_) if size_before == self.last_look.as_ref().map(|look| look.size) => {}
                update => return Ok(update),
            }
        }
    }

    fn is_worth_a_look(&self) -> Result<bool> {
        let Some(last) = &self.last_look else { return Ok(true) };
        let is_locked = traces::is_locked(&self.file);
        // Where the file system has no locks, only a look tells whether the job has ended.
        let may_have_news = !is_locked || self.file.metadata()?.len() != last.size;
        Ok(is_locked != last.was_locked || (may_have_news && Instant::now() >= last.rest_until))
    }

    fn look(&mut self) -> Result<Update> {
        let start = cpu_time();
        // Asked before reading: once the lock is free, nothing more is written.
        let is_locked = traces::is_locked(&self.file);
        let size = self.file.metadata()?.len();
        let mut trace = match self.read() {
            Err(ReadError::Empty) if is_locked => Trace::default(),
            other => other.map_err(|error| traces::explain(&self.path, error))?,
        };
        let is_running =
            trace.ending == Ending::Cut && (is_locked || RootState::of(&trace) == RootState::Alive);

        // Until the end, the collector is about to resolve whatever is missing.
        if !is_running {
            leakscan_symbols::resolve_missing(&mut trace);
        }
        let report = self.reading.narrow(&mut trace).and_then(|()| Ok(analyze(&[trace], &self.options)?));
        let rest_until = Instant::now() + SHORTEST_REST.max((cpu_time() - start) * REST_PER_WORK);
        self.last_look = Some(Look { size, was_locked: is_locked, rest_until });
        Ok(if is_running {
            // The markers that were asked for may be still to come.
            Update::Running(
                report
                    .unwrap_or_else(|error| Report { reason: Some(error.to_string()), ..Report::default() }),
            )
        } else {
            Update::Ended(report.with_context(|| self.path.display().to_string())?)
        })
    }

    fn read(&self) -> Result<Trace, ReadError> {
        if self.last_look.is_some() {
            (&self.file).rewind()?;
        }
        Trace::read(BufReader::new(&self.file))
    }
}

/// Unlike the wall clock, it does not count the waits on a busy machine as work.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
