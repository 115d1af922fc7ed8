//! Compares two reports finding by finding. `diff` shows the result, and `check --baseline` judges it.

use std::cmp::Reverse;

use leakscan_analysis::{EpochSource, Finding, Report, Verdict};

use crate::matching;

/// A smaller change than this part of the growth, beyond the error bars, is called unchanged.
const NOTICEABLE: f64 = 0.1;

/// Two reports, with their findings matched.
pub struct Comparison<'a> {
    /// The earlier report.
    pub before: &'a Report,
    /// The later report.
    pub after: &'a Report,
    /// By status, and then largest change first.
    pub changes: Vec<FindingChange>,
}

/// One finding in either report or in both.
pub struct FindingChange {
    /// What became of it.
    pub status: ChangeStatus,
    /// None if the earlier report does not have it.
    pub before: Option<FindingRate>,
    /// None if the later report does not have it.
    pub after: Option<FindingRate>,
}

/// A finding in one report. Its figures are per epoch of the later report.
#[derive(Clone, Copy)]
pub struct FindingRate {
    /// Its position in that report's findings.
    pub position: usize,
    /// Its growth.
    pub bytes_per_epoch: i64,
    /// Half the width of the 95% interval that sampling puts on its growth.
    pub error_bytes: i64,
}

/// What became of a finding, most important first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum ChangeStatus {
    /// Only the later report has it.
    New,
    /// It grows faster or slower than before.
    Changed,
    /// Only the earlier report has it.
    Fixed,
    /// It is in one report, and the other could not have shown it.
    Unknown,
    /// It grows at about the same rate in both.
    Unchanged,
}

impl<'a> Comparison<'a> {
    /// Matches the findings of the two reports.
    pub fn new(before: &'a Report, after: &'a Report) -> Self {
        let scale = epoch_ratio(before, after);
        let mut changes: Vec<FindingChange> =
            matching::match_findings(&before.findings, &after.findings, scale)
                .into_iter()
                .map(|(earlier, later)| {
                    let earlier = earlier.map(|position| FindingRate::scaled(before, position, scale));
                    let later = later.map(|position| FindingRate::scaled(after, position, 1.0));
                    let status = match (earlier, later) {
                        (Some(earlier), Some(later)) if earlier.differs_from(later) => ChangeStatus::Changed,
                        (Some(_), Some(_)) => ChangeStatus::Unchanged,
                        (Some(_), None) if has_trend(after) => ChangeStatus::Fixed,
                        (None, Some(_)) if has_trend(before) => ChangeStatus::New,
                        _ => ChangeStatus::Unknown,
                    };
                    FindingChange { status, before: earlier, after: later }
                })
                .collect();
        changes.sort_by_key(|change| (change.status, Reverse(change.bytes_per_epoch().unsigned_abs())));
        Self { before, after, changes }
    }

    /// A change's finding, from the later report if that has it.
    pub fn finding_of(&self, change: &FindingChange) -> (&'a Report, &'a Finding) {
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

impl FindingChange {
    /// How much faster it grows than before.
    pub fn bytes_per_epoch(&self) -> i64 {
        let growth = |side: Option<FindingRate>| side.map_or(0, |side| side.bytes_per_epoch);
        growth(self.after).saturating_sub(growth(self.before))
    }

    /// The error of that. The two runs were sampled independently.
    pub fn error_bytes(&self) -> f64 {
        let error = |side: Option<FindingRate>| side.map_or(0.0, |side| side.error_bytes as f64);
        error(self.before).hypot(error(self.after))
    }
}

impl FindingRate {
    fn scaled(report: &Report, position: usize, scale: f64) -> Self {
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
