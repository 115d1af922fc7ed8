//! Reports on a job again whenever one of its traces has grown.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use leakscan_analysis::{Analysis, Options, Report, SCHEMA, Verdict};
use leakscan_trace::{Ending, ReadError, Trace};
use rustix::time::{ClockId, clock_gettime};

use super::Messages;
use super::followed::FollowedTrace;
use crate::commands::analysis_args::AnalysisArgs;
use crate::traces::{self, RootState};

/// The time between two looks at the files, for each [`TRACES_PER_POLL`] of them. They may be on a file server.
const POLL: Duration = Duration::from_millis(200);
const TRACES_PER_POLL: usize = 16;
/// A job that was started a moment ago may not have moved its predecessor's trace aside yet.
const WAIT_FOR_SUCCESSOR: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// It pauses this many times as long as it worked, since it may share the job's cores.
const PAUSE_PER_WORK: u32 = 10;
/// The first update reads all that was there before, which is no measure of the next.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Where the job is, for a command that acts on it.
pub struct JobOrigin {
    pub trace: PathBuf,
    /// Its first process, if that is alive and can be seen from here.
    pub pid: Option<u32>,
}

/// One name from the command line.
struct Slot {
    path: PathBuf,
    /// None until the file exists.
    file: Option<FollowedTrace>,
    /// The file is left from an earlier run of the job.
    is_outdated: bool,
    is_announced: bool,
}

pub struct Follower {
    slots: Vec<Slot>,
    analysis: AnalysisArgs,
    options: Options,
    messages: Messages,
    keeps_watching: bool,
    /// The final report has been given.
    is_over: bool,
    has_news: bool,
    next_report: Instant,
    /// The final report comes no earlier.
    earliest_end: Instant,
}

impl Follower {
    pub fn new(
        paths: Vec<PathBuf>,
        analysis: AnalysisArgs,
        keeps_watching: bool,
        messages: Messages,
    ) -> Result<Self> {
        let slot = |path| Slot { path, file: None, is_outdated: false, is_announced: false };
        Ok(Self {
            slots: paths.into_iter().map(slot).collect(),
            options: analysis.to_options()?,
            analysis,
            messages,
            keeps_watching,
            is_over: false,
            has_news: false,
            next_report: Instant::now(),
            earliest_end: Instant::now() + WAIT_FOR_SUCCESSOR,
        })
    }

