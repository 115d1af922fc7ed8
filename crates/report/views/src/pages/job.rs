//! The sentences about the job as a whole.

use leakscan_analysis::{EpochSource, Exit, Forecast, LimitSource, NoticeKind, Report, Verdict};

use crate::document::{Block, Tone};
use crate::names;
use crate::units::{RateUnit, count_with_noun, format_duration, format_range, format_size};

/// Further off than this, a forecast is not worth a line.
const HORIZON_SECONDS: f64 = 365.0 * 86_400.0;

pub fn verdict_block(report: &Report) -> Block {
    let (word, tone) = match report.verdict {
        Verdict::Growing => ("GROWING", Tone::Bad),
        Verdict::Stable => ("STABLE", Tone::Good),
        Verdict::Inconclusive => ("INCONCLUSIVE", Tone::Unsure),
    };
    let mut figures = vec![job_command(report)];
    if report.verdict != Verdict::Stable && !report.findings.is_empty() {
        figures.push(
            RateUnit::for_report(report)
                .format_estimate(report.growth.bytes_per_epoch, report.growth.error_bytes),
        );
    }
    figures.push(run_summary(report));
    let forecast = report.forecast.as_ref().and_then(|reached| forecast_sentence(report, reached));
    let sentences = report.reason.clone().into_iter().chain(forecast).chain(job_warnings(report)).collect();
    Block::Verdict { word: word.to_owned(), tone, figures, sentences }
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
    let length = match report.epochs.source {
        EpochSource::Time => format_duration(report.runs.iter().map(|run| run.seconds).fold(0.0, f64::max)),
        _ => count_with_noun(report.epochs.count, "epoch"),
    };
    match &report.judged {
        Some(judged) => {
            format!("{} in {length} ({source})", format_range(judged.start_bytes, judged.end_bytes))
        }
        None => format!("{length} ({source})"),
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
        let uses = uses.collect::<Vec<_>>().join(", ");
        sentences.push(format!("Suppressed {}: {uses}.", rate_unit.format_rate(suppressed.bytes_per_epoch)));
    }
    if !suppressed.unused.is_empty() {
        sentences.push(format!("Unused suppression rules: {}", suppressed.unused.join(", ")));
    }
    sentences
}

fn is_warning(kind: NoticeKind) -> bool {
    matches!(kind, NoticeKind::OutOfMemory | NoticeKind::Damaged | NoticeKind::Cut | NoticeKind::LostEvents)
}

fn exit_sentence(report: &Report) -> Option<String> {
    match report.processes.first()?.exit? {
        Exit::Code(0) => None,
        Exit::Code(code) => Some(format!("the job ended with exit code {code}")),
        Exit::Signal(signal) => Some(format!("the job was killed by signal {signal}")),
    }
}

fn forecast_sentence(report: &Report, forecast: &Forecast) -> Option<String> {
    let bytes = format_size(forecast.limit_bytes as i64);
    let mut limit = match report.limit.map(|limit| limit.source) {
        Some(LimitSource::Cgroup) => format!("the {bytes} limit"),
        _ => format!("the machine's {bytes}"),
    };
    if report.runs.len() > 1 {
        limit += &format!(" on {}", forecast.host);
    }
    let time = format_duration(forecast.seconds);
    (forecast.seconds_left < HORIZON_SECONDS).then(|| match report.epochs.source {
        EpochSource::Time => format!("reaches {limit} after about {time}"),
        _ => format!("reaches {limit} near epoch {}, after about {time}", forecast.epoch),
    })
}

fn judged_sentence(report: &Report) -> Option<String> {
    let judged = report.judged.as_ref()?;
    let mut sentence = match report.epochs.source {
        EpochSource::Time => format!("Judged the last {}", format_duration(judged.seconds)),
        _ => format!("Judged epochs {} to {}", judged.first_epoch, judged.last_epoch),
    };
    if report.verdict != Verdict::Growing {
        let threshold = RateUnit::for_report(report).format_rate(report.threshold_bytes_per_epoch);
        sentence += &format!("; it would take {threshold} to call this job growing");
    }
    Some(format!(
        "{sentence}. Not growth: {} of start-up and warm-up (--all).",
        format_size(judged.startup_bytes)
    ))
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
