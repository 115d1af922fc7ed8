//! Compares two reports finding by finding. `diff` shows the result, and `check --baseline` judges it.

use std::cmp::Reverse;

use leakscan_analysis::{Cause, Finding, Measure, NoticeKind, Report, Verdict};

use crate::common_unit::CommonUnit;
use crate::limit::Tolerance;
use crate::matching::{is_same_place, is_sum_of_lines, match_findings};
use crate::size_change::{DEFAULT_TOLERANCE, SizeChange};

/// A smaller change than this part of the growth, or than the noise, is called unchanged.
const NOTICEABLE: f64 = 0.1;
/// A finding has shown itself once it has risen by this many epochs' worth of its growth.
const EPOCHS_TO_SHOW: f64 = 2.0;

/// Two reports, with their findings matched.
pub struct Comparison<'a> {
    /// The earlier report.
    pub before: &'a Report,
    /// The later report.
    pub after: &'a Report,
    /// What their rates are compared per.
    pub unit: CommonUnit,
    /// By status, and then largest change first.
    pub changes: Vec<FindingChange>,
    /// The change in the job's highest point. None if a report has no figure for it.
    pub peak: Option<SizeChange>,
    /// The change in the job's memory at the end of the judged span. None if a report has no such span.
    pub level: Option<SizeChange>,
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
    /// The same from sampling and from its own ups and downs together.
    pub noise_bytes: i64,
}

/// What became of a finding, most important first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum ChangeStatus {
    /// Only the later report has it.
    New,
    /// It grows faster or slower than before.
    Changed,
    /// Only the earlier report has it, and the later run would have shown it.
    Fixed,
    /// It is in one report, and the other could not have shown it.
    Unknown,
    /// It grows at about the same rate in both.
    Unchanged,
}

/// What became of the job's growth as a whole.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum JobChange {
    /// It grew, and the later run shows that it no longer does.
    Fixed,
    /// Neither run grows.
    StillStable,
    /// Only the later run grows.
    NowGrowing,
    /// Both grow.
    StillGrowing,
    /// A run is inconclusive, or the later one cannot show that the growth is gone.
    Unknown,
}

impl<'a> Comparison<'a> {
    /// Matches the findings of the two reports.
    pub fn new(before: &'a Report, after: &'a Report) -> Self {
        let unit = CommonUnit::of_runs(before, after);
        let mut comparison = Self { before, after, unit, changes: Vec::new(), peak: None, level: None };
        (comparison.peak, comparison.level) = comparison.size_changes(&Tolerance::default());

        let scale = comparison.epoch_ratio();
        let mut changes: Vec<FindingChange> = match_findings(&before.findings, &after.findings, scale)
            .into_iter()
            .map(|(earlier, later)| FindingChange {
                status: ChangeStatus::Unknown,
                before: earlier.map(|position| FindingRate::scaled(before, position, scale)),
                after: later.map(|position| FindingRate::scaled(after, position, 1.0)),
            })
            .collect();
        comparison.share_out_summed_lines(&mut changes);
        changes.iter_mut().for_each(|change| change.status = comparison.status_of(change));
        changes.sort_by_key(|change| (change.status, Reverse(change.bytes_per_epoch().unsigned_abs())));
        Self { changes, ..comparison }
    }

