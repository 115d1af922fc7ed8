//! The sentences about the job as a whole.

use leakscan_analysis::{EpochSource, Forecast, LimitSource, NoticeKind, ProcessEnd, Report, Verdict};

use super::snapshots;
use crate::document::{Block, Tone};
use crate::names;
use crate::rate_unit::{RateUnit, format_in_both_units, has_epochs};
use crate::units::{count_with_noun, format_count, format_duration, format_range, format_size, format_work};

/// A forecast that is further off than this is not shown.
const HORIZON_SECONDS: f64 = 365.0 * 86_400.0;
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
    if report.verdict != Verdict::Stable && !report.findings.is_empty() {
        figures.push(format_in_both_units(report, report.growth.bytes_per_epoch, report.growth.error_bytes));
    }
    figures.push(run_summary(report));
    let mut sentences = lead;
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

/// `269 → 416 MiB in 10 epochs (Keras)`.
pub fn run_summary(report: &Report) -> String {
    let source = match report.epochs.source {
        EpochSource::Api => "markers",
        EpochSource::Function => "function calls",
        EpochSource::Keras => "Keras",
        EpochSource::Lightning => "Lightning",
        EpochSource::Transformers => "Transformers",
        EpochSource::Torch => "PyTorch loader",
        EpochSource::Output => "printed lines",
        EpochSource::Time => "windows of time",
    };
    let seconds = report.runs.iter().map(|run| run.seconds).fold(0.0, f64::max);
    let epochs = format!("{} ({source})", count_with_noun(report.epochs.count, "epoch"));
    let length = match (&report.work, has_epochs(report)) {
        (Some(work), true) => format!("{epochs}, {}", format_work(work)),
        (Some(work), false) => format!("{} ({})", format_work(work), format_duration(seconds)),
        (None, true) => epochs,
        (None, false) => format!("{} ({source})", format_duration(seconds)),
    };
    match &report.judged {
        Some(judged) => format!("{} in {length}", format_range(judged.start_bytes, judged.end_bytes)),
        None => length,
    }
}

/// What the reader must know before trusting the verdict.
pub fn job_warnings(report: &Report) -> Vec<String> {
    let notices = report.notices.iter().filter(|notice| is_warning(notice.kind));
    exit_sentence(report).into_iter().chain(notices.map(|notice| notice.text.clone())).collect()
}

/// What follows the findings.
pub fn closing_remarks(report: &Report) -> Vec<String> {
    let traced = report.processes.iter().filter(|process| process.untraced.is_none()).count();
    let mut coverage = format!("{traced} of {} traced", count_with_noun(report.processes.len(), "process"));
    coverage += if report.exact { "; figures are exact." } else { "; figures are sampled (± at 95%)." };
    if report.verdict == Verdict::Growing {
        coverage += " Check a fix with: leakscan diff before.bin after.bin";
    }
    let notices = report.notices.iter().filter(|notice| !is_warning(notice.kind));
    let remarks = judged_sentence(report)
        .into_iter()
        .chain(reconciliation_sentence(report))
        .chain(suppression_remarks(report));
    remarks.chain(notices.map(|notice| notice.text.clone())).chain([coverage]).collect()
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

pub fn forecast_sentence(report: &Report, forecast: &Forecast) -> Option<String> {
    let bytes = format_size(forecast.limit_bytes as i64);
    let mut limit = match report.limit.map(|limit| limit.source) {
        Some(LimitSource::Cgroup) => format!("the {bytes} limit"),
        _ => format!("the machine's {bytes}"),
    };
    if report.runs.len() > 1 {
        limit += &format!(" on {}", forecast.host);
    }
    let time = format_duration(forecast.seconds);
    (forecast.seconds_left < HORIZON_SECONDS).then(|| match forecast_position(report, forecast) {
        Some(position) => format!("reaches {limit} near {position}, after about {time}"),
        None => format!("reaches {limit} after about {time}"),
    })
}

/// `step 14,000`, `epoch 500` or `epoch 500 (step 14,000)`. None for a job that has only time.
pub fn forecast_position(report: &Report, forecast: &Forecast) -> Option<String> {
    let work = report.work.as_ref().zip(forecast.work);
    let work = work.map(|(work, count)| format!("{} {}", work.unit, format_count(count)));
    let epoch = has_epochs(report).then(|| format!("epoch {}", format_count(forecast.epoch)));
    epoch.into_iter().chain(work).reduce(|epoch, work| format!("{epoch} ({work})"))
}

fn judged_sentence(report: &Report) -> Option<String> {
    let judged = report.judged.as_ref()?;
    let mut sentence = if has_epochs(report) {
        format!("Judged epochs {} to {}", judged.first_epoch, judged.last_epoch)
    } else {
        let start = report.timeline.get(judged.first_row).map_or(0.0, |row| row.seconds);
        format!(
            "Judged the run from {} to {}",
            format_duration(start),
            format_duration(start + judged.seconds)
        )
    };
    if report.verdict != Verdict::Growing {
        let least = report.threshold_bytes_per_epoch.max(judged.noise_bytes);
        let least = RateUnit::for_report(report).format_rate(least);
        sentence += &format!("; growth of less than {least} may not count");
    }
    let startup = format_size(judged.startup_bytes);
    Some(format!("{sentence}. Not growth: {startup} of start-up and warm-up (--all)."))
}

fn reconciliation_sentence(report: &Report) -> Option<String> {
    let terms = report.reconciliation.filter(|terms| terms.kernel != 0)?;
    let named = [
        ("retained", terms.retained),
        ("allocator overhead", terms.overhead),
        ("freed but resident", terms.fragmentation),
        ("copied on write", terms.copy_on_write),
        ("unattributed", terms.unattributed),
    ];
    let rate_unit = RateUnit::for_report(report);
    let largest = named.iter().map(|(_, bytes)| bytes.unsigned_abs()).max()?;
    let visible = named.iter().filter(|(_, bytes)| bytes.unsigned_abs() > largest / 200);
    let parts: Vec<_> =
        visible.map(|(name, bytes)| format!("{name} {}", rate_unit.format_rate(*bytes))).collect();
    Some(format!(
        "The kernel's count moves by {}: {}.",
        rate_unit.format_rate(terms.kernel),
        parts.join(", ")
    ))
}
