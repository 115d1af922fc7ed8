//! What the job was doing: the work that it counted, how busy it was, and the notebook cells that it ran.

use serde::{Deserialize, Serialize};

use crate::{ProcessId, SiteId};

/// How many units of work a process had done at the end of the slice that follows this record.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct WorkCount {
    /// Which process. A fork child counts from 0.
    pub process: ProcessId,
    /// A word such as `step`, `request` or `cell`.
    pub unit: String,
    /// Since the process began.
    pub count: u64,
    /// The process is one of several ranks that do each unit together, so their counts do not add up.
    pub is_collective: bool,
}

/// How busy all processes were during the slice that follows this record. A slice without one was idle.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Activity {
    /// The processor time that they used.
    pub cpu_ns: u64,
    /// The bytes that they allocated, freed since or not. Sampled blocks count by their weight.
    pub allocated_bytes: u64,
    /// The site of one of the recorded allocations, drawn at random.
    pub site: Option<SiteId>,
}

/// How much of a slice was work. Each is none if no part of it was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WorkTime {
    /// The time in which the job was busy.
    pub busy_ns: Option<u64>,
    /// The time in which it used the processor at all.
    pub awake_ns: Option<u64>,
}

/// What a slice cannot show once the slices before it have been merged into it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ThinnedSlice {
    /// It was kept as the lowest point of its neighbourhood, and not only as a peak or for its marker.
    pub is_floor: bool,
    /// The sum over all that were merged.
    pub time: WorkTime,
}

/// One execution of a notebook's cell, whose source is in no file.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Cell {
    /// The kernel that ran it.
    pub process: ProcessId,
    /// The file name that its frames have.
    pub file: String,
    /// Its execution count, as in `In [8]`.
    pub number: u64,
    /// The notebook's id for the cell, which outlasts edits. Empty if the front end sent none.
    pub id: String,
    /// The source that the frames' line numbers refer to.
    pub source: String,
}
