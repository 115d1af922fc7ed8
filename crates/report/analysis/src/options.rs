//! What the reader of a report may choose.

use crate::{EpochSource, Suppressions};

/// How to read the traces. The default finds everything from the data.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where epochs come from, in place of the best source recorded.
    pub epochs: Option<EpochSource>,
    /// How many epochs to leave out at the start, in place of the warm-up found from the data.
    pub warmup: Option<u64>,
    /// Leave out all that comes before this point.
    pub from: Option<RunPoint>,
    /// Leave out all that comes after this point. An epoch that is named here is included.
    pub to: Option<RunPoint>,
    /// List the [`survivors`](crate::Report::survivors) even when there is a trend to judge.
    pub all: bool,
    /// With `all`, list every surviving stack by itself, however many there are.
    pub every_stack: bool,
    /// Growth to leave out of the findings and the verdict.
    pub suppressions: Suppressions,
    /// Code whose file or module path contains one of these is the user's own, wherever it is.
    pub own_code: Vec<String>,
    /// Code whose path contains one of these is a library's. The longer match wins over `own_code`.
    pub library_code: Vec<String>,
}

/// A point in a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunPoint {
    /// An epoch's number, from 1.
    Epoch(u64),
    /// The time since the run began.
    Seconds(f64),
}
