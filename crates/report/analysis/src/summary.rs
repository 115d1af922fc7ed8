//! Reduces one trace to what the judgement needs: changes from epoch to epoch, its peak and its end.

mod changes;
mod clock;
mod copies;
mod extent;
mod loops;
mod markers;
mod moments;
mod overview;
mod processes;
mod recycling;
mod thinning;
mod usage;
mod windows;
mod work;

use leakscan_trace::{self as trace, Trace};

pub use changes::{Amount, ChangeTable, Delta};
pub use clock::{Basis, Boundary, Grid};
pub use moments::Reading;
pub use overview::Level;
pub use thinning::ThinnedTrace;
pub use usage::{ProcessUsage, Usage};

use crate::code::{CallId, Cells, CodeIndex, import};
use crate::{AnalysisError, HistoryPoint, Killed, MemoryLimit, Notice, Options, Process, Run, notices};
use clock::Clock;
use overview::Overview;

/// The default mode lets a sample stand for more bytes than this only under extreme load.
const ADAPTIVE_INTERVAL: u64 = 512 << 10;

/// One trace, less its changes, which go into the [`ChangeTable`] that all traces share.
#[derive(Debug, Default)]
pub struct TraceSummary {
    pub run: Run,
    pub grid: Grid,
    pub process_usages: Vec<ProcessUsage>,
    pub history: Vec<HistoryPoint>,
    /// Null, like the next, if the trace has no slice.
    pub peak: Option<Reading>,
    pub end: Option<Reading>,
    /// The memory in use at the end. If the job was interrupted, the most in its last two slices, since
    /// a dying process may already have lost some.
    pub last_in_use: f64,
    /// It was not killed or cut short, and no part of its end was left out.
    pub ran_to_its_end: bool,
    pub killed: Option<Killed>,
    /// For a notebook, each cell's name with the row that follows its latest execution.
    pub cells_last_run: Vec<(String, usize)>,
    /// For windows of time, the rows in which each line allocated.
    pub active_lines: Vec<(CallId, usize)>,
    pub limit: Option<MemoryLimit>,
    /// The names of the allocator settings in its environment.
    pub settings: Vec<String>,
    pub notices: Vec<Notice>,
    pub complete: bool,
    /// Some process was neither traced nor measured, so even the kernel's figures are too low.
    pub misses_processes: bool,
    pub exact: bool,
    /// The most bytes that one sample usually stands for.
    pub sample_interval: u64,
}

/// What the traces of a job add to together.
#[derive(Debug, Default)]
pub struct JobTables {
    pub code: CodeIndex,
    pub changes: ChangeTable,
    pub processes: Vec<Process>,
}

impl TraceSummary {
    /// `run` is the trace's position among the job's.
    pub fn new(
        trace: &Trace,
        run: usize,
        options: &Options,
        tables: &mut JobTables,
    ) -> Result<Self, AnalysisError> {
        let first_process = tables.processes.len();
        let positions = processes::list(trace, run, &mut tables.processes);
        let timeline = match trace.slices.is_empty() {
            true => Self::default(),
            false => Self::of_slices(trace, &positions, options, tables)?,
        };
        let changes = trace.slices.iter().flat_map(|slice| &slice.processes).flat_map(|part| &part.changes);
        let sampled = changes
            .chain(trace.peaks.iter().flat_map(|(_, peak)| &peak.changes))
            .any(|change| change.variance_added > 0);
        Ok(Self {
            run: Run {
                command: tables
                    .processes
                    .get(first_process)
                    .map(|root| root.command.clone())
                    .unwrap_or_default(),
                host: trace.run.host.clone(),
                directory: trace.run.directory.clone(),
                started_unix_ms: trace.run.started_unix_ms,
                seconds: trace.slices.last().map_or(0.0, |slice| seconds(slice.time_ns)),
                recorder: trace.run.recorder.clone(),
                holders: trace.run.holders,
                attach: trace.attach,
                running: trace.ending == trace::Ending::Running,
            },
            limit: trace.run.limit,
            settings: trace.run.settings.iter().map(|(name, _)| name.clone()).collect(),
            notices: [notices::of_trace(trace), timeline.notices].concat(),
            complete: trace.is_complete(),
            misses_processes: (trace.notices.iter())
                .any(|notice| notice.kind == trace::NoticeKind::LostEvents && notice.process.is_none()),
            exact: !sampled && !matches!(trace.run.mode, trace::Mode::Fixed(_)),
            sample_interval: match trace.run.mode {
                trace::Mode::Fixed(bytes) => bytes,
                _ if sampled => ADAPTIVE_INTERVAL,
                _ => 0,
            },
            ..timeline
        })
    }

    /// The part that comes from the slices. `positions` has each process image's place among the job's.
    fn of_slices(
        trace: &Trace,
        positions: &[usize],
        options: &Options,
        tables: &mut JobTables,
    ) -> Result<Self, AnalysisError> {
        let JobTables { code, changes, .. } = tables;
        let sources = import(trace, options, code);
        changes.make_room(code);
        let overview = Overview::new(trace, &sources, code);
        let (clock, extent) = Clock::choose(&overview, options)?;

        changes.add_holders(trace, &sources);
        // Lines at every epoch's peak are many, and are needed only to explain a peak that rises.
        let peak_grows = clock.grid.peak_grows();
        let mut process_usages = Vec::new();
        for (image, history) in overview.histories.iter().enumerate() {
            let boundaries = clock.boundaries(image);
            changes.add_process(history, boundaries, positions[image], &sources);
            if peak_grows {
                changes.add_peaks(history, boundaries, positions[image], &sources);
            }
            process_usages.extend(ProcessUsage::new(&overview, history, boundaries, positions[image]));
        }

        let ((peak, floor), end) =
            (moments::find_peak(&overview, &clock, extent), overview.moment_after(extent.whole_until));
        changes::add_all(&mut changes.at_peak, moments::changes_until(&overview, &peak), &sources, 1.0);
        let before_peak = floor.iter().flat_map(|floor| moments::changes_until(&overview, floor));
        changes::add_all(&mut changes.at_peak, before_peak, &sources, -1.0);
        changes::add_all(&mut changes.at_end, moments::changes_until(&overview, &end), &sources, 1.0);
        let last_level = match extent.is_interrupted {
            true => overview.highest_level(extent.whole_until.saturating_sub(1)..=extent.last),
            false => end.level,
        };
        let recycled = clock
            .grid
            .unit
            .as_ref()
            .and_then(|unit| recycling::notice(&overview, &unit.name, &sources, code));
        let row_of = |slice: usize| clock.boundaries[0].partition_point(|&boundary| boundary < slice);
        Ok(Self {
            process_usages,
            history: moments::history(&overview, extent),
            peak: Some(Reading::new(&peak, floor.as_ref(), &clock)),
            end: Some(Reading::new(&end, None, &clock)),
            ran_to_its_end: !extent.is_interrupted && options.to.is_none(),
            cells_last_run: match clock.grid.basis {
                Basis::Work => {
                    Cells::new(trace).latest_runs().map(|(name, slice)| (name, row_of(slice))).collect()
                }
                _ => Vec::new(),
            },
            last_in_use: last_level.in_use(),
            killed: extent.killed.map(|(image, signal)| Killed {
                signal,
                process: positions[image],
                rising: false,
            }),
            active_lines: match clock.grid.basis {
                Basis::Time => loops::active_lines(&overview, &clock.boundaries[0], &sources, code),
                _ => Vec::new(),
            },
            notices: clock.notice.into_iter().chain(recycled).collect(),
            grid: clock.grid,
            ..Self::default()
        })
    }
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}
