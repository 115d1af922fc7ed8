//! Holds a job against a baseline: its growth, its peak and its level.

use leakscan_analysis::{Cause, Report, Verdict};

use crate::comparison::{Comparison, FindingChange, has_thin_sample};
use crate::limit::Tolerance;
use crate::rules::{Contributor, Outcome, Rule, RuleResult, Uncertainty};
use crate::size_change::SizeChange;

/// A line whose growth is under this many of its sampling errors is a finding in some runs and not in others.
const ERRORS_TO_BE_FOUND: f64 = 2.5;

/// Fails a job that grows faster than its baseline, or is much larger. The first result is for its growth.
/// Those for its peak and its level follow, where both reports have the figure.
pub fn check_baseline(report: &Report, baseline: &Report, tolerance: &Tolerance) -> Vec<RuleResult> {
    let comparison = Comparison::new(baseline, report);
    let (peak, level) = comparison.size_changes(tolerance);
    let peak = peak.map(|change| check_size(Rule::BaselinePeak(change), change));
    let level = level.map(|change| check_size(Rule::BaselineLevel(change), change));
    let results = [check_growth(&comparison, tolerance)].into_iter().chain(peak).chain(level);
    results.map(|result| result.discount_for_gaps(report)).collect()
}

fn check_size(rule: Rule, change: SizeChange) -> RuleResult {
    RuleResult::against_limit(rule, change.after as f64, 0.0, change.allowed as f64)
}

/// How far one finding is beyond its own baseline and the tolerance, per epoch.
struct Excess {
    contributor: Contributor,
    bytes: f64,
    noise: f64,
}

fn check_growth(comparison: &Comparison, tolerance: &Tolerance) -> RuleResult {
    let (report, rule) = (comparison.after, Rule::BaselineGrowth(tolerance.clone()));
    // Minor findings come and go between runs, so a percentage also lets that much pass.
    let (part, tolerated) = match tolerance {
        Tolerance::Part(part) => (*part, report.threshold_bytes_per_epoch as f64),
        Tolerance::Rate(rate) => match rate.epochs_per_unit(report) {
            Ok(epochs) => (0.0, rate.bytes as f64 / epochs),
            Err(uncertainty) => return RuleResult::cannot_tell(rule, uncertainty),
        },
    };
    let mut excesses: Vec<Excess> =
        comparison.changes.iter().filter_map(|change| excess_of(comparison, change, part)).collect();
    let net: f64 = excesses.iter().map(|excess| excess.bytes).sum();
    let net_noise = excesses.iter().map(|excess| excess.noise).fold(0.0, f64::hypot);
    excesses.retain(|excess| excess.bytes > 0.0);
    excesses.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));

    // Each finding is held against its own baseline, so that a fix cannot hide a new leak.
    let beyond_noise = || excesses.iter().filter(|excess| excess.bytes > excess.noise);
    let bytes = beyond_noise().map(|excess| excess.bytes).sum();
    let noise: f64 = beyond_noise().map(|excess| excess.noise).sum();
    let mut result = RuleResult::against_limit(rule.clone(), bytes, 0.0, tolerated + noise);
    if result.outcome == Outcome::Fail {
        let sure = beyond_noise().filter(|excess| !baseline_could_miss(comparison, &excess.contributor));
        let is_sure = sure.map(|excess| excess.bytes - excess.noise).sum::<f64>() > tolerated;
        if !is_sure || could_be_renamed(comparison, net, net_noise, tolerated) {
            result.outcome = Outcome::CannotTell(Uncertainty::ThinSample);
        }
        excesses.retain(|excess| excess.bytes > excess.noise);
    } else if let Some(overall) = check_total(comparison, rule, net, net_noise, tolerated) {
        result = overall;
    }
    RuleResult { contributors: excesses.into_iter().map(|excess| excess.contributor).collect(), ..result }
}

