//! The decisions of `leakscan check`. Nothing passes without evidence that it should.

mod limit;

use leakscan_analysis::{EpochSource, Finding, Growth, Memory, NoticeKind, Report, Verdict};

use crate::compare::{Change, Comparison};
pub use limit::{Limit, Tolerance};

/// Worst last.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Outcome {
    Pass,
    CannotTell(Doubt),
    Fail,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Doubt {
    /// The report's `reason` says why.
    Inconclusive,
    ErrorBar,
    LostEvents,
    /// What was recorded passes, but it is not the whole run.
    Unfinished,
    /// No process had the shim, so the kinds of memory are unknown.
    Untraced,
    /// The limit is per epoch, and windows of time had to stand in for the job's own epochs.
    NotItsEpochs,
}

#[derive(Clone, Copy)]
pub enum Rule {
    /// The verdict is not `growing`.
    Verdict,
    Limit(Limit),
    Baseline(Tolerance),
}

/// One rule, applied. The figures are per epoch, or per the limit's unit of time.
pub struct Judgement {
    pub rule: Rule,
    pub outcome: Outcome,
    /// The growth. Against a baseline, the growth that it does not cover.
    pub bytes: f64,
    pub error: f64,
    pub allowed: f64,
    /// What makes up `bytes`, largest first.
    pub culprits: Vec<Culprit>,
}

pub struct Culprit {
    /// In the report's findings.
    pub position: usize,
    /// Its growth in the baseline, if it is there.
    pub baseline: Option<i64>,
}

/// The outcome of the whole check.
pub fn worst(judgements: &[Judgement]) -> Outcome {
    judgements
        .iter()
        .map(|judgement| judgement.outcome)
        .max()
        .unwrap_or(Outcome::CannotTell(Doubt::Inconclusive))
}

pub fn by_verdict(report: &Report) -> Judgement {
    let outcome = match report.verdict {
        Verdict::Growing => Outcome::Fail,
        Verdict::Stable => Outcome::Pass,
        Verdict::Inconclusive => Outcome::CannotTell(Doubt::Inconclusive),
    };
    Judgement {
        rule: Rule::Verdict,
        outcome: given_evidence(report, outcome),
        bytes: report.growth.bytes_per_epoch as f64,
        error: report.growth.error_bytes as f64,
        allowed: report.threshold_bytes_per_epoch as f64,
        culprits: culprits(report, |_| true),
    }
}

pub fn by_limit(report: &Report, limit: Limit) -> Judgement {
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
    let (outcome, error) = match against(bytes, error, allowed) {
        Outcome::Pass if bytes + noise > allowed => (Outcome::CannotTell(Doubt::ErrorBar), noise),
        outcome => (outcome, error),
    };
    let is_blind = report.processes.iter().all(|process| process.untraced.is_some());
    let has_other_epochs = report.epochs.source == EpochSource::Time && !report.epochs.recorded.is_empty();
    let outcome = match limit {
        Limit { memory: Some(_), .. } if is_blind => Outcome::CannotTell(Doubt::Untraced),
        Limit { period: None, .. } if has_other_epochs => Outcome::CannotTell(Doubt::NotItsEpochs),
        _ => outcome,
    };
    let holds = |finding: &Finding, kind| finding.stacks.iter().any(|stack| stack.memory == kind);
    Judgement {
        rule: Rule::Limit(limit),
        outcome: given_evidence(report, outcome),
        bytes,
        error,
        allowed,
        culprits: culprits(report, |finding| limit.memory.is_none_or(|kind| holds(finding, kind))),
    }
}

/// Sums what each finding grows beyond its own baseline, so that a fix cannot hide a new leak.
pub fn by_baseline(report: &Report, baseline: &Report, tolerance: Tolerance) -> Judgement {
    // Minor findings come and go between runs. They fail only where they would make a job `growing`.
    let (part, allowed) = match tolerance {
        Tolerance::Part(part) => (part, report.threshold_bytes_per_epoch as f64),
        Tolerance::Bytes(bytes) => (0.0, bytes as f64),
    };
    let known = |change: &Change| change.before.map(|side| side.bytes_per_epoch);
    let excess = |change: &Change| change.bytes_per_epoch() as f64 - part * known(change).unwrap_or(0) as f64;
    let mut changes = Comparison::new(baseline, report).changes;
    changes.retain(|change| change.after.is_some() && excess(change) + change.error_bytes() > 0.0);
    changes.sort_by(|a, b| excess(b).total_cmp(&excess(a)));

    let bytes = changes.iter().map(|change| excess(change).max(0.0)).sum();
    // Where a finding is below its baseline, only the part of its error that reaches above counts.
    let error =
        changes.iter().map(|change| change.error_bytes() + excess(change).min(0.0)).fold(0.0, f64::hypot);
    let outcome = against(bytes, error, allowed);
    let culprit =
        |change: &Change| Some(Culprit { position: change.after?.position, baseline: known(change) });
    let culprits = changes.iter().filter_map(culprit).collect();
    Judgement {
        rule: Rule::Baseline(tolerance),
        outcome: given_evidence(report, outcome),
        bytes,
        error,
        allowed,
        culprits,
    }
}

fn against(bytes: f64, error: f64, allowed: f64) -> Outcome {
    if bytes - error > allowed {
        Outcome::Fail
    } else if bytes + error <= allowed {
        Outcome::Pass
    } else {
        Outcome::CannotTell(Doubt::ErrorBar)
    }
}

/// What is left of an outcome once the gaps in the recording are taken into account.
fn given_evidence(report: &Report, outcome: Outcome) -> Outcome {
    // A lost free looks like a leak, and a lost allocation hides one.
    if report.notices.iter().any(|notice| notice.kind == NoticeKind::LostEvents) {
        Outcome::CannotTell(Doubt::LostEvents)
    } else if report.judged.is_none() || (outcome != Outcome::Fail && report.verdict == Verdict::Inconclusive)
    {
        Outcome::CannotTell(Doubt::Inconclusive)
    } else if outcome == Outcome::Pass && !report.complete {
        Outcome::CannotTell(Doubt::Unfinished)
    } else {
        outcome
    }
}

fn culprits(report: &Report, counts: impl Fn(&Finding) -> bool) -> Vec<Culprit> {
    let counted = report.findings.iter().enumerate().filter(|(_, finding)| counts(finding));
    counted.map(|(position, _)| Culprit { position, baseline: None }).collect()
}

#[cfg(test)]
mod tests;