    /// Waits until the job has recorded more, or has ended. None when there is nothing more to follow.
    pub fn next_report(&mut self) -> Result<Option<Report>> {
        while self.keeps_watching || !self.is_over {
            let began = cpu_time();
            for slot in &mut self.slots {
                self.has_news |= slot.read_on(&self.messages)?;
            }
            let has_ended =
                self.slots.iter().all(|slot| slot.file.as_ref().is_some_and(|file| !file.is_running()));
            if has_ended && !self.is_over && Instant::now() >= self.earliest_end {
                self.is_over = true;
                return self.final_report().map(Some);
            }
            if self.take_up_new_files(has_ended) {
                continue;
            }
            let has_slices = self.traces().any(|(_, file)| !file.trace().slices.is_empty());
            if !has_ended && has_slices && self.has_news && Instant::now() >= self.next_report {
                let report = self.report_so_far();
                let pause = ((cpu_time() - began) * PAUSE_PER_WORK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                (self.has_news, self.next_report, self.earliest_end) =
                    (false, Instant::now() + pause, Instant::now());
                return Ok(Some(report));
            }
            sleep(POLL * self.slots.len().div_ceil(TRACES_PER_POLL) as u32);
        }
        Ok(None)
    }

    /// The first trace whose job runs here, else the first.
    pub fn job_origin(&self) -> JobOrigin {
        let is_here =
            |file: &FollowedTrace| file.is_running() && RootState::of(file.trace()) == RootState::Alive;
        match self.traces().find(|(_, file)| is_here(file)) {
            Some((path, file)) => JobOrigin { trace: path.into(), pid: Some(file.trace().processes[0].pid) },
            None => JobOrigin { trace: self.slots[0].path.clone(), pid: None },
        }
    }

    /// Lets go of the files that others have replaced, and says whether there were any.
    fn take_up_new_files(&mut self, has_job_ended: bool) -> bool {
        let mut has_found_any = false;
        for slot in &mut self.slots {
            let Some(old) = slot.file.take_if(|file| file.is_replaced_at(&slot.path)) else { continue };
            if !old.is_running() {
                self.messages.say(format!("{}: following the new trace of this name", slot.path.display()));
            }
            (slot.is_outdated, slot.is_announced, has_found_any) = (false, false, true);
        }
        if has_found_any && has_job_ended {
            self.slots.iter_mut().for_each(|slot| slot.is_outdated = slot.file.is_some());
            self.is_over = false;
        }
        has_found_any
    }

    /// Those of the current run. One that was named twice, also by a copy or a link, comes once.
    fn traces(&self) -> impl Iterator<Item = (&Path, &FollowedTrace)> {
        let current = self.slots.iter().filter(|slot| !slot.is_outdated);
        let mut seen: Vec<&Trace> = Vec::new();
        current.filter_map(|slot| Some((slot.path.as_path(), slot.file.as_ref()?))).filter(
            move |(_, file)| {
                let own = file.trace();
                let is_same =
                    |other: &&Trace| other.run == own.run && other.processes.first() == own.processes.first();
                let is_new = !seen.iter().any(is_same);
                seen.push(own);
                is_new
            },
        )
    }

    fn report_so_far(&mut self) -> Report {
        // A labelled stretch may lie anywhere, and needs all its markers.
        if !self.analysis.has_label() {
            self.slots.iter_mut().flat_map(|slot| &mut slot.file).for_each(|file| file.thin(&self.options));
        }
        let mut report = self.analyze_so_far();
        // The collector is about to name the code too, but an alert cannot wait for that.
        if report.verdict == Verdict::Growing {
            let files = self.slots.iter_mut().flat_map(|slot| &mut slot.file);
            if files.map(FollowedTrace::resolve_symbols).filter(|&has_named| has_named).count() > 0 {
                report = self.analyze_so_far();
            }
        }
        (report.running, report.complete) = (true, false);
        let unseen = self.slots.iter().filter(|slot| !slot.is_outdated).find_map(Slot::why_unseen);
        if let Some(why) = unseen.filter(|_| report.verdict == Verdict::Stable) {
            report.verdict = Verdict::Inconclusive;
            report.reason = Some(format!("The rest of the job does not grow, but {why}."));
        }
        report
    }

    /// An error is only a reason, since the markers or the part that were asked for may be still to come.
    fn analyze_so_far(&self) -> Report {
        self.analyze(|file| Ok(Cow::Borrowed(file.trace()))).unwrap_or_else(|error| Report {
            schema: SCHEMA,
            reason: Some(format!("{error:#}")),
            ..Report::default()
        })
    }

    fn final_report(&self) -> Result<Report> {
        self.analyze(|file| Ok(file.read_whole()?.map_or(Cow::Borrowed(file.trace()), Cow::Owned)))
    }

    fn analyze(&self, read: impl Fn(&FollowedTrace) -> Result<Cow<Trace>, ReadError>) -> Result<Report> {
        let (mut analysis, mut endings) = (Analysis::new(&self.options), Vec::new());
        for (path, file) in self.traces() {
            let mut trace = read(file).map_err(|error| traces::explain_read_error(path, error))?;
            endings.extend(traces::ending_notice(path, &trace.ending));
            let narrowed = if self.analysis.has_label() {
                self.analysis.narrow_to_label(trace.to_mut())
            } else {
                Ok(())
            };
            narrowed.and_then(|()| Ok(analysis.add(&trace)?)).with_context(|| path.display().to_string())?;
        }
        let mut report = analysis.finish();
        traces::replace_ending_notices(&mut report, endings);
        Ok(report)
    }
}

impl Slot {
    /// Says whether there is news.
    fn read_on(&mut self, messages: &Messages) -> Result<bool> {
        let explain = |error| traces::explain_read_error(&self.path, error);
        if self.file.is_none() {
            self.file = FollowedTrace::open(&self.path).map_err(explain)?;
        }
        let Some(file) = &mut self.file else {
            if !std::mem::replace(&mut self.is_announced, true) {
                messages
                    .say(format!("{}: no such file yet; waiting for a job to write it", self.path.display()));
            }
            return Ok(false);
        };
        file.read_on().map_err(explain)
    }

    /// Why nothing is known of this part of the job now, though it may be at work.
    fn why_unseen(&self) -> Option<String> {
        let path = self.path.display();
        match self.file.as_ref().map(FollowedTrace::trace) {
            Some(Trace { ending: Ending::Cut | Ending::Damaged { .. }, .. }) => {
                Some(format!("the recording in {path} broke off"))
            }
            Some(trace) if !trace.slices.is_empty() => None,
            _ => Some(format!("nothing is recorded in {path} yet")),
        }
    }
}

/// Unlike the wall clock, it does not count the waits on a busy machine as work.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
