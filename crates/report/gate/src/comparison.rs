//! Compares two reports finding by finding. `diff` shows the result, and `check --baseline` judges it.

mod matching;

use std::cmp::Reverse;

use leakscan_analysis::{EpochSource, Finding, Report, Verdict};

/// A smaller change than this part of the growth, beyond the error bars, is called unchanged.
const NOTICEABLE: f64 = 0.1;

pub struct Comparison<'a> {
    pub before: &'a Report,
    pub after: &'a Report,
    /// By status, and then largest change first.
    pub changes: Vec<Change>,
}

/// One finding in either report or in both.
pub struct Change {
    pub status: Status,
    pub before: Option<Side>,
    pub after: Option<Side>,
}

/// A finding in one report. Its figures are per epoch of the later report.
#[derive(Clone, Copy)]
pub struct Side {
    /// In its report's findings.
    pub position: usize,
    pub bytes_per_epoch: i64,
    pub error_bytes: i64,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Status {
    New,
    Changed,
    Fixed,
    /// It is in one report, and the other could not have shown it.
    Unknown,
    Unchanged,
}

impl<'a> Comparison<'a> {
    pub fn new(before: &'a Report, after: &'a Report) -> Self {
        let scale = epoch_ratio(before, after);
        let mut changes: Vec<Change> = matching::pairs(&before.findings, &after.findings, scale)
            .into_iter()
            .map(|(earlier, later)| {
                let earlier = earlier.map(|position| Side::of(before, position, scale));
                let later = later.map(|position| Side::of(after, position, 1.0));
                let status = match (earlier, later) {
                    (Some(earlier), Some(later)) if earlier.differs_from(later) => Status::Changed,
                    (Some(_), Some(_)) => Status::Unchanged,
                    (Some(_), None) if has_trend(after) => Status::Fixed,
                    (None, Some(_)) if has_trend(before) => Status::New,
                    _ => Status::Unknown,
                };
                Change { status, before: earlier, after: later }
            })
            .collect();
        changes.sort_by_key(|change| (change.status, Reverse(change.bytes_per_epoch().unsigned_abs())));
        Self { before, after, changes }
    }

    /// A change's finding, from the later report if that has it.
    pub fn finding(&self, change: &Change) -> (&'a Report, &'a Finding) {
        let (report, side) = match (change.before, change.after) {
            (_, Some(side)) => (self.after, side),
            (Some(side), None) => (self.before, side),
            (None, None) => unreachable!("a change has at least one side"),
        };
        (report, &report.findings[side.position])
    }

    /// The earlier report's growth, per epoch of the later one.
    pub fn growth_before(&self) -> i64 {
        (self.before.growth.bytes_per_epoch as f64 * epoch_ratio(self.before, self.after)) as i64
    }
}

impl Change {
    /// How much faster it grows than before.
    pub fn bytes_per_epoch(&self) -> i64 {
        let growth = |side: Option<Side>| side.map_or(0, |side| side.bytes_per_epoch);
        growth(self.after).saturating_sub(growth(self.before))
    }

    /// The error of that. The two runs were sampled independently.
    pub fn error_bytes(&self) -> f64 {
        let error = |side: Option<Side>| side.map_or(0.0, |side| side.error_bytes as f64);
        error(self.before).hypot(error(self.after))
    }
}

impl Side {
    fn of(report: &Report, position: usize, scale: f64) -> Self {
        let finding = &report.findings[position];
        let scaled = |bytes: i64| (bytes as f64 * scale).round() as i64;
        Self {
            position,
            bytes_per_epoch: scaled(finding.bytes_per_epoch),
            error_bytes: scaled(finding.error_bytes),
        }
    }

    fn differs_from(self, later: Self) -> bool {
        let noise = (self.error_bytes as f64).hypot(later.error_bytes as f64);
        let (earlier, later) = (self.bytes_per_epoch as f64, later.bytes_per_epoch as f64);
        (later - earlier).abs() > noise.max(NOTICEABLE * earlier)
    }
}

/// Whether a report had enough to go on for the lack of a finding to mean something.
pub fn has_trend(report: &Report) -> bool {
    report.verdict != Verdict::Inconclusive || report.judged.is_some()
}

/// Whether the two are compared per second. The length of a window of time depends on that of the run.
pub fn is_by_time(before: &Report, after: &Report) -> bool {
    [before, after].iter().any(|report| report.epochs.source == EpochSource::Time)
        && [before, after].iter().all(|report| report.epochs.seconds > 0.0)
}

/// The earlier report's epochs in one of the later's.
fn epoch_ratio(before: &Report, after: &Report) -> f64 {
    if is_by_time(before, after) { after.epochs.seconds / before.epochs.seconds } else { 1.0 }
}
