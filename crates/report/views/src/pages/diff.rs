//! What `diff` says: what was fixed, what is new and what changed.

use leakscan_analysis::{Report, Verdict};
use leakscan_gate::{
    ChangeStatus, CommonUnit, Comparison, FindingChange, FindingRate, JobChange, SizeChange,
};

use super::{finding, job, snapshots};
use crate::document::{Block, Document, Entry, Fact, Table, Tone};
use crate::rate_unit::RateUnit;
use crate::units::{count_with_noun, format_change, format_range};

const IN_FULL: usize = 10;
/// The table of other findings has room for more of them when they changed.
const CHANGED_IN_BRIEF: usize = 40;
const UNCHANGED_IN_BRIEF: usize = 12;

/// What `leakscan diff` prints.
pub fn diff_page(comparison: &Comparison) -> Document {
    let has_changed = |change: &&FindingChange| change.status != ChangeStatus::Unchanged;
    let (mut notable, mut rest): (Vec<_>, Vec<_>) =
        comparison.changes.iter().partition(|change| has_changed(change) && !comparison.is_minor(change));
    let largest = notable.iter().map(|change| change.bytes_per_epoch().saturating_abs()).max().unwrap_or(0);
    let is_negligible = |change: &&FindingChange| {
        comparison.is_minor(change)
            && (!has_changed(change) || finding::is_dwarfed(change.bytes_per_epoch(), largest))
    };
    let minor: Vec<&FindingChange> = rest.extract_if(.., |change| is_negligible(change)).collect();
    rest.splice(..0, notable.drain(notable.len().min(IN_FULL)..));

    let mut document = vec![verdict_block(comparison)];
    document.extend(notable.iter().map(|change| Block::Entry(change_entry(comparison, change))));
    if is_larger(comparison.peak) {
        document.extend(snapshots::peak_entry(comparison.after, snapshots::LINES_SHOWN).map(Block::Entry));
    }
    if is_larger(comparison.level) {
        document.extend(snapshots::end_entry(comparison.after, snapshots::LINES_SHOWN).map(Block::Entry));
    }
    let rate_unit = RateUnit::for_comparison(comparison);
    let count = rest.iter().copied().filter(has_changed).count().clamp(UNCHANGED_IN_BRIEF, CHANGED_IN_BRIEF);
    let rows = rest.iter().take(count).map(|change| {
        let (report, found) = comparison.finding_of(change);
        let [before, after] = [change.before, change.after]
            .map(|side| side.map(|side| rate_unit.format_rate(side.bytes_per_epoch)).unwrap_or_default());
        vec![change_tag(change).0.to_owned(), before, after, finding::finding_title(report, found)]
    });
    if !rest.is_empty() {
        let more = if rest.len() > count { " (--format json lists all)" } else { "" };
        document.push(Block::Heading(count_with_noun(rest.len(), "other finding") + more));
        document.push(Block::Table(Table::with_prose(&["", "before", "after", "where"], rows)));
    }
    if let Some(sum) = minor.iter().map(|change| change.bytes_per_epoch()).reduce(i64::saturating_add) {
        let (count, sum) = (count_with_noun(minor.len(), "minor finding"), rate_unit.format_rate(sum));
        document.push(Block::Sentences(vec![format!(
            "{count} changed by {sum} in all (--format json lists each)."
        )]));
    }
    document
}

