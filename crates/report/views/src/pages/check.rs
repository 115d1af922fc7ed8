//! What `check` says: each rule's outcome, and the lines behind a failure.

use leakscan_analysis::{EpochSource, Report};

use super::{finding, job};
use crate::document::{Block, Document, Fact, Tone};
use crate::units::{Pace, counted, duration, number, signed, size};
use leakscan_gate::gate::{self, Culprit, Doubt, Judgement, Outcome, Rule, Tolerance};

const CULPRITS_SHOWN: usize = 5;
const ON_ERROR_BARS: &str = "record more epochs, or with --exact";

pub fn page(report: &Report, judgements: &[Judgement]) -> Document {
    let (word, tone) = word(gate::worst(judgements));
    let mut sentences: Vec<String> = judgements.iter().map(|judgement| sentence(report, judgement)).collect();
    sentences.extend(job::warnings(report));
    sentences.dedup();
    let figures = vec![job::command(report), job::extent(report)];
    let mut document = vec![Block::Verdict { word: word.to_owned(), tone, figures, sentences }];
    document.extend(culprits(report, judgements));
    let remarks: Vec<String> =
        per_window(report, judgements).into_iter().chain(job::suppressed(report)).collect();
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
            format!("{kind}growth at most {}/{unit}", size(limit.bytes.try_into().unwrap_or(i64::MAX)))
        }
        Rule::Baseline(_) => "no worse than the baseline".to_owned(),
    }
}

/// One rule's outcome and its grounds.
pub fn sentence(report: &Report, judgement: &Judgement) -> String {
    let (growth, bound) = figures(report, judgement);
    match judgement.outcome {
        Outcome::Pass => format!("{growth} is within {bound}"),
        Outcome::Fail => format!("{growth} is over {bound}"),
        Outcome::CannotTell(Doubt::ErrorBar) => {
            format!("{growth} may be on either side of {bound}; {ON_ERROR_BARS}")
        }
        Outcome::CannotTell(Doubt::Unfinished) => {
            format!("{growth} is within {bound}, but part of the run is missing")
        }
        Outcome::CannotTell(Doubt::LostEvents) => {
            "the figures cannot be trusted; record the job again".to_owned()
        }
        Outcome::CannotTell(Doubt::NotItsEpochs) => {
            format!(
                "too few of the job's epochs cover the run to check {bound}; run more, or limit growth per hour"
            )
        }
        Outcome::CannotTell(Doubt::Untraced) => {
            format!("no process was traced, so {bound} cannot be checked")
        }
        Outcome::CannotTell(Doubt::Inconclusive) => {
            report.reason.clone().unwrap_or_else(|| ON_ERROR_BARS.to_owned())
        }
    }
}

/// The findings behind the rules that did not pass, each once.
fn culprits(report: &Report, judgements: &[Judgement]) -> Document {
    let mut listed: Vec<(Rule, &Culprit)> = Vec::new();
    for judgement in judgements.iter().filter(|judgement| judgement.outcome != Outcome::Pass) {
        for culprit in &judgement.culprits {
            if listed.iter().all(|(_, known)| known.position != culprit.position) {
                listed.push((judgement.rule, culprit));
            }
        }
    }
    let is_major = |position: usize| !report.findings[position].minor;
    let major = listed.iter().take(CULPRITS_SHOWN).filter(|(_, culprit)| is_major(culprit.position)).count();
    let (shown, rest) = listed.split_at(if major > 0 { major } else { listed.len().min(CULPRITS_SHOWN) });
    let entries = shown.iter().map(|(rule, culprit)| {
        let mut entry = finding::growing(report, culprit.position, false);
        if let Rule::Baseline(_) = rule {
            let known = culprit.baseline.map(|bytes| Pace::of(report).rate(bytes));
            entry
                .facts
                .push(Fact::remark("baseline", known.unwrap_or_else(|| "none: this is new".to_owned())));
        }
        Block::Entry(entry)
    });
    let more = format!("And {}: see leakscan report.", counted(rest.len(), "smaller finding"));
    entries.chain((!rest.is_empty()).then(|| Block::Sentences(vec![more]))).collect()
}

fn word(outcome: Outcome) -> (&'static str, Tone) {
    match outcome {
        Outcome::Pass => ("PASSED", Tone::Good),
        Outcome::CannotTell(_) => ("CANNOT TELL", Tone::Unsure),
        Outcome::Fail => ("FAILED", Tone::Bad),
    }
}

/// What was measured, and what it was held against.
fn figures(report: &Report, judgement: &Judgement) -> (String, String) {
    let (bytes, error, allowed) = (judgement.bytes as i64, judgement.error as i64, judgement.allowed as i64);
    let pace = Pace::of(report);
    match judgement.rule {
        Rule::Verdict => {
            let bound = format!("the {} at which this job counts as growing", pace.rate(allowed));
            (format!("growth of {}", pace.estimate(bytes, error)), bound)
        }
        Rule::Limit(limit) => {
            let kind = limit.memory.map(|memory| format!("{memory} ")).unwrap_or_default();
            let unit = limit.period.map_or("epoch", |period| period.name);
            let error = if error > 0 { format!(" ± {}", size(error)) } else { String::new() };
            let mut growth = signed(bytes);
            if bytes != allowed && size(bytes) == size(allowed) {
                growth = format!("+{bytes} B");
            }
            (
                format!("{kind}growth of {growth}/{unit}{error}"),
                format!("the limit of {}/{unit}", size(allowed)),
            )
        }
        Rule::Baseline(tolerance) => {
            let covered = match tolerance {
                Tolerance::Part(part) => format!("the baseline plus {}%", number(part * 100.0)),
                Tolerance::Bytes(_) => "the baseline".to_owned(),
            };
            let growth = format!("growth of {} beyond {covered}", pace.estimate(bytes, error));
            (growth, format!("the {} allowed", pace.rate(allowed)))
        }
    }
}

fn per_window(report: &Report, judgements: &[Judgement]) -> Option<String> {
    let is_per_epoch =
        |judgement: &Judgement| matches!(judgement.rule, Rule::Limit(limit) if limit.period.is_none());
    let is_timed = report.epochs.source == EpochSource::Time
        && report.epochs.recorded.is_empty()
        && report.judged.is_some();
    (is_timed && judgements.iter().any(is_per_epoch)).then(|| {
        let window = duration(report.epochs.seconds);
        format!("An epoch here is a window of {window}, and longer in a longer run. Prefer a limit such as 100MiB/h.")
    })
}
