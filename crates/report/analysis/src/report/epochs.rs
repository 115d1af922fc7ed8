//! Epochs, and the job's memory over them.

use serde::{Deserialize, Serialize};

use crate::{EpochSource, Measure};

/// What an epoch is in a report.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Epochs {
    /// The source in use.
    #[serde(with = "leakscan_trace::named")]
    pub source: EpochSource,
    /// Epochs begun. With [`EpochSource::Time`], an epoch is a window.
    pub count: u64,
    /// The mean length of an epoch, over the judged span if there is one.
    pub seconds: f64,
    /// Every source that gave a marker, best first.
    pub recorded: Vec<RecordedSource>,
}

/// The work that a job counted, summed over its workers.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Work {
    /// A word such as `step`, `request` or `cell`. The job may have chosen it.
    pub unit: String,
    /// How many were done.
    pub count: u64,
    /// How many make one epoch, or one window where [`EpochSource::Time`] stands in for epochs. Any
    /// figure per epoch, divided by this, is per unit. 0 if none was done in the judged span.
    pub per_epoch: f64,
}

/// A source that gave markers.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct RecordedSource {
    /// Which one.
    #[serde(with = "leakscan_trace::named")]
    pub source: EpochSource,
    /// The epochs that it began.
    pub count: u64,
}

/// The span that a verdict rests on: from where `first_epoch` begins to where `last_epoch` begins.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Judged {
    /// The epochs left out at the start.
    pub warmup: u64,
    /// The first epoch after the warm-up.
    pub first_epoch: u64,
    /// The last epoch begun.
    pub last_epoch: u64,
    /// The row of the timeline, and of every curve, where the span starts. It ends at the last.
    pub first_row: usize,
    /// The span's length.
    pub seconds: f64,
    /// The job's memory at the start of the span: what the kernel charged, else the live bytes.
    pub start_bytes: i64,
    /// The same at its end.
    pub end_bytes: i64,
    /// The live bytes at the start of the span: start-up and warm-up, which are not growth.
    pub startup_bytes: i64,
    /// Half the width of the 95% interval on the job's growth per epoch, from sampling and from its own
    /// ups and downs. Slower growth than this could have gone unseen.
    pub noise_bytes: i64,
    /// The standard deviation of the job's memory around its trend, at the floor or at the peaks,
    /// whichever is larger.
    pub scatter_bytes: i64,
}

/// The rows over which the larger findings grow at their rates. The judged span, if all findings are minor.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Measured {
    /// The row of the timeline where it starts.
    pub first_row: usize,
    /// The row where it ends.
    pub last_row: usize,
    /// Its length in epochs.
    pub epochs: f64,
    /// Its length at the job's usual pace, which leaves out idle time.
    pub seconds: f64,
    /// The units of [`Work`] done in it. Null if the job counted none.
    pub work: Option<u64>,
    /// Whether the next two are the job's memory where an epoch begins, or its peak in the epoch before.
    pub measure: Measure,
    /// The job's memory at its start.
    pub start_bytes: i64,
    /// The same at its end.
    pub end_bytes: i64,
    /// The job's rate of growth times `epochs`.
    pub growth_bytes: i64,
    /// Why the rise differs from `growth_bytes`. Null if by a tenth or less, or in a job that does not grow,
    /// unless it is 2 MiB higher.
    pub difference: Option<Difference>,
}

/// Why a job's memory changed by more or less than its rate of growth gives.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Difference {
    /// Lines that are not findings took or freed memory.
    OtherLines,
    /// Suppressed lines grew.
    Suppressed,
    /// The allocator's headers and rounding.
    Overhead,
    /// Freed memory stayed resident, or was used again.
    Fragmentation,
    /// Pages that forked workers copied.
    CopyOnWrite,
    /// Memory that nothing explains.
    Unattributed,
    /// The findings themselves did not keep to their rates.
    #[default]
    #[serde(other)]
    Uneven,
}

/// The job's memory where an epoch begins, summed over its processes.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Row {
    /// The epoch, from 1.
    pub epoch: u64,
    /// The marker's label.
    pub label: Option<String>,
    /// The time since the run began.
    pub seconds: f64,
    /// The units of [`Work`] done by then.
    pub work: Option<u64>,
    /// The job's highest memory since the row before.
    pub peak: Option<i64>,
    /// `heap + python + mapping + pinned + earlier`.
    pub live: i64,
    /// Live bytes from `malloc`.
    pub heap: i64,
    /// Live small Python objects.
    pub python: i64,
    /// The resident part of mappings and thread stacks.
    pub mapping: i64,
    /// Page-locked memory.
    pub pinned: i64,
    /// What is left of the memory from before `leakscan attach`.
    pub earlier: i64,
    /// Freed but resident. Like the next two, it is never negative, so that it can be stacked.
    pub fragmentation: i64,
    /// Pages that forked workers copied.
    pub copy_on_write: i64,
    /// The rest of `charged`, with the allocator's headers.
    pub unattributed: i64,
    /// What the kernel charges the job and cannot drop. Shared pages count once.
    pub charged: Option<i64>,
    /// The sum of the resident sets, with file pages, and shared pages in each process.
    pub rss: Option<i64>,
    /// Address space that is not resident.
    pub reserved: i64,
    /// Threads.
    pub threads: Option<u64>,
}

/// The job's memory at one time.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct HistoryPoint {
    /// The time since the run began.
    pub seconds: f64,
    /// As in [`Row`].
    pub live: i64,
    /// As in [`Row`].
    pub charged: Option<i64>,
    /// As in [`Row`].
    pub rss: Option<i64>,
}
