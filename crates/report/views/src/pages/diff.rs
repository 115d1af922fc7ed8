//! What `diff` says: what was fixed, what is new and what changed.

use leakscan_analysis::{Report, Verdict};

use super::{finding, job};
use crate::document::{Block, Document, Entry, Fact, Table, Tone};
use crate::units::{RateUnit, count_with_noun};
use leakscan_gate::{ChangeStatus, Comparison, FindingChange, FindingRate};

const IN_FULL: usize = 10;
const IN_BRIEF: usize = 12;

/// What `leakscan diff` prints.
pub fn diff_page(comparison: &Comparison) -> Document {
    let is_notable =
        |change: &&FindingChange| change.status != ChangeStatus::Unchanged && !is_minor(comparison, change);
    let (mut notable, mut rest): (Vec<_>, Vec<_>) = comparison.changes.iter().partition(is_notable);
    rest.splice(..0, notable.drain(notable.len().min(IN_FULL)..));

    let mut document = vec![verdict_block(comparison)];
    document.extend(notable.iter().map(|change| Block::Entry(change_entry(comparison, change))));
    let rate_unit = RateUnit::for_report(comparison.after);
    let rows = rest.iter().take(IN_BRIEF).map(|change| {
        let (report, found) = comparison.finding_of(change);
        let rate = |side: Option<FindingRate>| {
            side.map(|side| rate_unit.format_rate(side.bytes_per_epoch)).unwrap_or_default()
        };
        vec![
            change_tag(change).0.to_owned(),
            rate(change.before),
            rate(change.after),
            finding::finding_title(report, found),
        ]
    });
    if !rest.is_empty() {
        let more = if rest.len() > IN_BRIEF { " (--format json lists all)" } else { "" };
        document.push(Block::Heading(count_with_noun(rest.len(), "other finding") + more));
        document.push(Block::Table(Table::with_prose(&["", "before", "after", "where"], rows)));
    }
    document
}

fn verdict_block(comparison: &Comparison) -> Block {
    let Comparison { before, after, .. } = comparison;
    let has = |tag_wanted| {
        comparison
            .changes
            .iter()
            .any(|change| change_tag(change).0 == tag_wanted && !is_minor(comparison, change))
    };
    let (word, tone) = match (before.verdict, after.verdict) {
        (Verdict::Inconclusive, _) | (_, Verdict::Inconclusive) => ("CANNOT TELL", Tone::Unsure),
        (Verdict::Stable, Verdict::Stable) => ("STILL STABLE", Tone::Good),
        (Verdict::Growing, Verdict::Stable) => ("FIXED", Tone::Good),
        (Verdict::Stable, Verdict::Growing) => ("NOW GROWING", Tone::Bad),
        (Verdict::Growing, Verdict::Growing) if has("new") || has("worse") => ("STILL GROWING", Tone::Bad),
        (Verdict::Growing, Verdict::Growing) => ("STILL GROWING", Tone::Unsure),
    };
    let rate_unit = RateUnit::for_report(after);
    let total = |report: &Report, bytes| {
        if leakscan_gate::has_trend(report) { rate_unit.format_rate(bytes) } else { "?".to_owned() }
    };
    let totals = [total(before, comparison.growth_before()), total(after, after.growth.bytes_per_epoch)];
    let mut sentences = [run_sentences("before", before), run_sentences("after", after)].concat();
    if leakscan_gate::is_by_time(before, after) {
        sentences.push("compared per unit of time, since not both have epochs".to_owned());
    } else if before.epochs.source != after.epochs.source {
        sentences.push("their epochs come from different sources, and may not be the same work".to_owned());
    }
    Block::Verdict { word: word.to_owned(), tone, figures: vec![totals.join(" → ")], sentences }
}

fn run_sentences(name: &str, report: &Report) -> Vec<String> {
    let facts = [report.verdict.to_string(), job::job_command(report), job::run_summary(report)];
    let facts = facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", ");
    let sentences = [facts].into_iter().chain(report.reason.clone()).chain(job::job_warnings(report));
    sentences.chain(job::suppression_remarks(report)).map(|sentence| format!("{name}: {sentence}")).collect()
}

fn change_entry(comparison: &Comparison, change: &FindingChange) -> Entry {
    let rate_unit = RateUnit::for_report(comparison.after);
    let (report, found) = comparison.finding_of(change);
    let absent = if change.status == ChangeStatus::Unknown { "?" } else { "none" };
    let rate = |side: Option<FindingRate>| {
        side.map_or(absent.to_owned(), |side| {
            rate_unit.format_estimate(side.bytes_per_epoch, side.error_bytes)
        })
    };
    let mut facts = if change.after.is_some() {
        finding::finding_facts(report, found)
    } else {
        finding::location_facts(report, found)
    };
    let earlier = change
        .before
        .map(|side| finding::finding_title(comparison.before, &comparison.before.findings[side.position]));
    facts.extend(
        earlier
            .filter(|title| *title != finding::finding_title(report, found))
            .map(|title| Fact::subject("was at", title)),
    );
    let (tag, tone) = change_tag(change);
    Entry {
        tag: tag.to_owned(),
        tone,
        figures: vec![format!("{} → {}", rate(change.before), rate(change.after))],
        facts,
    }
}

fn change_tag(change: &FindingChange) -> (&'static str, Tone) {
    match change.status {
        ChangeStatus::New => ("new", Tone::Bad),
        ChangeStatus::Changed if change.bytes_per_epoch() > 0 => ("worse", Tone::Bad),
        ChangeStatus::Changed => ("better", Tone::Good),
        ChangeStatus::Fixed => ("fixed", Tone::Good),
        ChangeStatus::Unknown => ("unknown", Tone::Unsure),
        ChangeStatus::Unchanged => ("unchanged", Tone::Plain),
    }
}

fn is_minor(comparison: &Comparison, change: &FindingChange) -> bool {
    let is_minor = |report: &Report, side: Option<FindingRate>| {
        side.is_none_or(|side| report.findings[side.position].minor)
    };
    is_minor(comparison.before, change.before) && is_minor(comparison.after, change.after)
}