    /// What became of the job's growth as a whole.
    pub fn job_change(&self) -> JobChange {
        let is_unproven =
            |change: &FindingChange| change.status == ChangeStatus::Unknown && !self.is_minor(change);
        match (self.before.verdict, self.after.verdict) {
            (Verdict::Inconclusive, _) | (_, Verdict::Inconclusive) => JobChange::Unknown,
            (Verdict::Stable, Verdict::Growing) => JobChange::NowGrowing,
            (Verdict::Growing, Verdict::Growing) => JobChange::StillGrowing,
            (_, Verdict::Stable) if was_killed_rising(self.after) => JobChange::Unknown,
            (Verdict::Stable, Verdict::Stable) => JobChange::StillStable,
            (Verdict::Growing, Verdict::Stable) if self.changes.iter().any(is_unproven) => JobChange::Unknown,
            (Verdict::Growing, Verdict::Stable) => JobChange::Fixed,
        }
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

    /// Whether a finding is minor in every report that has it.
    pub fn is_minor(&self, change: &FindingChange) -> bool {
        [(self.before, change.before), (self.after, change.after)]
            .iter()
            .all(|(report, side)| side.is_none_or(|side| report.findings[side.position].minor))
    }

    /// The earlier report's growth, per epoch of the later one.
    pub fn growth_before(&self) -> i64 {
        (self.before.growth.bytes_per_epoch as f64 * self.epoch_ratio()).round() as i64
    }

    /// The earlier report's epochs in one of the later's.
    pub(crate) fn epoch_ratio(&self) -> f64 {
        self.unit.per_epoch(self.after) / self.unit.per_epoch(self.before)
    }

    /// Whether the earlier report is of the first release, and this is growth that it did not count: a growing
    /// peak, or the same rise that it listed as settled.
    pub(crate) fn was_not_measured(&self, later: FindingRate) -> bool {
        let finding = &self.after.findings[later.position];
        let is_same_rise = |settled: &Finding| {
            is_same_place(settled, finding)
                && finding.rise_bytes as f64 <= settled.rise_bytes as f64 * (1.0 + DEFAULT_TOLERANCE)
        };
        self.before.peak.is_none()
            && (finding.measure == Measure::Peak || self.before.settled.iter().any(is_same_rise))
    }

    /// A report may sum its smallest lines in one finding, as the first release did past its fiftieth. Small
    /// lines that only the later report names are counted against that sum, for as long as it lasts.
    fn share_out_summed_lines(&self, changes: &mut Vec<FindingChange>) {
        let is_sum = |side: FindingRate| is_sum_of_lines(&self.before.findings[side.position]);
        let found = changes.iter().enumerate().find_map(|(at, change)| {
            Some((at, change.before.filter(|&side| is_sum(side))?, -change.bytes_per_epoch()))
        });
        let Some((at, mut sum, mut left)) = found else { return };
        let named = changes.iter().filter_map(|change| change.before).filter(|&side| !is_sum(side));
        let smallest_named = named.map(|side| side.bytes_per_epoch as f64).fold(f64::INFINITY, f64::min);

        let mut is_shared = false;
        for change in changes.iter_mut().filter(|change| change.before.is_none()) {
            let Some(later) = change.after else { continue };
            let could_be_in_sum = self.after.findings[later.position].cause == Cause::Retained
                && later.bytes_per_epoch.saturating_sub(later.noise_bytes) as f64
                    <= smallest_named * (1.0 + NOTICEABLE);
            if left > 0 && could_be_in_sum {
                let bytes_per_epoch = later.bytes_per_epoch.clamp(0, left);
                change.before = Some(FindingRate { position: sum.position, bytes_per_epoch, ..later });
                (left, is_shared) = (left - bytes_per_epoch, true);
                sum.bytes_per_epoch = sum.bytes_per_epoch.saturating_sub(bytes_per_epoch);
            }
        }
        changes[at].before = Some(sum);
        if is_shared && changes[at].after.is_none() {
            changes.remove(at);
        }
    }

    fn status_of(&self, change: &FindingChange) -> ChangeStatus {
        match (change.before, change.after) {
            (None, _) | (_, None) if self.may_be_same_growth(change) => ChangeStatus::Unknown,
            (Some(earlier), Some(_)) => {
                let least = change.noise_bytes().max(NOTICEABLE * earlier.bytes_per_epoch as f64);
                let has_changed = change.bytes_per_epoch().unsigned_abs() as f64 > least;
                if has_changed { ChangeStatus::Changed } else { ChangeStatus::Unchanged }
            }
            (Some(earlier), None) if self.later_run_would_show(earlier) => ChangeStatus::Fixed,
            (None, Some(later)) if has_trend(self.before) && !self.was_not_measured(later) => {
                ChangeStatus::New
            }
            _ => ChangeStatus::Unknown,
        }
    }

    /// Whether a finding that only one report has may be in the other under another name, since one of them
    /// could name no line.
    fn may_be_same_growth(&self, change: &FindingChange) -> bool {
        let other = if change.before.is_none() { self.before } else { self.after };
        has_thin_sample(other) || (self.finding_of(change).1.thin_sample && !other.findings.is_empty())
    }

    /// Whether the later run was whole, long and precise enough to have shown an earlier finding.
    fn later_run_would_show(&self, earlier: FindingRate) -> bool {
        let (after, finding) = (self.after, &self.before.findings[earlier.position]);
        let Some(judged) = &after.judged else { return false };
        // A line is judged by its own blocks, so only sampling can hide it, and not the job's other noise.
        let is_line_visible = finding.cause == Cause::Retained && is_traced(after);
        let sampling_error = after.reconciliation.filter(|_| is_line_visible).map(|terms| terms.error_bytes);
        let resolution = judged.noise_bytes.min(sampling_error.unwrap_or(i64::MAX));
        after.verdict != Verdict::Inconclusive
            && !was_killed_rising(after)
            && !has_lost_events(after)
            && (finding.measure == Measure::Floor || after.peak.is_some())
            && earlier.bytes_per_epoch > resolution
            && self.position_when_shown(finding).is_none_or(|shown| shown <= self.unit.run_length(after))
    }

    /// How far the earlier run had come, in the common unit, when one of its findings had plainly risen.
    fn position_when_shown(&self, finding: &Finding) -> Option<f64> {
        let first_row = self.before.judged.as_ref()?.first_row;
        let enough = *finding.curve.get(first_row)? as f64 + EPOCHS_TO_SHOW * finding.bytes_per_epoch as f64;
        let mut rows = self.before.timeline.iter().zip(&finding.curve).skip(first_row);
        rows.find(|(_, bytes)| **bytes as f64 >= enough).map(|(row, _)| self.unit.position_of(row))
    }
}

impl FindingChange {
    /// How much faster it grows than before.
    pub fn bytes_per_epoch(&self) -> i64 {
        let growth = |side: Option<FindingRate>| side.map_or(0, |side| side.bytes_per_epoch);
        growth(self.after).saturating_sub(growth(self.before)).max(-i64::MAX)
    }