fn verdict_block(comparison: &Comparison) -> Block {
    let Comparison { before, after, .. } = comparison;
    let (word, tone) = headline(comparison);
    let rate_unit = RateUnit::for_comparison(comparison);
    let total = |report: &Report, bytes| {
        if leakscan_gate::has_trend(report) { rate_unit.format_rate(bytes) } else { "?".to_owned() }
    };
    let totals = [total(before, comparison.growth_before()), total(after, after.growth.bytes_per_epoch)];

    let of_run = |name: &str, sentences: Vec<String>| -> Vec<String> {
        sentences.iter().map(|sentence| format!("{name}: {sentence}")).collect()
    };
    let mut sentences =
        [of_run("after", job::death_sentences(after)), of_run("before", job::death_sentences(before))]
            .concat();
    sentences.extend(size_sentence(comparison));
    sentences
        .extend([of_run("before", run_sentences(before)), of_run("after", run_sentences(after))].concat());
    let are_conclusive = [before, after].iter().all(|report| report.verdict != Verdict::Inconclusive);
    if comparison.job_change() == JobChange::Unknown && are_conclusive {
        let advice = if leakscan_gate::was_killed_rising(after) {
            "the later run was killed before it could show that its memory stays level"
        } else {
            "the later run was too short or too noisy to show that the growth is gone; run it for longer"
        };
        sentences.push(advice.to_owned());
    }
    match comparison.unit {
        CommonUnit::Second => {
            sentences.push("compared per unit of time, since they share no epochs or unit of work".to_owned())
        }
        CommonUnit::Epoch if before.epochs.source != after.epochs.source => sentences
            .push("their epochs come from different sources, and may not be the same work".to_owned()),
        CommonUnit::Epoch | CommonUnit::Work => {}
    }
    Block::Verdict { word: word.to_owned(), tone, figures: vec![totals.join(" → ")], sentences }
}

fn headline(comparison: &Comparison) -> (&'static str, Tone) {
    let is_worse = |change: &FindingChange| change_tag(change).1 == Tone::Bad && !comparison.is_minor(change);
    let larger = is_larger(comparison.peak) || is_larger(comparison.level);
    match comparison.job_change() {
        JobChange::Unknown => ("CANNOT TELL", Tone::Unsure),
        JobChange::StillStable if larger => ("STABLE BUT LARGER", Tone::Bad),
        JobChange::StillStable => ("STILL STABLE", Tone::Good),
        JobChange::Fixed if larger => ("FIXED BUT LARGER", Tone::Unsure),
        JobChange::Fixed => ("FIXED", Tone::Good),
        JobChange::NowGrowing => ("NOW GROWING", Tone::Bad),
        JobChange::StillGrowing if larger || comparison.changes.iter().any(is_worse) => {
            ("STILL GROWING", Tone::Bad)
        }
        JobChange::StillGrowing => ("STILL GROWING", Tone::Unsure),
    }
}

fn is_larger(change: Option<SizeChange>) -> bool {
    change.is_some_and(|change| change.is_larger())
}

/// `peak 63 → 813 MiB (+750 MiB), usual size 63 → 64 MiB (+1 MiB)`.
fn size_sentence(comparison: &Comparison) -> Option<String> {
    let parts = [("peak", comparison.peak), ("usual size", comparison.level)].into_iter().filter_map(
        |(name, change)| {
            let SizeChange { before, after, .. } = change?;
            Some(format!(
                "{name} {} ({})",
                format_range(before, after),
                format_change(after.saturating_sub(before))
            ))
        },
    );
    parts.reduce(|peak, level| format!("{peak}, {level}"))
}

fn run_sentences(report: &Report) -> Vec<String> {
    let facts = [report.verdict.to_string(), job::job_command(report), job::run_summary(report)];
    let facts = facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", ");
    let sentences = [facts].into_iter().chain(report.reason.clone()).chain(job::job_warnings(report));
    sentences.chain(job::suppression_remarks(report)).collect()
}

fn change_entry(comparison: &Comparison, change: &FindingChange) -> Entry {
    let rate_unit = RateUnit::for_comparison(comparison);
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
    let earlier = change.before.map(|side| &comparison.before.findings[side.position]);
    let earlier_title = earlier.map(|earlier| finding::finding_title(comparison.before, earlier));
    let moved_from = earlier_title.filter(|title| *title != finding::finding_title(report, found));
    facts.extend(moved_from.map(|title| Fact::subject("was at", title)));
    let (tag, tone) = change_tag(change);
    let rates = format!("{} → {}", rate(change.before), rate(change.after));
    let figures = [rates].into_iter().chain(finding::peak_remark(found)).collect();
    Entry { tag: tag.to_owned(), tone, figures, facts }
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
