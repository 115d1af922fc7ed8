//! What `check` says: each rule's outcome, and the lines behind a failure.

use leakscan_analysis::{EpochSource, Report};

use super::{finding, job};
use crate::document::{Block, Document, Fact, Tone};
use crate::units::{RateUnit, count_with_noun, format_change, format_duration, format_number, format_size};
use leakscan_gate::{Contributor, Outcome, Rule, RuleResult, Tolerance, Uncertainty};

const FINDINGS_SHOWN: usize = 5;
const ON_ERROR_BARS: &str = "record more epochs, or with --exact";

/// What `leakscan check` prints.
pub fn check_page(report: &Report, results: &[RuleResult]) -> Document {
    let (word, tone) = outcome_word(leakscan_gate::worst_outcome(results));
    let mut sentences: Vec<String> = results.iter().map(|result| result_sentence(report, result)).collect();
    sentences.extend(job::job_warnings(report));
    sentences.dedup();
    let figures = vec![job::job_command(report), job::run_summary(report)];
    let mut document = vec![Block::Verdict { word: word.to_owned(), tone, figures, sentences }];
    document.extend(contributor_entries(report, results));
    let remarks: Vec<String> =
        per_window(report, results).into_iter().chain(job::suppression_remarks(report)).collect();
    if !remarks.is_empty() {
        document.push(Block::Sentences(remarks));
    }
    document
}

/// A rule's name, which stays the same from run to run.
pub fn rule_name(rule: Rule) -> String {
    match rule {
        Rule::Verdict => "not growing".to_owned(),
        Rule::Limit(limit) => {
            let kind = limit.memory.map(|memory| format!("{memory} ")).unwrap_or_default();
            let unit = limit.period.map_or("epoch", |period| period.name);
            format!("{kind}growth at most {}/{unit}", format_size(limit.bytes.try_into().unwrap_or(i64::MAX)))
        }
        Rule::Baseline(_) => "no worse than the baseline".to_owned(),
    }
}

/// One rule's outcome and its grounds.
pub fn result_sentence(report: &Report, result: &RuleResult) -> String {
    let (growth, bound) = measured_and_allowed(report, result);
    match result.outcome {
        Outcome::Pass => format!("{growth} is within {bound}"),
        Outcome::Fail => format!("{growth} is over {bound}"),
        Outcome::CannotTell(Uncertainty::ErrorBar) => {
            format!("{growth} may be on either side of {bound}; {ON_ERROR_BARS}")
        }
        Outcome::CannotTell(Uncertainty::Unfinished) => {
            format!("{growth} is within {bound}, but part of the run is missing")
        }
        Outcome::CannotTell(Uncertainty::LostEvents) => {
            "the figures cannot be trusted; record the job again".to_owned()
        }
        Outcome::CannotTell(Uncertainty::NoEpochs) => {
            format!(
                "too few of the job's epochs cover the run to check {bound}; run more, or limit growth per hour"
            )
        }
        Outcome::CannotTell(Uncertainty::Untraced) => {
            format!("no process was traced, so {bound} cannot be checked")
        }
        Outcome::CannotTell(Uncertainty::Inconclusive) => {
            report.reason.clone().unwrap_or_else(|| ON_ERROR_BARS.to_owned())
        }
    }
}

/// The findings behind the rules that did not pass, each once.
fn contributor_entries(report: &Report, results: &[RuleResult]) -> Document {
    let mut listed: Vec<(Rule, &Contributor)> = Vec::new();
    for result in results.iter().filter(|result| result.outcome != Outcome::Pass) {
        for contributor in &result.contributors {
            if listed.iter().all(|(_, known)| known.position != contributor.position) {
                listed.push((result.rule, contributor));
            }
        }
    }
    let is_major = |position: usize| !report.findings[position].minor;
    let major =
        listed.iter().take(FINDINGS_SHOWN).filter(|(_, contributor)| is_major(contributor.position)).count();
    let (shown, rest) = listed.split_at(if major > 0 { major } else { listed.len().min(FINDINGS_SHOWN) });
    let entries = shown.iter().map(|(rule, contributor)| {
        let mut entry = finding::finding_entry(report, contributor.position, false);
        if let Rule::Baseline(_) = rule {
            let known = contributor.baseline.map(|bytes| RateUnit::for_report(report).format_rate(bytes));
            entry
                .facts
                .push(Fact::remark("baseline", known.unwrap_or_else(|| "none: this is new".to_owned())));
        }
        Block::Entry(entry)
    });
    let more = format!("And {}: see leakscan report.", count_with_noun(rest.len(), "smaller finding"));
    entries.chain((!rest.is_empty()).then(|| Block::Sentences(vec![more]))).collect()
}

fn outcome_word(outcome: Outcome) -> (&'static str, Tone) {
    match outcome {
        Outcome::Pass => ("PASSED", Tone::Good),
        Outcome::CannotTell(_) => ("CANNOT TELL", Tone::Unsure),
        Outcome::Fail => ("FAILED", Tone::Bad),
    }
}

/// What was measured, and what it was held against.
fn measured_and_allowed(report: &Report, result: &RuleResult) -> (String, String) {
    let (bytes, error, allowed) = (result.bytes as i64, result.error as i64, result.allowed as i64);
    let rate_unit = RateUnit::for_report(report);
    match result.rule {
        Rule::Verdict => {
            let bound = format!("the {} at which this job counts as growing", rate_unit.format_rate(allowed));
            (format!("growth of {}", rate_unit.format_estimate(bytes, error)), bound)
        }
        Rule::Limit(limit) => {
            let kind = limit.memory.map(|memory| format!("{memory} ")).unwrap_or_default();
            let unit = limit.period.map_or("epoch", |period| period.name);
            let error = if error > 0 { format!(" ± {}", format_size(error)) } else { String::new() };
            let mut growth = format_change(bytes);
            if bytes != allowed && format_size(bytes) == format_size(allowed) {
                growth = format!("+{bytes} B");
            }
            (
                format!("{kind}growth of {growth}/{unit}{error}"),
                format!("the limit of {}/{unit}", format_size(allowed)),
            )
        }
        Rule::Baseline(tolerance) => {
            let covered = match tolerance {
                Tolerance::Part(part) => format!("the baseline plus {}%", format_number(part * 100.0)),
                Tolerance::Bytes(_) => "the baseline".to_owned(),
            };
            let growth = format!("growth of {} beyond {covered}", rate_unit.format_estimate(bytes, error));
            (growth, format!("the {} allowed", rate_unit.format_rate(allowed)))
        }
    }
}

fn per_window(report: &Report, results: &[RuleResult]) -> Option<String> {
    let is_per_epoch =
        |result: &RuleResult| matches!(result.rule, Rule::Limit(limit) if limit.period.is_none());
    let is_timed = report.epochs.source == EpochSource::Time
        && report.epochs.recorded.is_empty()
        && report.judged.is_some();
    (is_timed && results.iter().any(is_per_epoch)).then(|| {
        let window = format_duration(report.epochs.seconds);
        format!("An epoch here is a window of {window}, and longer in a longer run. Prefer a limit such as 100MiB/h.")
    })
}
