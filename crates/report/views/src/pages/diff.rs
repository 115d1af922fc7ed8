//! What `diff` says: what was fixed, what is new and what changed.

use leakscan_analysis::{Report, Verdict};

use super::{finding, job};
use crate::document::{Block, Document, Entry, Fact, Table, Tone};
use crate::units::{Pace, counted};
use leakscan_gate::compare::{self, Change, Comparison, Side, Status};

const IN_FULL: usize = 10;
const IN_BRIEF: usize = 12;

pub fn page(comparison: &Comparison) -> Document {
    let is_notable = |change: &&Change| change.status != Status::Unchanged && !is_minor(comparison, change);
    let (mut notable, mut rest): (Vec<_>, Vec<_>) = comparison.changes.iter().partition(is_notable);
    rest.splice(..0, notable.drain(notable.len().min(IN_FULL)..));

    let mut document = vec![verdict(comparison)];
    document.extend(notable.iter().map(|change| Block::Entry(entry(comparison, change))));
    let pace = Pace::of(comparison.after);
    let rows = rest.iter().take(IN_BRIEF).map(|change| {
        let (report, found) = comparison.finding(change);
        let rate = |side: Option<Side>| side.map(|side| pace.rate(side.bytes_per_epoch)).unwrap_or_default();
        vec![tag(change).0.to_owned(), rate(change.before), rate(change.after), finding::title(report, found)]
    });
    if !rest.is_empty() {
        let more = if rest.len() > IN_BRIEF { " (--format json lists all)" } else { "" };
        document.push(Block::Heading(counted(rest.len(), "other finding") + more));
        document.push(Block::Table(Table::with_prose(&["", "before", "after", "where"], rows)));
    }
    document
}

fn verdict(comparison: &Comparison) -> Block {
    let Comparison { before, after, .. } = comparison;
    let has = |tag_wanted| {
        comparison.changes.iter().any(|change| tag(change).0 == tag_wanted && !is_minor(comparison, change))
    };
    let (word, tone) = match (before.verdict, after.verdict) {
        (Verdict::Inconclusive, _) | (_, Verdict::Inconclusive) => ("CANNOT TELL", Tone::Unsure),
        (Verdict::Stable, Verdict::Stable) => ("STILL STABLE", Tone::Good),
        (Verdict::Growing, Verdict::Stable) => ("FIXED", Tone::Good),
        (Verdict::Stable, Verdict::Growing) => ("NOW GROWING", Tone::Bad),
        (Verdict::Growing, Verdict::Growing) if has("new") || has("worse") => ("STILL GROWING", Tone::Bad),
        (Verdict::Growing, Verdict::Growing) => ("STILL GROWING", Tone::Unsure),
    };
    let pace = Pace::of(after);
    let total =
        |report: &Report, bytes| if compare::has_trend(report) { pace.rate(bytes) } else { "?".to_owned() };
    let totals = [total(before, comparison.growth_before()), total(after, after.growth.bytes_per_epoch)];
    let mut sentences = [side("before", before), side("after", after)].concat();
    if compare::is_by_time(before, after) {
        sentences.push("compared per unit of time, since not both have epochs".to_owned());
    } else if before.epochs.source != after.epochs.source {
        sentences.push("their epochs come from different sources, and may not be the same work".to_owned());
    }
    Block::Verdict { word: word.to_owned(), tone, figures: vec![totals.join(" → ")], sentences }
}

fn side(name: &str, report: &Report) -> Vec<String> {
    let facts = [report.verdict.to_string(), job::command(report), job::extent(report)];
    let facts = facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", ");
    let sentences = [facts].into_iter().chain(report.reason.clone()).chain(job::warnings(report));
    sentences.chain(job::suppressed(report)).map(|sentence| format!("{name}: {sentence}")).collect()
}

fn entry(comparison: &Comparison, change: &Change) -> Entry {
    let pace = Pace::of(comparison.after);
    let (report, found) = comparison.finding(change);
    let absent = if change.status == Status::Unknown { "?" } else { "none" };
    let rate = |side: Option<Side>| {
        side.map_or(absent.to_owned(), |side| pace.estimate(side.bytes_per_epoch, side.error_bytes))
    };
    let mut facts = if change.after.is_some() {
        finding::facts(report, found)
    } else {
        finding::whereabouts(report, found)
    };
    let earlier = change
        .before
        .map(|side| finding::title(comparison.before, &comparison.before.findings[side.position]));
    facts.extend(
        earlier
            .filter(|title| *title != finding::title(report, found))
            .map(|title| Fact::subject("was at", title)),
    );
    let (tag, tone) = tag(change);
    Entry {
        tag: tag.to_owned(),
        tone,
        figures: vec![format!("{} → {}", rate(change.before), rate(change.after))],
        facts,
    }
}

fn tag(change: &Change) -> (&'static str, Tone) {
    match change.status {
        Status::New => ("new", Tone::Bad),
        Status::Changed if change.bytes_per_epoch() > 0 => ("worse", Tone::Bad),
        Status::Changed => ("better", Tone::Good),
        Status::Fixed => ("fixed", Tone::Good),
        Status::Unknown => ("unknown", Tone::Unsure),
        Status::Unchanged => ("unchanged", Tone::Plain),
    }
}

fn is_minor(comparison: &Comparison, change: &Change) -> bool {
    let is_minor =
        |report: &Report, side: Option<Side>| side.is_none_or(|side| report.findings[side.position].minor);
    is_minor(comparison.before, change.before) && is_minor(comparison.after, change.after)
}
