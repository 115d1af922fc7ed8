//! The rules of `leakscan check`. Nothing passes without evidence that it should.

use leakscan_analysis::{Finding, Growth, Memory, Report, Verdict};

use crate::comparison::{has_lost_events, is_traced, was_killed_rising};
use crate::limit::{GrowthLimit, Tolerance};
use crate::size_change::SizeChange;

/// The answer to a rule. Worse outcomes compare as greater.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Outcome {
    /// The recording shows that the rule holds.
    Pass,
    /// The recording shows neither.
    CannotTell(Uncertainty),
    /// The recording shows that the rule is broken.
    Fail,
}

/// Why a rule neither passed nor failed.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Uncertainty {
    /// The report's `reason` says why.
    Inconclusive,
    /// The 95% interval reaches both sides of the limit.
    ErrorBar,
    /// A line looks new or faster, but one of the two samples was too thin to compare lines.
    ThinSample,
    /// Events were lost, so the figures may be too high or too low.
    LostEvents,
    /// What was recorded passes, but the job is still running.
    Running,
    /// What was recorded passes, but it is not the whole run.
    Unfinished,
    /// What was recorded passes, but the job ran out of memory or was killed while its memory rose.
    Killed,
    /// No process had the shim, so the kinds of memory are unknown.
    Untraced,
    /// The user turned off the recording of the limit's kind of memory.
    Unrecorded(Memory),
    /// The limit is per epoch, and the report has only windows of time or of work.
    NoEpochs,
    /// The limit is per a unit of work that the job did not count.
    UnitNotCounted,
    /// The job counted the limit's unit of work, but did none in the judged span.
    NoWork,
}

/// What a job must meet.
#[derive(Clone, Debug)]
pub enum Rule {
    /// The verdict is not `growing`.
    Verdict,
    /// It grows no faster than this.
    MaxGrowth(GrowthLimit),
    /// It never holds more bytes than this.
    MaxPeak(u64),
    /// Nothing grows faster than in a baseline, give or take this.
    BaselineGrowth(Tolerance),
    /// Its peak is not far above a baseline's.
    BaselinePeak(SizeChange),
    /// Its level is not far above a baseline's.
    BaselineLevel(SizeChange),
}

/// One rule, applied. Growth is per epoch, except under [`Rule::MaxGrowth`], where it is per the
/// limit's unit.
pub struct RuleResult {
    /// The rule.
    pub rule: Rule,
    /// Whether it holds.
    pub outcome: Outcome,
    /// The growth or size that was measured. Against a baseline, only the growth that it does not cover.
    pub bytes: f64,
    /// Half the width of the 95% interval on `bytes`.
    pub error: f64,
    /// The most that passes.
    pub allowed: f64,
    /// The findings that make up the growth, largest first.
    pub contributors: Vec<Contributor>,
}

/// A finding that counts against a rule.
pub struct Contributor {
    /// Its position in the report's findings.
    pub position: usize,
    /// Its growth in the baseline, if it is there.
    pub baseline: Option<i64>,
}

/// The outcome of the whole check.
pub fn worst_outcome(results: &[RuleResult]) -> Outcome {
    let worst = results.iter().map(|result| result.outcome).max();
    worst.unwrap_or(Outcome::CannotTell(Uncertainty::Inconclusive))
}

/// Fails a job whose verdict is `growing`.
pub fn check_verdict(report: &Report) -> RuleResult {
    let outcome = match report.verdict {
        Verdict::Growing => Outcome::Fail,
        Verdict::Stable => Outcome::Pass,
        Verdict::Inconclusive => Outcome::CannotTell(Uncertainty::Inconclusive),
    };
    let result = RuleResult {
        rule: Rule::Verdict,
        outcome,
        bytes: report.growth.bytes_per_epoch as f64,
        error: report.growth.error_bytes as f64,
        allowed: report.threshold_bytes_per_epoch as f64,
        contributors: findings_where(report, |_| true),
    };
    result.discount_for_gaps(report)
}

