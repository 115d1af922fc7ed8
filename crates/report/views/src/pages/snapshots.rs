//! What the job held at its peak and at its last moment, and how it died.

use leakscan_analysis::{HeldLine, Measure, Report, Snapshot};

use super::finding;
use crate::document::{Entry, Fact, Tone};
use crate::rate_unit::has_epochs;
use crate::units::{format_duration, format_size};
use crate::{names, sources};

pub const LINES_SHOWN: usize = 5;
const LINES_IN_A_SENTENCE: usize = 3;
/// A peak reaches the first screen when it adds a tenth to its floor, within these bounds.
const NOTABLE_PEAK: (i64, i64) = (16 << 20, 64 << 20);

/// `the job was killed by signal 9 after 12 s, in epoch 3, while its memory was rising`.
pub fn death_sentence(report: &Report) -> Option<String> {
    let killed = report.killed?;
    let who = match report.processes.get(killed.process).filter(|process| process.parent.is_some()) {
        Some(process) => format!("process {} of the job", process.pid),
        None => "the job".to_owned(),
    };
    let cause = if report.oom_killed { " ran out of memory and" } else { "" };
    let when = report.end.as_ref().map(|end| format!(" {}", moment_of(report, end))).unwrap_or_default();
    let rising = if killed.rising { ", while its memory was rising" } else { "" };
    Some(format!("{who}{cause} was killed by signal {}{when}{rising}", killed.signal))
}

/// `it held 416 MiB at death: train.py:52 in evaluate (190 MiB), …`, for views with no room for more.
pub fn held_at_death_sentence(report: &Report) -> Option<String> {
    let end = snapshot_at_death(report)?;
    Some(format!(
        "it held {} at death{}",
        format_size(end.bytes),
        largest_lines(report, end, LINES_IN_A_SENTENCE)
    ))
}

/// `peaks at 813 MiB after 2 s, in epoch 3, up from 63 MiB: train.py:9 in sort (748 MiB)`.
pub fn peak_sentence(report: &Report) -> Option<String> {
    let peak = notable_peak(report)?;
    Some(format!(
        "peaks at {} {}, up from {}{}",
        format_size(peak.bytes),
        moment_of(report, peak),
        format_size(peak.floor_bytes),
        largest_lines(report, peak, 1),
    ))
}

/// The last moment of a job that was killed.
pub fn snapshot_at_death(report: &Report) -> Option<&Snapshot> {
    report.killed.and(report.end.as_ref())
}

/// The peak, if it stands far above both the floor before it and the level that the job's growth took it to.
pub fn notable_peak(report: &Report) -> Option<&Snapshot> {
    let peak = report.peak.as_ref()?;
    let last = report.timeline.last()?;
    let at_floor = report.findings.iter().filter(|finding| finding.measure == Measure::Floor);
    let rate: f64 = at_floor.map(|finding| finding.bytes_per_epoch as f64).sum();
    let later_growth = rate * (report.epochs.count.saturating_sub(last.epoch) as f64 + 1.0);
    let floor = peak.floor_bytes.max(last.charged.unwrap_or(last.live).saturating_add(later_growth as i64));
    // The peak of several traces is the sum of each one's.
    let always_notable = NOTABLE_PEAK.1 * report.runs.len().max(1) as i64;
    (peak.bytes.saturating_sub(floor) >= (floor / 10).clamp(NOTABLE_PEAK.0, always_notable)).then_some(peak)
}

/// The peak, with at most `count` of the lines that make it up.
pub fn peak_entry(report: &Report, count: usize) -> Option<Entry> {
    report.peak.as_ref().map(|peak| snapshot_entry(report, peak, "at the peak", Tone::Plain, count))
}

/// Whether the peak would list the same lines as the last moment.
pub fn peak_repeats_end(report: &Report) -> bool {
    let both = report.peak.as_ref().zip(report.end.as_ref());
    both.is_some_and(|(peak, end)| peak.floor_bytes == 0 && end.bytes >= peak.bytes - peak.bytes / 100)
}

/// The last moment, with at most `count` of its lines.
pub fn end_entry(report: &Report, count: usize) -> Option<Entry> {
    let (tag, tone) = match report.killed {
        Some(_) => ("at death", Tone::Bad),
        None if report.running => ("now", Tone::Plain),
        None => ("at the end", Tone::Plain),
    };
    report.end.as_ref().map(|end| snapshot_entry(report, end, tag, tone, count))
}

fn snapshot_entry(report: &Report, snapshot: &Snapshot, tag: &str, tone: Tone, count: usize) -> Entry {
    let mut figures = vec![format_size(snapshot.bytes), moment_of(report, snapshot)];
    if snapshot.error_bytes > snapshot.bytes / 100 {
        figures[0] += &format!(" ± {}", format_size(snapshot.error_bytes));
    }
    if snapshot.floor_bytes > 0 && !snapshot.lines.is_empty() {
        figures.push(format!("added since it held {}:", format_size(snapshot.floor_bytes)));
    }
    let (shown, rest) = split_lines(snapshot, count);
    let line_fact = |line: &HeldLine| Fact {
        code: line.blame.as_ref().and_then(|blame| sources::source_line(report, blame)).unwrap_or_default(),
        ..Fact::subject(format_size(line.bytes), line_title(report, line))
    };
    let mut facts: Vec<Fact> = shown.iter().map(line_fact).collect();
    if let Some(bytes) = rest.iter().map(|line| line.bytes).reduce(i64::saturating_add) {
        facts.push(Fact::remark(format_size(bytes), "in smaller parts (--all lists them)"));
    }
    Entry { tag: tag.to_owned(), tone, figures, facts }
}

/// The lines to show, and the rest. A short list has no room for those that are small beside the largest.
fn split_lines(snapshot: &Snapshot, count: usize) -> (&[HeldLine], &[HeldLine]) {
    let least =
        snapshot.lines.first().filter(|_| count <= LINES_SHOWN).map_or(0, |largest| largest.bytes / 50);
    snapshot.lines.split_at(snapshot.lines.iter().take(count).take_while(|line| line.bytes >= least).count())
}

/// `after 12 s, in epoch 3`.
fn moment_of(report: &Report, snapshot: &Snapshot) -> String {
    let epoch = snapshot.epoch.filter(|_| has_epochs(report)).map(|epoch| format!(", in epoch {epoch}"));
    format!("after {}{}", format_duration(snapshot.seconds), epoch.unwrap_or_default())
}

/// The end of a sentence, from its colon on. Empty if the snapshot has no lines.
fn largest_lines(report: &Report, snapshot: &Snapshot, count: usize) -> String {
    let lines = split_lines(snapshot, count).0.iter().filter(|line| !line.rest);
    let named: Vec<String> =
        lines.map(|line| format!("{} ({})", line_title(report, line), format_size(line.bytes))).collect();
    if named.is_empty() { String::new() } else { format!(": {}", named.join(", ")) }
}

pub fn line_title(report: &Report, line: &HeldLine) -> String {
    match finding::own_line(line.blame.as_ref(), line.cause) {
        Some(blame) => finding::line_with_kind(report, blame, line.memory),
        None => names::cause_in_words(line.cause).map_or_else(|| line.title.clone(), str::to_owned),
    }
}