    /// By how much two runs of the same job may differ in it. The runs are independent.
    pub(crate) fn noise_bytes(&self) -> f64 {
        let noise = |side: Option<FindingRate>| side.map_or(0.0, |side| side.noise_bytes as f64);
        noise(self.before).hypot(noise(self.after))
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
            // Reports of the first release have only the sampling error.
            noise_bytes: scaled(finding.noise_bytes.max(finding.error_bytes)),
        }
    }
}

/// Whether a report had enough to go on for the lack of a finding to mean something.
pub fn has_trend(report: &Report) -> bool {
    report.verdict != Verdict::Inconclusive || report.judged.is_some()
}

/// Whether the job ran out of memory, or was killed while its memory rose. Nobody knows how high it would
/// have gone.
pub fn was_killed_rising(report: &Report) -> bool {
    report.oom_killed || report.killed.is_some_and(|killed| killed.rising)
}

/// Whether some of its growth could be any line's.
pub fn has_thin_sample(report: &Report) -> bool {
    report.findings.iter().any(|finding| finding.thin_sample)
}

pub fn has_lost_events(report: &Report) -> bool {
    report.notices.iter().any(|notice| notice.kind == NoticeKind::LostEvents)
}

/// Whether any process had the shim.
pub fn is_traced(report: &Report) -> bool {
    report.processes.iter().any(|process| process.untraced.is_none())
}
