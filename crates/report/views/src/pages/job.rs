//! The sentences about the job as a whole.

use leakscan_analysis::{Cause, NoticeKind, ProcessEnd, Report, Verdict};

pub use super::forecast::{forecast_position, forecast_sentence, forecast_time_left};
pub use super::headline::{headline_sentences, run_summary};
use super::{headline, snapshots};
use crate::document::{Block, Tone};
use crate::names;
use crate::rate_unit::{RateUnit, format_in_both_units};
use crate::units::format_size;

const RULES_SHOWN: usize = 20;

/// The verdict, with `lead` as its first sentences.
pub fn verdict_block(report: &Report, lead: Vec<String>) -> Block {
    let (word, tone) = match report.verdict {
        Verdict::Growing => ("GROWING", Tone::Bad),
        Verdict::Stable if report.killed.is_some() => ("STABLE", Tone::Unsure),
        Verdict::Stable => ("STABLE", Tone::Good),
        Verdict::Inconclusive => ("INCONCLUSIVE", Tone::Unsure),
    };
    let mut figures = vec![job_command(report)];
    if headline::shows_rate(report) {
        figures.push(format_in_both_units(report, report.growth.bytes_per_epoch, report.growth.error_bytes));
    }
    figures.push(run_summary(report));
    let mut sentences = lead;
    sentences.extend(headline_sentences(report));
    sentences.extend(report.reason.clone());
    sentences.extend(report.forecast.as_ref().and_then(|forecast| forecast_sentence(report, forecast)));
    sentences.extend(snapshots::peak_sentence(report));
    sentences.extend(job_warnings(report));
    Block::Verdict { word: word.to_owned(), tone, figures, sentences }
}

/// That the job was killed, and what it held then. Empty if it was not.
pub fn death_sentences(report: &Report) -> Vec<String> {
    snapshots::death_sentence(report).into_iter().chain(snapshots::held_at_death_sentence(report)).collect()
}

pub fn job_command(report: &Report) -> String {
    report.runs.first().map(|run| names::command_line(&run.command)).unwrap_or_default()
}

/// What the reader must know before trusting the verdict.
pub fn job_warnings(report: &Report) -> Vec<String> {
    let notices = report.notices.iter().filter(|notice| is_warning(notice.kind));
    exit_sentence(report).into_iter().chain(notices.map(|notice| notice.text.clone())).collect()
}

/// What follows the findings: what bears on them, and then what to do next.
pub fn closing_remarks(report: &Report) -> Vec<String> {
    [caveats(report), next_steps(report)].concat()
}

/// What bears on the findings, and is no warning.
pub fn caveats(report: &Report) -> Vec<String> {
    let notices =
        report.notices.iter().filter(|it| !is_warning(it.kind) && it.kind != NoticeKind::SuggestHolders);
    let remarks = precision_sentence(report).into_iter().chain(suppression_remarks(report));
    remarks.chain(notices.map(|notice| notice.text.clone())).collect()
}

pub fn next_steps(report: &Report) -> Vec<String> {
    let notices = report.notices.iter().filter(|notice| notice.kind == NoticeKind::SuggestHolders);
    let mut steps: Vec<String> = notices.map(|notice| notice.text.clone()).collect();
    if report.verdict == Verdict::Growing {
        steps.push("To check a fix, record again and run: leakscan diff before.bin after.bin".to_owned());
    }
    steps
}

pub fn suppression_remarks(report: &Report) -> Vec<String> {
    let Some(suppressed) = &report.suppressed else { return Vec::new() };
    let rate_unit = RateUnit::for_report(report);
    let mut sentences = Vec::new();
    if !suppressed.used.is_empty() {
        let uses = suppressed
            .used
            .iter()
            .map(|used| format!("{} ({})", used.rule, rate_unit.format_rate(used.bytes_per_epoch)));
        let uses = list_rules(uses.collect());
        sentences.push(format!("Suppressed {}: {uses}.", rate_unit.format_rate(suppressed.bytes_per_epoch)));
    }
    if !suppressed.unused.is_empty() {
        sentences.push(format!("Unused suppression rules: {}", list_rules(suppressed.unused.clone())));
    }
    sentences
}

fn list_rules(mut rules: Vec<String>) -> String {
    if rules.len() > RULES_SHOWN {
        let more = rules.len() - RULES_SHOWN;
        rules.splice(RULES_SHOWN.., [format!("and {more} more")]);
    }
    rules.join(", ")
}

fn is_warning(kind: NoticeKind) -> bool {
    matches!(kind, NoticeKind::OutOfMemory | NoticeKind::Damaged | NoticeKind::Cut | NoticeKind::LostEvents)
}

/// How the root process ended, if it failed and [`death_sentences`] does not already say so.
fn exit_sentence(report: &Report) -> Option<String> {
    match report.processes.first().filter(|_| report.killed.is_none())?.exit? {
        ProcessEnd::Code(0) => None,
        ProcessEnd::Code(code) => Some(format!("the job ended with exit code {code}")),
        ProcessEnd::Signal(signal) => Some(format!("the job was killed by signal {signal}")),
    }
}

/// How far the figures can be trusted. None if they are exact and the job plainly grows.
fn precision_sentence(report: &Report) -> Option<String> {
    let least = report.judged.as_ref().filter(|_| report.verdict != Verdict::Growing).map(|judged| {
        let least = report.threshold_bytes_per_epoch.max(judged.noise_bytes);
        format!(
            "Growth of less than {} could have gone unnoticed.",
            RateUnit::for_report(report).format_rate(least)
        )
    });
    let sampled = (!report.exact)
        .then_some("Sizes by line are estimated from a sample. Where a ± follows one, it is the 95% range.");
    least.into_iter().chain(sampled.map(str::to_owned)).reduce(|first, second| format!("{first} {second}"))
}

/// What follows the table of the job's memory: where its warm-up ended, and what changed after that.
pub fn timeline_remarks(report: &Report) -> Vec<String> {
    let warm_up = report.judged.as_ref().and_then(|judged| {
        let start = headline::row_in_words(report, report.timeline.get(judged.first_row)?);
        let size = format_size(judged.start_bytes);
        Some(format!("The {size} that the job already held at {start} does not count as growth."))
    });
    warm_up.into_iter().chain(reconciliation_sentence(report)).collect()
}

/// None if live allocations are all there is to it.
fn reconciliation_sentence(report: &Report) -> Option<String> {
    let terms = report.reconciliation?;
    let named = [
        (Some("still allocated"), terms.retained),
        (Some("of the allocator's overhead"), terms.overhead),
        (names::cause_in_words(Cause::Fragmentation), terms.fragmentation),
        (names::cause_in_words(Cause::CopyOnWrite), terms.copy_on_write),
        (names::cause_in_words(Cause::Unattributed), terms.unattributed),
    ];
    let rate_unit = RateUnit::for_report(report);
    let largest = named.iter().map(|(_, bytes)| bytes.unsigned_abs()).max()?;
    let is_visible = |bytes: i64| bytes.unsigned_abs() > largest / 20;
    if largest < report.threshold_bytes_per_epoch.unsigned_abs()
        || !named[1..].iter().any(|it| is_visible(it.1))
    {
        return None;
    }
    let visible = named.into_iter().filter(|&(_, bytes)| is_visible(bytes));
    let parts: Vec<_> = visible
        .filter_map(|(name, bytes)| Some(format!("{} {}", rate_unit.format_rate(bytes), name?)))
        .collect();
    let total = rate_unit.format_rate(terms.kernel);
    Some(format!("After that, the total changed by {total} on average: {}.", parts.join("; ")))
}
