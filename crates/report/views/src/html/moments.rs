//! What the job held at one moment: at its peak, at its end, and of what it never freed.

use leakscan_analysis::{HeldLine, Snapshot, Survivor};
use serde::Serialize;

use super::call_tree::{CallTree, NodeIndex};
use super::prose::{PageFact, Prose};
use crate::document::Entry;
use crate::pages::snapshots;
use crate::units::{count_with_noun, format_size};

/// The survivors after these are shown as one.
const MOST_SURVIVORS: usize = 1000;

#[derive(Serialize)]
pub struct Moment {
    /// `peak`, `end` or `survivors`.
    key: &'static str,
    /// Such as `at the peak`.
    name: String,
    bytes: i64,
    /// None for the survivors, since each process ends at its own time.
    seconds: Option<f64>,
    figures: Vec<String>,
    lines: Vec<PageFact>,
    stacks: Vec<HeldStack>,
    /// How the stacks add up to `bytes`.
    sum: String,
}

#[derive(Serialize)]
struct HeldStack {
    node: Option<NodeIndex>,
    /// Stands in for a stack without frames.
    title: Option<String>,
    bytes: i64,
}

pub fn moments<'a>(prose: Prose<'a>, tree: &mut CallTree<'a>) -> Vec<Moment> {
    let report = prose.report;
    let snapshots = [
        ("peak", report.peak.as_ref().zip(snapshots::peak_entry(report, usize::MAX))),
        ("end", report.end.as_ref().zip(snapshots::end_entry(report, usize::MAX))),
    ];
    let mut moments = Vec::new();
    for (key, (snapshot, entry)) in snapshots.into_iter().filter_map(|(key, shown)| Some((key, shown?))) {
        moments.push(of_snapshot(prose, key, snapshot, entry, tree));
    }
    let survivors = report.survivors.as_ref().filter(|all| !all.is_empty());
    moments.extend(survivors.map(|all| of_survivors(all, tree)));
    moments
}

fn of_snapshot<'a>(
    prose: Prose,
    key: &'static str,
    snapshot: &'a Snapshot,
    entry: Entry,
    tree: &mut CallTree<'a>,
) -> Moment {
    let stack = |line: &'a HeldLine| HeldStack {
        node: tree.intern_stack(&line.frames),
        title: line.frames.is_empty().then(|| snapshots::line_title(prose.report, line)),
        bytes: line.bytes,
    };
    let stacks: Vec<HeldStack> = snapshot.lines.iter().map(stack).collect();
    Moment {
        key,
        name: entry.tag,
        bytes: snapshot.bytes,
        seconds: Some(snapshot.seconds),
        // One that ends in a colon introduces the lines, as `sum` does here.
        figures: entry.figures.into_iter().filter(|figure| !figure.ends_with(':')).collect(),
        lines: prose.facts(entry.facts),
        sum: sum_sentences(snapshot, total(&stacks)),
        stacks,
    }
}

fn sum_sentences(snapshot: &Snapshot, drawn: i64) -> String {
    let mut sentences =
        format!("Each line is drawn under its largest stack. They add up to {}", format_size(drawn));
    if snapshot.floor_bytes > 0 {
        sentences +=
            &format!(", on top of the {} that the job held before", format_size(snapshot.floor_bytes));
    }
    let excess = drawn.saturating_add(snapshot.floor_bytes).saturating_sub(snapshot.bytes);
    if excess > snapshot.bytes / 200 {
        let cause = if snapshot.floor_bytes > 0 { "other lines freed memory meanwhile, or " } else { "" };
        sentences += &format!(
            ". That is {} more than the job's {}, because {cause}some of it was not resident",
            format_size(excess),
            format_size(snapshot.bytes)
        );
    }
    sentences + "."
}

fn of_survivors<'a>(all: &'a [Survivor], tree: &mut CallTree<'a>) -> Moment {
    let (largest, rest) = all.split_at(all.len().min(MOST_SURVIVORS));
    let stack = |survivor: &'a Survivor| HeldStack {
        node: tree.intern_stack(&survivor.frames),
        title: survivor.frames.is_empty().then(|| "no stack".to_owned()),
        bytes: survivor.bytes,
    };
    let mut stacks: Vec<HeldStack> = largest.iter().map(stack).collect();
    stacks.extend(rest.iter().map(|survivor| survivor.bytes).reduce(i64::saturating_add).map(|bytes| {
        HeldStack { node: None, title: Some(count_with_noun(rest.len(), "smaller stack")), bytes }
    }));
    Moment {
        key: "survivors",
        name: "not freed".to_owned(),
        bytes: total(&stacks),
        seconds: None,
        figures: Vec::new(),
        lines: Vec::new(),
        stacks,
        sum: "What each process had not freed when it was last seen, whether or not that grows.".to_owned(),
    }
}

fn total(stacks: &[HeldStack]) -> i64 {
    stacks.iter().map(|stack| stack.bytes).fold(0, i64::saturating_add)
}
