//! The decisions of `leakscan check`. Nothing passes without evidence that it should.

use leakscan_analysis::{EpochSource, Finding, Growth, Memory, NoticeKind, Report, Verdict};

use crate::comparison::{Comparison, FindingChange};
use crate::limit::{GrowthLimit, Tolerance};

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
    /// Events were lost, so the figures may be too high or too low.
    LostEvents,
    /// What was recorded passes, but it is not the whole run.
    Unfinished,
    /// No process had the shim, so the kinds of memory are unknown.
    Untraced,
    /// The limit is per epoch, and windows of time had to stand in for the job's own epochs.
    NoEpochs,
}

/// What a job must meet.
#[derive(Clone, Copy)]
pub enum Rule {
    /// The verdict is not `growing`.
    Verdict,
    /// It grows no faster than this.
    Limit(GrowthLimit),
    /// Nothing grows faster than in a baseline, give or take this.
    Baseline(Tolerance),
}

/// One rule, applied. The figures are per epoch, or per the limit's unit of time.
pub struct RuleResult {
    /// The rule.
    pub rule: Rule,
    /// Whether it holds.
    pub outcome: Outcome,
    /// The growth. Against a baseline, the growth that it does not cover.
    pub bytes: f64,
    /// Half the width of the 95% interval on `bytes`.
    pub error: f64,
    /// The most that passes.
    pub allowed: f64,
    /// What makes up `bytes`, largest first.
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
    results
        .iter()
        .map(|result| result.outcome)
        .max()
        .unwrap_or(Outcome::CannotTell(Uncertainty::Inconclusive))
}

/// Fails a job whose verdict is `growing`.
pub fn check_verdict(report: &Report) -> RuleResult {
    let outcome = match report.verdict {
        Verdict::Growing => Outcome::Fail,
        Verdict::Stable => Outcome::Pass,
        Verdict::Inconclusive => Outcome::CannotTell(Uncertainty::Inconclusive),
    };
    RuleResult {
        rule: Rule::Verdict,
        outcome: discount_for_gaps(report, outcome),
        bytes: report.growth.bytes_per_epoch as f64,
        error: report.growth.error_bytes as f64,
        allowed: report.threshold_bytes_per_epoch as f64,
        contributors: findings_where(report, |_| true),
    }
}

/// Fails a job that grows faster than the limit.
pub fn check_growth_limit(report: &Report, limit: GrowthLimit) -> RuleResult {
    let of_kind =
        |kind| report.growth_by_memory.iter().find(|part| part.memory == kind).map(|part| part.growth);
    let growth: Growth = limit.memory.map_or(Some(report.growth), of_kind).unwrap_or_default();
    let epochs = limit.period.map_or(1.0, |period| period.seconds / report.epochs.seconds);
    let (bytes, error) = (growth.bytes_per_epoch as f64 * epochs, growth.error_bytes as f64 * epochs);
    let allowed = limit.bytes as f64;

    // Growth that is lost in the sampling noise is in no finding, and must not pass for none.
    let is_sampled = !matches!(limit.memory, Some(Memory::Mapping | Memory::Pinned));
    let noise =
        report.reconciliation.filter(|_| is_sampled).map_or(0.0, |terms| terms.error_bytes as f64 * epochs);
    let (outcome, error) = match compare_with_limit(bytes, error, allowed) {
        Outcome::Pass if bytes + noise > allowed => (Outcome::CannotTell(Uncertainty::ErrorBar), noise),
        outcome => (outcome, error),
    };
    let is_untraced = report.processes.iter().all(|process| process.untraced.is_some());
    let has_other_epochs = report.epochs.source == EpochSource::Time && !report.epochs.recorded.is_empty();
    let outcome = match limit {
        GrowthLimit { memory: Some(_), .. } if is_untraced => Outcome::CannotTell(Uncertainty::Untraced),
        GrowthLimit { period: None, .. } if has_other_epochs => Outcome::CannotTell(Uncertainty::NoEpochs),
        _ => outcome,
    };
    let holds = |finding: &Finding, kind| finding.stacks.iter().any(|stack| stack.memory == kind);
    RuleResult {
        rule: Rule::Limit(limit),
        outcome: discount_for_gaps(report, outcome),
        bytes,
        error,
        allowed,
        contributors: findings_where(report, |finding| limit.memory.is_none_or(|kind| holds(finding, kind))),
    }
}

/// Sums what each finding grows beyond its own baseline, so that a fix cannot hide a new leak.
pub fn check_baseline(report: &Report, baseline: &Report, tolerance: Tolerance) -> RuleResult {
    // Minor findings come and go between runs. They fail only where they would make a job `growing`.
    let (part, allowed) = match tolerance {
        Tolerance::Part(part) => (part, report.threshold_bytes_per_epoch as f64),
        Tolerance::Bytes(bytes) => (0.0, bytes as f64),
    };
    let known = |change: &FindingChange| change.before.map(|side| side.bytes_per_epoch);
    let excess =
        |change: &FindingChange| change.bytes_per_epoch() as f64 - part * known(change).unwrap_or(0) as f64;
    let mut changes = Comparison::new(baseline, report).changes;
    changes.retain(|change| change.after.is_some() && excess(change) + change.error_bytes() > 0.0);
    changes.sort_by(|a, b| excess(b).total_cmp(&excess(a)));

    let bytes = changes.iter().map(|change| excess(change).max(0.0)).sum();
    // Where a finding is below its baseline, only the part of its error that reaches above counts.
    let error =
        changes.iter().map(|change| change.error_bytes() + excess(change).min(0.0)).fold(0.0, f64::hypot);
    let outcome = compare_with_limit(bytes, error, allowed);
    let contributor = |change: &FindingChange| {
        Some(Contributor { position: change.after?.position, baseline: known(change) })
    };
    let contributors = changes.iter().filter_map(contributor).collect();
    RuleResult {
        rule: Rule::Baseline(tolerance),
        outcome: discount_for_gaps(report, outcome),
        bytes,
        error,
        allowed,
        contributors,
    }
}

fn compare_with_limit(bytes: f64, error: f64, allowed: f64) -> Outcome {
    if bytes - error > allowed {
        Outcome::Fail
    } else if bytes + error <= allowed {
        Outcome::Pass
    } else {
        Outcome::CannotTell(Uncertainty::ErrorBar)
    }
}

/// What is left of an outcome once the gaps in the recording are taken into account.
fn discount_for_gaps(report: &Report, outcome: Outcome) -> Outcome {
    // A lost free looks like a leak, and a lost allocation hides one.
    if report.notices.iter().any(|notice| notice.kind == NoticeKind::LostEvents) {
        Outcome::CannotTell(Uncertainty::LostEvents)
    } else if report.judged.is_none() || (outcome != Outcome::Fail && report.verdict == Verdict::Inconclusive)
    {
        Outcome::CannotTell(Uncertainty::Inconclusive)
    } else if outcome == Outcome::Pass && !report.complete {
        Outcome::CannotTell(Uncertainty::Unfinished)
    } else {
        outcome
    }
}

fn findings_where(report: &Report, counts: impl Fn(&Finding) -> bool) -> Vec<Contributor> {
    let counted = report.findings.iter().enumerate().filter(|(_, finding)| counts(finding));
    counted.map(|(position, _)| Contributor { position, baseline: None }).collect()
}

#[cfg(test)]
mod tests;
