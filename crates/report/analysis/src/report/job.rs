//! The job: its runs, processes, ranks and limit.

use leakscan_trace::named;
use serde::{Deserialize, Serialize};

use crate::{NoticeKind, Untraced};

/// What one trace recorded.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Run {
    /// The root process's command line.
    pub command: Vec<String>,
    /// The machine's name.
    pub host: String,
    /// The root's working folder, against which relative source paths resolve.
    pub directory: String,
    /// Milliseconds since 1970.
    pub started_unix_ms: u64,
    /// How long it was recorded.
    pub seconds: f64,
    /// The leakscan version that recorded it.
    pub recorder: String,
    /// Whether `--holders` was on.
    pub holders: bool,
    /// Null unless `leakscan attach` recorded it.
    pub attach: Option<leakscan_trace::Attach>,
    /// It is still being written.
    pub running: bool,
}

/// One process. A chain of `exec` calls is one process, named by its last program.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Process {
    /// Its pid.
    pub pid: u32,
    /// Its command line.
    pub command: Vec<String>,
    /// The rank that its launcher gave it.
    pub rank: Option<u32>,
    /// How it ended, if known.
    pub exit: Option<ProcessEnd>,
    /// Its position in [`Report::runs`](crate::Report::runs).
    pub run: usize,
    /// Its parent's position in [`Report::processes`](crate::Report::processes).
    pub parent: Option<usize>,
    /// Set when only the kernel's figures are known for it.
    pub untraced: Option<Untraced>,
    /// The library that provides `malloc`, when that is not glibc.
    pub allocator: Option<String>,
    /// Its part of the findings' growth.
    pub bytes_per_epoch: i64,
    /// The most that the kernel charged it at any reading. Null if it was never read.
    pub peak_bytes: Option<i64>,
    /// How long it lived. Null if it was not seen to end.
    pub seconds: Option<f64>,
    /// Its share of what the kernel charges, else its live bytes. Empty if it was alive at fewer than
    /// two rows.
    pub curve: Vec<i64>,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProcessEnd {
    /// With this code.
    Code(i32),
    /// By this signal.
    Signal(i32),
}

/// The processes of one rank, or of one trace that has no ranks.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Rank {
    /// Its number.
    pub rank: Option<u32>,
    /// Its position in [`Report::runs`](crate::Report::runs).
    pub run: usize,
    /// Its part of the findings' growth.
    pub bytes_per_epoch: i64,
    /// It grows much faster than the others.
    pub stands_out: bool,
    /// The sum of its processes' memory.
    pub curve: Vec<i64>,
}

/// When the trend reaches a limit. With several machines, on the one that gets there first.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Forecast {
    /// That machine's limit.
    pub limit_bytes: u64,
    /// Its name.
    pub host: String,
    /// The epoch.
    pub epoch: u64,
    /// The count of [`Report::work`](crate::Report::work) by then. Null without any.
    pub work: Option<u64>,
    /// The time since the run began.
    pub seconds: f64,
    /// The time from the last epoch begun.
    pub seconds_left: f64,
    /// Half the width of the 95% interval on the rate that it goes on with, as a part of that rate.
    pub relative_error: f64,
}

/// Something that bears on the figures.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Notice {
    /// What it is about.
    #[serde(serialize_with = "named::serialize", deserialize_with = "named::word_or_default")]
    pub kind: NoticeKind,
    /// A sentence for the user.
    pub text: String,
}
