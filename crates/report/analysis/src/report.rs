//! The report model. Its JSON is a public interface: add keys, and never rename or remove one.
//!
//! Sizes are in bytes. Every `curve` has one value for each row of [`Report::timeline`]. Reading
//! skips unknown keys and fills in missing ones, so that a saved report stays a valid baseline.

mod epochs;
mod finding;
mod frame;
mod job;
mod snapshot;
mod totals;

use serde::{Deserialize, Serialize};

pub use epochs::{Difference, Epochs, HistoryPoint, Judged, Measured, RecordedSource, Row, Work};
pub use finding::{Cause, EarlierLength, Finding, Holder, Measure, Memory, Stack, Thread};
pub use frame::{Frame, Language, Role};
pub use job::{Forecast, Notice, Process, ProcessEnd, Rank, Run};
pub use leakscan_kinds::{EpochSource, HolderState, Named, NoticeKind};
pub use leakscan_trace::{Container, HeldObject, LimitSource, MemoryLimit, Untraced};
pub use leakscan_trend::Shape;
pub use snapshot::{HeldLine, Killed, Snapshot};
pub use totals::{CommonCaller, Growth, MemoryGrowth, Reconciliation, RuleUse, Suppressed, Survivor};

/// The version of the JSON that this release writes.
pub const SCHEMA: u32 = 1;

/// All that is known about one job.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Report {
    /// [`SCHEMA`]. Reads as 0 from JSON that is not a report.
    pub schema: u32,
    /// The answer.
    pub verdict: Verdict,
    /// Why the verdict is inconclusive, and what would help. Null otherwise.
    pub reason: Option<String>,
    /// Every collector closed its trace and no event was lost.
    pub complete: bool,
    /// A trace is still being written, so this is the job so far.
    pub running: bool,
    /// No figure is an estimate.
    pub exact: bool,
    /// What an epoch is here.
    pub epochs: Epochs,
    /// The steps, requests or cells that the job counted. Null if it counted none.
    pub work: Option<Work>,
    /// The span that the verdict rests on. Null when there is too little for a trend.
    pub judged: Option<Judged>,
    /// The part of that span which `growth` is true of. Null when `judged` is.
    pub measured: Option<Measured>,
    /// The sum of the findings.
    pub growth: Growth,
    /// The retained part of `growth` for each kind of memory. Kinds that do not grow are left out.
    pub growth_by_memory: Vec<MemoryGrowth>,
    /// The kinds of memory whose recording the user turned off. Their bytes count under other kinds.
    pub unrecorded_memory: Vec<Memory>,
    /// The growth per epoch below which a finding is minor. It does not depend on the job's size.
    pub threshold_bytes_per_epoch: i64,
    /// The kernel's growth, split by cause. Null without a judged span or the kernel's figures.
    pub reconciliation: Option<Reconciliation>,
    /// The memory that the job may use. With several traces, the sum of theirs, each machine once.
    pub limit: Option<MemoryLimit>,
    /// The part of its limit that the fullest machine held at the last moment. Null without a limit.
    pub limit_used: Option<f64>,
    /// When a `growing` job reaches the limit.
    pub forecast: Option<Forecast>,
    /// The kernel counted an out-of-memory kill.
    pub oom_killed: bool,
    /// Set when a signal ended the job.
    pub killed: Option<Killed>,
    /// The job's highest point. Null if nothing was recorded.
    pub peak: Option<Snapshot>,
    /// The last moment before teardown or death. Null if nothing was recorded.
    pub end: Option<Snapshot>,
    /// One for each trace.
    pub runs: Vec<Run>,
    /// Each trace's processes in the order they began. The first is the first trace's root.
    pub processes: Vec<Process>,
    /// In order of rank. Empty unless there are several ranks or several traces.
    pub ranks: Vec<Rank>,
    /// All that grows, largest first. There may be thousands.
    pub findings: Vec<Finding>,
    /// Callers that several findings share.
    pub common_callers: Vec<CommonCaller>,
    /// Large one-offs and caches that levelled off, largest `rise_bytes` first. Not growth.
    pub settled: Vec<Finding>,
    /// Address space that grows but is never touched. Not memory, and not in `growth`.
    pub reserved: Vec<Finding>,
    /// Memory registered with CUDA and never unregistered. Not in `growth`, which has its bytes
    /// under their own kind if they are also kept.
    pub registered: Vec<Finding>,
    /// How fast that grows in all, also under lines that are not listed.
    pub registered_growth: Growth,
    /// What the suppression rules removed. Null without rules.
    pub suppressed: Option<Suppressed>,
    /// Every surviving allocation by stack, largest first. Null unless asked for, or the run is too
    /// short for a trend.
    pub survivors: Option<Vec<Survivor>>,
    /// The job's memory where each epoch begins. Long runs keep evenly spaced epochs.
    pub timeline: Vec<Row>,
    /// The job's memory from start to end, whatever the epochs.
    pub history: Vec<HistoryPoint>,
    /// What the reader should know about the figures.
    pub notices: Vec<Notice>,
}

leakscan_kinds::named_enum! {
    /// Whether the job grows.
    #[derive(Default, Deserialize, Serialize)]
    #[serde(rename_all = "kebab-case")]
    Verdict {
        /// Its floor or its peak keeps rising by more than a minor amount.
        Growing = "growing",
        /// It went on working, and its memory stayed level.
        Stable = "stable",
        /// The evidence does not say; see [`Report::reason`].
        #[default]
        Inconclusive = "inconclusive",
    }
}
