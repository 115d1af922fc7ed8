//! Reduces one trace to what the judgement needs: changes from epoch to epoch.

mod clock;
mod kernel;
mod ledger;
mod markers;
mod overview;
mod processes;
mod windows;

use leakscan_trace::{self as trace, Trace};

pub use clock::{Grid, Mark};
pub use kernel::{Presence, Usage};
pub use ledger::{Amount, Delta, Ledger};

use crate::code::{Catalog, import};
use crate::{AnalysisError, Limit, LimitSource, Moment, Notice, Options, Process, Run, notices};
use clock::Clock;
use overview::Overview;

/// One trace, less its changes, which go into the [`Ledger`] that all traces share.
#[derive(Debug)]
pub struct Digest {
    pub run: Run,
    pub grid: Grid,
    pub presences: Vec<Presence>,
    pub history: Vec<Moment>,
    pub limit: Option<Limit>,
    /// The names of the allocator settings in its environment.
    pub settings: Vec<String>,
    pub notices: Vec<Notice>,
    pub complete: bool,
    pub exact: bool,
}

/// What the traces of a job add to together.
#[derive(Debug, Default)]
pub struct Shared {
    pub catalog: Catalog,
    pub ledger: Ledger,
    pub processes: Vec<Process>,
}

impl Digest {
    /// `run` is the trace's position among the job's.
    pub fn new(
        trace: &Trace,
        run: usize,
        options: &Options,
        shared: &mut Shared,
    ) -> Result<Self, AnalysisError> {
        let Shared { catalog, ledger, processes } = shared;
        let sources = import(trace, options, catalog);
        ledger.make_room(catalog);
        let overview = Overview::new(trace, &sources, catalog);
        let clock = Clock::choose(trace, &overview, options)?;
        let first_process = processes.len();
        let positions = processes::list(trace, run, processes);

        ledger.add_holders(trace, &sources);
        let mut presences = Vec::new();
        for (image, life) in overview.lives.iter().enumerate() {
            let boundaries = clock.boundaries(image);
            ledger.add_life(life, boundaries, positions[image], &sources);
            presences.extend(Presence::new(trace, &overview, life, boundaries, positions[image]));
        }

        let changes = trace.slices.iter().flat_map(|slice| &slice.processes).flat_map(|part| &part.changes);
        let sampled = changes.into_iter().any(|change| change.variance_added > 0);
        Ok(Self {
            run: Run {
                command: processes.get(first_process).map(|root| root.command.clone()).unwrap_or_default(),
                host: trace.run.host.clone(),
                directory: trace.run.directory.clone(),
                started_unix_ms: trace.run.started_unix_ms,
                seconds: trace.slices.last().map_or(0.0, |slice| seconds(slice.time_ns)),
                recorder: trace.run.recorder.clone(),
                holders: trace.run.holders,
            },
            presences,
            history: overview.history(trace),
            limit: trace.run.limit.map(|limit| Limit {
                bytes: limit.bytes,
                source: match limit.source {
                    trace::LimitSource::Cgroup => LimitSource::Cgroup,
                    trace::LimitSource::Machine => LimitSource::Machine,
                },
            }),
            settings: trace.run.settings.iter().map(|(name, _)| name.clone()).collect(),
            notices: notices::of_trace(trace).into_iter().chain(clock.notice).collect(),
            complete: trace.is_complete(),
            exact: !sampled && !matches!(trace.run.mode, trace::Mode::Fixed(_)),
            grid: clock.grid,
        })
    }
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}
