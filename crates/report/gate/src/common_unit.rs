//! The unit in which two runs can be compared.

use leakscan_analysis::{EpochSource, Report, Row};

/// The best measure of progress that both of two runs have.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum CommonUnit {
    /// Both counted the same unit of work.
    Work,
    /// Both have epochs.
    Epoch,
    /// One or both have only windows of time, whose length depends on that of the run.
    Second,
}

impl CommonUnit {
    pub(crate) fn of_runs(before: &Report, after: &Report) -> Self {
        let both = [before, after];
        let [earlier, later] = both.map(|report| report.work.as_ref().filter(|work| work.per_epoch > 0.0));
        if earlier.zip(later).is_some_and(|(earlier, later)| earlier.unit == later.unit) {
            Self::Work
        } else if both.iter().any(|report| report.epochs.source == EpochSource::Time)
            && both.iter().all(|report| report.epochs.seconds > 0.0)
        {
            Self::Second
        } else {
            Self::Epoch
        }
    }

    /// How many of this unit make one of the report's epochs.
    pub(crate) fn per_epoch(self, report: &Report) -> f64 {
        match self {
            Self::Work => report.work.as_ref().map_or(1.0, |work| work.per_epoch),
            Self::Epoch => 1.0,
            Self::Second => report.epochs.seconds,
        }
    }

    /// The length of the whole run, in this unit.
    pub(crate) fn run_length(self, report: &Report) -> f64 {
        match self {
            Self::Work => report.work.as_ref().map_or(0.0, |work| work.count as f64),
            Self::Epoch => report.epochs.count as f64,
            Self::Second => report.runs.iter().map(|run| run.seconds).fold(0.0, f64::max),
        }
    }

    /// How far the run had come at a row of its timeline, in this unit.
    pub(crate) fn position_of(self, row: &Row) -> f64 {
        match self {
            Self::Work => row.work.unwrap_or(0) as f64,
            Self::Epoch => row.epoch as f64,
            Self::Second => row.seconds,
        }
    }
}
