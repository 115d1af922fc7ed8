//! The evidence below a report's first screen.

use std::cmp::Reverse;

use leakscan_analysis::{Finding, Process, Report, Role, Row, Shape, Survivor};

use super::{Detail, finding, job};
use crate::document::{Block, Document, Entry, Table, Tone};
use crate::names;
use crate::rate_unit::{RateUnit, has_epochs};
use crate::units::{
    count_with_noun, evenly_spaced, format_change, format_count, format_duration, format_size, sparkline,
};

const TIMELINE_ROWS: usize = 16;
const LISTED: usize = 8;
const SURVIVOR_FRAMES: usize = 6;
const LONGEST_LABEL: usize = 40;

type Column = (&'static str, fn(&Row) -> Option<i64>);
/// Each is shown unless it is always zero or always equals the live bytes.
const OPTIONAL_COLUMNS: [Column; 8] = [
    ("total", |row| row.charged),
    ("peak before", |row| row.peak),
    ("RSS", |row| row.rss),
    ("before attach", |row| Some(row.earlier)),
    ("heap", |row| Some(row.heap)),
    ("Python", |row| Some(row.python)),
    ("mappings", |row| Some(row.mapping)),
    ("pinned", |row| Some(row.pinned)),
];

/// Live bytes where each epoch begins.
pub fn timeline_section(report: &Report, detail: Detail) -> Document {
    let count = if detail.all { usize::MAX } else { TIMELINE_ROWS };
    let rows: Vec<&Row> =
        evenly_spaced(report.timeline.len(), count).map(|row| &report.timeline[row]).collect();
    let adds_information = |(_, value): &&Column| {
        rows.iter().any(|row| value(row).unwrap_or(0) != 0)
            && rows.iter().any(|row| value(row) != Some(row.live))
    };
    let columns: Vec<&Column> = OPTIONAL_COLUMNS.iter().filter(adds_information).collect();
    let epoch = has_epochs(report).then_some("epoch");
    let work = report.work.as_ref().map(|work| names::truncate_text(&work.unit, LONGEST_LABEL));
    let names = epoch
        .into_iter()
        .chain(work.as_deref())
        .chain(["time", "allocated", "change"])
        .chain(columns.iter().map(|(name, _)| *name));
    let cells = rows.iter().enumerate().map(|(position, row)| {
        let change = rows[..position].last().map(|previous| format_change(row.live - previous.live));
        let mut cells: Vec<String> = epoch.iter().map(|_| row.epoch.to_string()).collect();
        cells.extend(work.as_ref().map(|_| row.work.map(format_count).unwrap_or_default()));
        cells.extend([format_duration(row.seconds), format_size(row.live), change.unwrap_or_default()]);
        cells.extend(columns.iter().map(|(_, value)| value(row).map(format_size).unwrap_or_default()));
        let is_warmup = report.judged.as_ref().is_some_and(|judged| row.epoch < judged.first_epoch);
        let label = names::truncate_text(row.label.as_deref().unwrap_or_default(), LONGEST_LABEL);
        cells.push(if is_warmup { format!("(warm-up) {label}") } else { label });
        cells
    });
    let heading = if has_epochs(report) { "Memory where each epoch begins" } else { "Memory over the run" };
    let heading = heading.to_owned() + &shown_of_total(rows.len(), report.timeline.len());
    let mut document =
        table_section(heading, Table::with_prose(&names.chain([""]).collect::<Vec<_>>(), cells));
    document.push(Block::Sentences(job::timeline_remarks(report)));
    document
}

/// Caches, one-offs, untouched address space and registered memory.
pub fn not_growth_sections(report: &Report, detail: Detail) -> Document {
    let count = if detail.all { usize::MAX } else { LISTED };
    let settled = report.settled.iter().take(count).map(|found| {
        let how = if found.shape == Shape::Step { "one step" } else { "levelled off" };
        let when = found.settled_at_epoch.filter(|_| has_epochs(report));
        let when = when.map(|epoch| format!(" by epoch {epoch}")).unwrap_or_default();
        vec![
            format_size(found.rise_bytes),
            sparkline(&found.curve, &report.timeline),
            format!("{how}{when}"),
            finding::finding_title(report, found),
        ]
    });
    let heading =
        format!("Large, but no longer growing{}", shown_of_total(settled.len(), report.settled.len()));
    let mut document = table_section(heading, Table::with_prose(&["size", "", "", "where"], settled));
    let held = report.settled.iter().take(count).filter_map(|found| {
        let holder = found.holder.as_ref()?;
        let advice = found.advice.first().map_or("", String::as_str);
        let title = finding::finding_title(report, found);
        let added = holder.added_at.as_ref().filter(|&line| Some(line) != found.blame.as_ref());
        let added = added.map(|line| format!(", and added at {}", names::frame_name(report, line)));
        let (path, summary) = (holder.path.as_ref()?, &holder.summary);
        Some(format!("{title} is held by {path} ({summary}){}. {advice}", added.unwrap_or_default()))
    });
    document.push(Block::Sentences(held.collect()));
    let untouched = "Address space that grows but is not touched, and so is not memory";
    document.extend(rates_section(report, untouched, &report.reserved, count));
    document.extend(registered_section(report, count));
    document
}

/// The first `count` lines whose registrations with CUDA pile up.
pub fn registered_section(report: &Report, count: usize) -> Document {
    rates_section(report, "Registered with CUDA and never unregistered", &report.registered, count)
}

fn rates_section(report: &Report, heading: &str, findings: &[Finding], count: usize) -> Document {
    let rate_unit = RateUnit::for_report(report);
    let rows = findings.iter().take(count).map(|found| {
        vec![rate_unit.format_rate(found.bytes_per_epoch), finding::finding_title(report, found)]
    });
    let heading = format!("{heading}{}", shown_of_total(rows.len(), findings.len()));
    table_section(heading, Table::with_prose(&["growth", "where"], rows))
}

/// The figures of each rank or, without ranks, of the processes that grow most.
pub fn ranks_or_processes_section(report: &Report) -> Document {
    let rate_unit = RateUnit::for_report(report);
    let figures = |name: String, bytes_per_epoch: i64, curve: &[i64], remark: String| {
        let peak = format_size(curve.iter().copied().max().unwrap_or(0));
        let shape = if bytes_per_epoch > 0 { sparkline(curve, &report.timeline) } else { String::new() };
        vec![name, rate_unit.format_rate(bytes_per_epoch), peak, shape, remark]
    };
    if !report.ranks.is_empty() {
        let rows = report.ranks.iter().map(|rank| {
            let host = report.runs.get(rank.run).map_or("", |run| &run.host);
            let remark =
                format!("{host}{}", if rank.stands_out { ", grows faster than the others" } else { "" });
            let name = rank.rank.map_or_else(|| format!("trace {}", rank.run + 1), |rank| rank.to_string());
            figures(name, rank.bytes_per_epoch, &rank.curve, remark)
        });
        return table_section(
            "Ranks".to_owned(),
            Table::with_prose(&["rank", "growth", "peak", "", "host"], rows),
        );
    }
    let mut lasting: Vec<&Process> =
        report.processes.iter().filter(|process| !process.curve.is_empty()).collect();
    if lasting.len() < 2 {
        return Vec::new();
    }
    lasting.sort_by_key(|process| Reverse(process.bytes_per_epoch));
    let rows = lasting.iter().take(LISTED).map(|process| {
        let remark = names::command_line(&process.command) + process.untraced.map_or("", |_| " (not traced)");
        figures(process.pid.to_string(), process.bytes_per_epoch, &process.curve, remark)
    });
    let heading = format!("Long-lived processes{}", shown_of_total(rows.len(), lasting.len()));
    table_section(heading, Table::with_prose(&["pid", "growth", "peak", "", "command"], rows))
}

/// What was never freed, by call stack.
pub fn survivors_section(report: &Report, detail: Detail) -> Document {
    let Some(survivors) = report.survivors.as_ref().filter(|all| !all.is_empty()) else { return Vec::new() };
    let shown = if detail.all { survivors } else { &survivors[..survivors.len().min(LISTED)] };
    let total = format_size(survivors.iter().map(|survivor| survivor.bytes).sum());
    let heading = format!(
        "Still allocated {}: {total}{}",
        if report.running { "now" } else { "at the end" },
        shown_of_total(shown.len(), survivors.len())
    );
    let entries = shown.iter().map(|shown| Block::Entry(survivor_entry(report, shown, detail)));
    [Block::Heading(heading)].into_iter().chain(entries).collect()
}

pub fn survivor_entry(report: &Report, survivor: &Survivor, detail: Detail) -> Entry {
    let own = survivor.blame.as_ref().filter(|blame| blame.role == Role::Own);
    let (mut facts, unknown_holder) = finding::holder_facts(report, survivor.holder.as_ref());
    facts.extend(own.iter().map(|blame| finding::quoted_frame(report, "your line", blame)));
    let mut frames =
        survivor.frames.iter().filter(|frame| detail.stacks || frame.role != Role::Runtime).peekable();
    let label =
        if frames.next_if(|&innermost| Some(innermost) == own).is_some() { "called from" } else { "stack" };
    let count = if detail.stacks { usize::MAX } else { SURVIVOR_FRAMES };
    facts.extend(finding::label_first(
        label,
        frames.take(count).map(|frame| finding::frame_fact(report, frame)),
    ));
    facts.extend(unknown_holder);
    let error = if survivor.error_bytes > 0 {
        format!(" ± {}", format_size(survivor.error_bytes))
    } else {
        String::new()
    };
    let rest = if survivor.rest { ", from several smaller stacks" } else { "" };
    Entry {
        tag: survivor.memory.to_string(),
        tone: Tone::Plain,
        figures: vec![format_size(survivor.bytes) + &error, count_with_noun(survivor.blocks, "block") + rest],
        facts,
    }
}

/// Says so when a list is not shown whole.
fn shown_of_total(shown: usize, all: usize) -> String {
    if shown < all { format!(" ({shown} of {all} shown)") } else { String::new() }
}

/// Nothing for a table without rows.
fn table_section(heading: String, table: Table) -> Document {
    if table.rows.is_empty() { Vec::new() } else { vec![Block::Heading(heading), Block::Table(table)] }
}
