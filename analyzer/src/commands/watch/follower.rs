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

use crate::commands::analysis_args::AnalysisArgs;
use crate::traces::{self, Lock, RootState};

const POLL: Duration = Duration::from_millis(200);
/// A job that was started a moment ago may not have made its trace yet.
const WAIT_FOR_FILE: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// It pauses this many times as long as it worked, since it may share the job's cores.
const PAUSE_PER_WORK: u32 = 10;

pub enum Update {
    Running(Report),
    Ended(Report),
}

pub struct Follower {
    path: PathBuf,
    /// Kept open, so that it is still followed when a later run takes its name.
    file: File,
    analysis: AnalysisArgs,
    options: Options,
    last_read: Option<LastRead>,
}

struct LastRead {
    size: u64,
    was_locked: bool,
    seemed_running: bool,
    pause_until: Instant,
}

impl Follower {
    pub fn open(path: &Path, analysis: AnalysisArgs) -> Result<Self> {
        let options = analysis.to_options()?;
        let deadline = Instant::now() + WAIT_FOR_FILE;
        while !path.metadata().is_ok_and(|file| file.len() > 0) && Instant::now() < deadline {
            sleep(POLL);
        }
        let file = File::open(path).map_err(|error| traces::explain_read_error(path, error.into()))?;
        Ok(Self { path: path.into(), file, analysis, options, last_read: None })
    }

    /// Waits until the trace has grown or ended.
    pub fn next_update(&mut self) -> Result<Update> {
        loop {
            while !self.may_have_changed()? {
                sleep(POLL);
            }
            let size_before = self.last_read.as_ref().map(|last| last.size);
            match self.read_and_analyze()? {
                Update::Running(_) if size_before == self.last_read.as_ref().map(|last| last.size) => {}
                update => return Ok(update),
            }
        }
    }

    fn may_have_changed(&self) -> Result<bool> {
        let Some(last) = &self.last_read else { return Ok(true) };
        let is_locked = Lock::of(&self.file) == Lock::Held;
        // Where the file system has no locks, only reading the trace shows whether the job has ended.
        let may_have_news = !is_locked || self.file.metadata()?.len() != last.size;
        Ok(is_locked != last.was_locked || (may_have_news && Instant::now() >= last.pause_until))
    }

    fn read_and_analyze(&mut self) -> Result<Update> {
        let start = cpu_time();
        let lock = Lock::of(&self.file);
        let is_locked = lock == Lock::Held;
        let size = self.file.metadata()?.len();
        let mut trace = match self.read_trace() {
            Err(ReadError::Empty) if is_locked => Trace::default(),
            other => other.map_err(|error| traces::explain_read_error(&self.path, error))?,
        };
        let is_cut = trace.ending == Ending::Cut;
        let seems_running = lock.expects_more(&trace) || is_cut && RootState::of(&trace) == RootState::Alive;
        // Without a lock, the job may have died this instant, and its collector be about to say so.
        let seemed_running = self.last_read.as_ref().is_some_and(|last| last.seemed_running);
        let is_running = seems_running || is_cut && seemed_running && !lock.is_evidence(&trace);

        // Until the end, the collector is about to resolve whatever is missing.
        if !is_running {
            leakscan_symbols::resolve_missing(&mut trace);
        }
        if is_running {
            trace.ending = Ending::Running;
        }
        let ending_notice = traces::ending_notice(&self.path, &trace.ending);
        let report =
            self.analysis.narrow_to_label(&mut trace).and_then(|()| Ok(analyze(&[trace], &self.options)?));
        let pause_until = Instant::now() + SHORTEST_PAUSE.max((cpu_time() - start) * PAUSE_PER_WORK);
        self.last_read =
            Some(LastRead { size, was_locked: is_locked, seemed_running: seems_running, pause_until });
        Ok(if is_running {
            // The markers that were asked for may be still to come.
            Update::Running(
                report
                    .unwrap_or_else(|error| Report { reason: Some(error.to_string()), ..Report::default() }),
            )
        } else {
            let mut report = report.with_context(|| self.path.display().to_string())?;
            traces::replace_ending_notices(&mut report, ending_notice);
            Update::Ended(report)
        })
    }

    fn read_trace(&self) -> Result<Trace, ReadError> {
        if self.last_read.is_some() {
            (&self.file).rewind()?;
        }
        Trace::read(BufReader::new(&self.file))
    }
}

/// Unlike the wall clock, it does not count the waits on a busy machine as work.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
