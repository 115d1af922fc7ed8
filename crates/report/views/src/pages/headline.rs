//! The figures beside the verdict. The rate, times the length that is named, gives the rise that is shown, or
//! a sentence says why not.

use leakscan_analysis::{Difference, EpochSource, Measure, Measured, Report, Row, Verdict};

use crate::rate_unit::{RateUnit, has_epochs};
use crate::units::{
    count_with_noun, format_change, format_count, format_duration, format_range, format_size, format_work,
    numbered,
};

/// A rate that holds for less than this part of what was judged comes with its beginning and end.
const MOST_OF_THE_RUN: f64 = 0.75;

/// Whether the job's rate belongs beside the verdict. That of minor findings alone would explain nothing.
pub fn shows_rate(report: &Report) -> bool {
    report.verdict != Verdict::Stable && report.findings.iter().any(|found| !found.minor)
}

/// `269 → 416 MiB in 8 of 10 epochs (Keras)`.
pub fn run_summary(report: &Report) -> String {
    let measured = report.measured.as_ref();
    let part_of = |part: Option<String>, whole: String| match part {
        Some(part) => format!("{part} of {whole}"),
        None => whole,
    };
    let epochs = epoch_source(report).map(|source| {
        let whole = count_with_noun(format_count(report.epochs.count), "epoch");
        let part = measured.map(|measured| format_count(measured.epochs.round() as u64));
        format!("{} ({source})", part_of(part, whole))
    });
    let work = report.work.as_ref().map(|work| {
        let part = measured.and_then(|measured| measured.work).filter(|_| work.per_epoch > 0.0);
        part_of(part.map(format_count), format_work(work))
    });
    let seconds = format_duration(report.runs.iter().map(|run| run.seconds).fold(0.0, f64::max));
    let time = part_of(measured.map(|measured| format_duration(measured.seconds)), seconds.clone());
    let length = match (epochs, work) {
        (Some(epochs), Some(work)) => format!("{epochs}, {work}"),
        (Some(epochs), None) => epochs,
        (None, Some(work)) if RateUnit::of_work(report).is_some() => format!("{work} ({seconds} in all)"),
        (None, Some(work)) => format!("{time}, {work}"),
        (None, None) => time,
    };
    match measured {
        Some(measured) => format!("{} in {length}", rise(report, measured)),
        None => length,
    }
}

/// What it takes to read those figures: when the rate held, why the rise differs from it, and whose they are.
pub fn headline_sentences(report: &Report) -> Vec<String> {
    // An inconclusive report has its own reason.
    let measured =
        report.measured.as_ref().filter(|_| shows_rate(report) || report.verdict == Verdict::Stable);
    let phase = measured.and_then(|measured| phase_sentence(report, measured));
    let difference = measured.and_then(|measured| difference_sentence(report, measured));
    [phase, difference, ranks_sentence(report)].into_iter().flatten().collect()
}

/// Where a row lies in the run: `epoch 25`, `step 300` or `12 s`.
pub fn row_in_words(report: &Report, row: &Row) -> String {
    match RateUnit::of_work(report).zip(row.work) {
        _ if has_epochs(report) => format!("epoch {}", format_count(row.epoch)),
        Some((unit, done)) => format!("{} {}", unit.name, format_count(done.saturating_add(1))),
        None => format!("{} into the run", format_duration(row.seconds)),
    }
}

fn epoch_source(report: &Report) -> Option<&'static str> {
    Some(match report.epochs.source {
        EpochSource::Api => "your markers",
        EpochSource::Function => "function calls",
        EpochSource::Keras => "Keras",
        EpochSource::Lightning => "Lightning",
        EpochSource::Transformers => "Transformers",
        EpochSource::Torch => "PyTorch loader",
        EpochSource::Output => "printed lines",
        EpochSource::Time => return None,
    })
}

fn rise(report: &Report, measured: &Measured) -> String {
    let Measured { start_bytes, end_bytes, .. } = *measured;
    let mut text = format_range(start_bytes, end_bytes);
    if measured.measure == Measure::Peak {
        text.insert_str(0, "peak ");
    }
    // Three digits of a large job's size hardly show a small rise.
    let change = end_bytes.saturating_sub(start_bytes);
    if shows_rate(report) && change.saturating_abs() < end_bytes / 5 {
        text += &format!(" ({})", format_change(change));
    }
    text
}

fn phase_sentence(report: &Report, measured: &Measured) -> Option<String> {
    let judged_rows = report.timeline.len().checked_sub(report.judged.as_ref()?.first_row + 1)?;
    if measured.last_row.saturating_sub(measured.first_row) as f64 >= MOST_OF_THE_RUN * judged_rows as f64 {
        return None;
    }
    let at = |row: usize| Some(row_in_words(report, report.timeline.get(row)?));
    Some(match measured.last_row + 1 == report.timeline.len() {
        true => format!("it has grown at that rate since {}", at(measured.first_row)?),
        false => {
            format!("it grew at that rate from {} until {}", at(measured.first_row)?, at(measured.last_row)?)
        }
    })
}

fn difference_sentence(report: &Report, measured: &Measured) -> Option<String> {
    let beyond =
        measured.end_bytes.saturating_sub(measured.start_bytes).saturating_sub(measured.growth_bytes);
    let reason = match (measured.difference?, beyond > 0) {
        (Difference::Uneven, _) => "the growth is uneven",
        (Difference::OtherLines, true) => "other lines took memory without growing steadily",
        (Difference::OtherLines, false) => "other lines freed memory",
        (Difference::Suppressed, _) => "the rate leaves out what you suppressed",
        (Difference::Overhead, true) => "the allocator adds a few bytes to every block",
        (Difference::Overhead, false) => "many small blocks were freed",
        (Difference::Fragmentation, true) => "the allocator kept memory that was freed",
        (Difference::Fragmentation, false) => "the job reused memory that it had freed",
        (Difference::CopyOnWrite, true) => "forked workers copied shared memory",
        (Difference::CopyOnWrite, false) => "forked workers gave up their copies of shared memory",
        (Difference::Unattributed, true) => "memory of unknown origin rose",
        (Difference::Unattributed, false) => "memory of unknown origin fell",
    };
    if !shows_rate(report) {
        return Some(format!("that rise shows no trend that goes on; it came mostly because {reason}"));
    }
    let (amount, side) = (format_size(beyond.saturating_abs()), if beyond > 0 { "more" } else { "less" });
    Some(format!("the rise is {amount} {side} than that rate gives, mostly because {reason}"))
}

fn ranks_sentence(report: &Report) -> Option<String> {
    let noun = if report.ranks.first()?.rank.is_some() { "rank" } else { "trace" };
    let sum = format!("these figures are the sum of {}", count_with_noun(report.ranks.len(), noun));
    let fastest = report.ranks.iter().filter(|rank| rank.stands_out && shows_rate(report));
    let numbers: Vec<u32> = fastest.map(|rank| rank.rank.unwrap_or(rank.run as u32 + 1)).collect();
    let verb = if numbers.len() == 1 { "grows" } else { "grow" };
    Some(match numbers.is_empty() {
        true => sum,
        false => format!("{sum}; {} {verb} faster than the others", numbered(noun, numbers)),
    })
}