/// Fails a job that grows faster than the limit.
pub fn check_growth_limit(report: &Report, limit: &GrowthLimit) -> RuleResult {
    let rule = Rule::MaxGrowth(limit.clone());
    let epochs = limit.rate.epochs_per_unit(report).and_then(|epochs| match limit.memory {
        Some(_) if !is_traced(report) => Err(Uncertainty::Untraced),
        Some(kind) if report.unrecorded_memory.contains(&kind) => Err(Uncertainty::Unrecorded(kind)),
        _ => Ok(epochs),
    });
    let epochs = match epochs {
        Ok(epochs) => epochs,
        Err(uncertainty) => return RuleResult::cannot_tell(rule, uncertainty).discount_for_gaps(report),
    };
    let of_kind =
        |kind| report.growth_by_memory.iter().find(|part| part.memory == kind).map(|part| part.growth);
    let mut growth: Growth = limit.memory.map_or(Some(report.growth), of_kind).unwrap_or_default();
    // Registering memory pins it, whatever kind it is otherwise.
    if limit.memory == Some(Memory::Pinned) {
        growth.bytes_per_epoch =
            growth.bytes_per_epoch.saturating_add(report.registered_growth.bytes_per_epoch);
        growth.error_bytes = growth.error_bytes.saturating_add(report.registered_growth.error_bytes);
    }
    // To a thousandth of a byte, so that the change of unit cannot tip a rate that equals its limit.
    let per_unit = |bytes_per_epoch: i64| (bytes_per_epoch as f64 * epochs * 1e3).round() / 1e3;
    let (bytes, error) = (per_unit(growth.bytes_per_epoch), per_unit(growth.error_bytes));
    let mut result = RuleResult::against_limit(rule, bytes, error, limit.rate.bytes as f64);

    // Growth that is lost in the sampling noise is in no finding, and must not pass for none.
    let is_sampled = !matches!(limit.memory, Some(Memory::Mapping | Memory::Pinned));
    let noise = report.reconciliation.filter(|_| is_sampled).map_or(0.0, |terms| per_unit(terms.error_bytes));
    if result.outcome == Outcome::Pass && bytes + noise > result.allowed {
        (result.outcome, result.error) = (Outcome::CannotTell(Uncertainty::ErrorBar), noise);
    }
    let holds = |finding: &Finding, kind| {
        finding.memory == Some(kind) || finding.stacks.iter().any(|stack| stack.memory == kind)
    };
    result.contributors =
        findings_where(report, |finding| limit.memory.is_none_or(|kind| holds(finding, kind)));
    result.discount_for_gaps(report)
}

/// Fails a job that held more than `limit` bytes at any moment. The run may be too short for a trend.
pub fn check_peak_limit(report: &Report, limit: u64) -> RuleResult {
    let rule = Rule::MaxPeak(limit);
    let result = match &report.peak {
        Some(peak) => {
            RuleResult::against_limit(rule, peak.bytes as f64, peak.error_bytes as f64, limit as f64)
        }
        None => RuleResult::cannot_tell(rule, Uncertainty::Inconclusive),
    };
    result.discount_for_gaps(report)
}

impl RuleResult {
    pub(crate) fn against_limit(rule: Rule, bytes: f64, error: f64, allowed: f64) -> Self {
        let outcome = if bytes - error > allowed {
            Outcome::Fail
        } else if bytes + error <= allowed {
            Outcome::Pass
        } else {
            Outcome::CannotTell(Uncertainty::ErrorBar)
        };
        Self { rule, outcome, bytes, error, allowed, contributors: Vec::new() }
    }

    pub(crate) fn cannot_tell(rule: Rule, uncertainty: Uncertainty) -> Self {
        Self { outcome: Outcome::CannotTell(uncertainty), ..Self::against_limit(rule, 0.0, 0.0, 0.0) }
    }

    /// Turns the outcome into "cannot tell" where the recording is too thin to bear it.
    pub(crate) fn discount_for_gaps(self, report: &Report) -> Self {
        let needs_trend = !matches!(self.rule, Rule::MaxPeak(_) | Rule::BaselinePeak(_));
        let uncertainty = match self.outcome {
            // These are the first thing to mend, and a longer run would not.
            Outcome::CannotTell(Uncertainty::UnitNotCounted | Uncertainty::Unrecorded(_)) => return self,
            // A lost free looks like a leak, and a lost allocation hides one.
            _ if has_lost_events(report) => Uncertainty::LostEvents,
            _ if needs_trend && report.judged.is_none() => Uncertainty::Inconclusive,
            Outcome::Fail | Outcome::CannotTell(Uncertainty::NoEpochs) => return self,
            _ if needs_trend && report.verdict == Verdict::Inconclusive => Uncertainty::Inconclusive,
            Outcome::Pass if was_killed_rising(report) => Uncertainty::Killed,
            Outcome::Pass if report.running => Uncertainty::Running,
            Outcome::Pass if !report.complete => Uncertainty::Unfinished,
            _ => return self,
        };
        Self { outcome: Outcome::CannotTell(uncertainty), ..self }
    }
}

fn findings_where(report: &Report, counts: impl Fn(&Finding) -> bool) -> Vec<Contributor> {
    let counted = report.findings.iter().enumerate().filter(|(_, finding)| counts(finding));
    counted.map(|(position, _)| Contributor { position, baseline: None }).collect()
}