/// Whether a new line is so thinly sampled that the baseline may have had it too, behind its other growth.
fn baseline_could_miss(comparison: &Comparison, contributor: &Contributor) -> bool {
    let (baseline, finding) = (comparison.before, &comparison.after.findings[contributor.position]);
    contributor.baseline.is_none()
        && (finding.cause, baseline.verdict, baseline.exact) == (Cause::Retained, Verdict::Growing, false)
        && (finding.bytes_per_epoch as f64) < ERRORS_TO_BE_FOUND * finding.error_bytes as f64
}

/// Whether one of the runs has growth that it could name no line for, and their totals agree.
fn could_be_renamed(comparison: &Comparison, net: f64, noise: f64, tolerated: f64) -> bool {
    let gone = || comparison.changes.iter().filter(|change| change.after.is_none());
    let bytes = net + gone().map(|change| change.bytes_per_epoch() as f64).sum::<f64>();
    let noise = gone().map(FindingChange::noise_bytes).fold(noise, f64::hypot);
    (has_thin_sample(comparison.before) || has_thin_sample(comparison.after)) && bytes <= tolerated + noise
}

/// Many findings that are each within their noise can still add up to more than the noise of their sum.
/// `net` is that sum, for the findings that the later run has. None if it passes.
fn check_total(
    comparison: &Comparison,
    rule: Rule,
    net: f64,
    noise: f64,
    tolerated: f64,
) -> Option<RuleResult> {
    // Noisy findings drop in and out of reports, so those that are gone are set against those that came.
    let gone = comparison.changes.iter().filter(|change| change.after.is_none());
    let bytes = net + gone.map(|change| change.bytes_per_epoch() as f64).sum::<f64>();
    // The job's own ups and downs are allowed for. Sampling is not: what it leaves open is "cannot tell".
    let earlier_error = comparison.before.growth.error_bytes as f64 * comparison.epoch_ratio();
    let error = earlier_error.hypot(comparison.after.growth.error_bytes as f64).min(noise);
    let allowed = tolerated + (noise.powi(2) - error.powi(2)).sqrt();
    let outcome =
        if bytes > tolerated + noise { Outcome::Fail } else { Outcome::CannotTell(Uncertainty::ErrorBar) };
    (bytes > allowed).then(|| RuleResult { rule, outcome, bytes, error, allowed, contributors: Vec::new() })
}

/// None for a finding that is gone, or that the baseline's release could not have found.
fn excess_of(comparison: &Comparison, change: &FindingChange, part: f64) -> Option<Excess> {
    let later = change.after?;
    let (mut known, mut noise) = (change.before.map(|side| side.bytes_per_epoch), change.noise_bytes());
    if known.is_none() && comparison.was_not_measured(later) {
        return None;
    }
    let (baseline, cause) = (comparison.before, comparison.after.findings[later.position].cause);
    if known.is_none() && cause != Cause::Retained {
        // These causes are only findings where they stand clear of the job's noise, which is chance. The
        // baseline still says how they moved, and how much could have gone unseen.
        let scaled = |bytes: i64| bytes.max(0) as f64 * comparison.epoch_ratio();
        known = mean_change_of(baseline, cause).map(|bytes| scaled(bytes) as i64).filter(|&bytes| bytes > 0);
        noise = noise.hypot(scaled(baseline.judged.as_ref().map_or(0, |judged| judged.noise_bytes)));
    }
    if baseline.peak.is_none() && known.is_some() {
        // The first release did not measure the noise. It was the same job, so it was as large then.
        noise = noise.max(later.noise_bytes as f64 * std::f64::consts::SQRT_2);
    }
    let bytes = later.bytes_per_epoch as f64 - (1.0 + part) * known.unwrap_or(0) as f64;
    Some(Excess { contributor: Contributor { position: later.position, baseline: known }, bytes, noise })
}

fn mean_change_of(report: &Report, cause: Cause) -> Option<i64> {
    report.reconciliation.map(|terms| match cause {
        Cause::Retained => terms.retained,
        Cause::Fragmentation => terms.fragmentation,
        Cause::CopyOnWrite => terms.copy_on_write,
        Cause::Unattributed => terms.unattributed,
    })
}
