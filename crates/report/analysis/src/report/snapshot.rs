//! What the job held at one moment, and how it died.

use serde::{Deserialize, Serialize};

use crate::{Cause, Frame, Memory};

/// The job's memory at one moment, by line.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Snapshot {
    /// The job's memory then: what the kernel charged, else the live bytes.
    pub bytes: i64,
    /// Half the width of the 95% interval that sampling puts on `bytes`.
    pub error_bytes: i64,
    /// The time since the run began.
    pub seconds: f64,
    /// The epoch under way, from 1. Null before the first.
    pub epoch: Option<u64>,
    /// The level that `lines` are counted from: the floor before a peak, and 0 for the last moment.
    pub floor_bytes: i64,
    /// What the job held beyond that level, largest first.
    pub lines: Vec<HeldLine>,
}

/// The memory of one line, or of one cause that has no line, in a [`Snapshot`].
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct HeldLine {
    /// Its size.
    pub bytes: i64,
    /// Why the kernel charges for it.
    pub cause: Cause,
    /// The kind of memory that makes up most of it. Null unless it is retained.
    pub memory: Option<Memory>,
    /// A few words for it, as in a [`Finding`](crate::Finding).
    pub title: String,
    /// The innermost frame of the user's own code, else the most telling frame.
    pub blame: Option<Frame>,
    /// Its largest stack, innermost first.
    pub frames: Vec<Frame>,
    /// This entry sums the lines that are too small to list.
    pub rest: bool,
}

/// A signal ended the job, or a process that did much of its work.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Killed {
    /// The signal's number.
    pub signal: i32,
    /// The position in [`Report::processes`](crate::Report::processes) of the process that got it.
    pub process: usize,
    /// The job's memory was rising then: it grows, or it died above the level that it usually reached.
    pub rising: bool,
}
