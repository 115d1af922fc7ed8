//! The page's findings. Together they add up to the job's growth, in any span and any process.

use std::collections::BTreeMap;

use leakscan_analysis::{Cause, Finding, Memory, Report};
use serde::Serialize;

use super::call_tree::{CallTree, NodeIndex};
use super::prose::{PageFact, Prose};
use crate::document::Fact;
use crate::names;
use crate::pages::finding;
use crate::rate_unit::RateUnit;
use crate::units::{count_with_noun, sparkline};

/// The findings after these are shown as one.
const MOST_FINDINGS: usize = 200;

#[derive(Default, Serialize)]
pub struct PageFinding<'a> {
    /// Such as `#1`. Empty for the sum of those that are left out.
    tag: String,
    /// How many of the report's findings this is.
    count: usize,
    title: String,
    /// Its rate, and then the rest of what the text report says beside that.
    figures: Vec<String>,
    badges: Vec<String>,
    facts: Vec<PageFact>,
    minor: bool,
    /// The name of its layer's colour.
    colour: String,
    bytes_per_epoch: i64,
    /// Its growth by the position of each process.
    by_process: BTreeMap<usize, i64>,
    curve: Vec<i64>,
    stacks: Vec<PageStack<'a>>,
}

#[derive(Serialize)]
struct PageStack<'a> {
    node: Option<NodeIndex>,
    bytes_per_epoch: i64,
    curve: &'a [i64],
}

pub fn page_findings<'a>(prose: Prose<'a>, tree: &mut CallTree<'a>) -> Vec<PageFinding<'a>> {
    let all = &prose.report.findings;
    let (shown, left_out) = all.split_at(all.len().min(MOST_FINDINGS));
    let shown = (0..shown.len()).map(|position| page_finding(prose, position, tree));
    shown.chain((!left_out.is_empty()).then(|| sum_of(prose, left_out))).collect()
}

fn page_finding<'a>(prose: Prose<'a>, position: usize, tree: &mut CallTree<'a>) -> PageFinding<'a> {
    let (report, found) = (prose.report, &prose.report.findings[position]);
    let mut entry = finding::finding_entry(report, position, false);
    let curve_as_text = sparkline(&found.curve, &report.timeline);
    entry.figures.retain(|figure| *figure != curve_as_text);
    add_common_caller(report, found, &mut entry.facts);

    // The lines to change come first, and end with the blamed one. The rest need no context.
    let blamed = entry.facts.iter().position(|fact| fact.frame.is_some() && fact.frame == found.blame);
    let facts = entry.facts.into_iter().enumerate().map(|(row, fact)| {
        if Some(row) <= blamed { prose.fact_with_context(fact) } else { prose.fact(fact) }
    });
    let together =
        found.bytes_per_epoch_with_members.map(|rate| RateUnit::for_report(report).format_rate(rate));
    let badges = [
        found.holder.as_ref().and_then(|holder| holder.path.as_ref()).map(|path| format!("held by {path}")),
        finding::process_fact(report, found).filter(|_| !report.ranks.is_empty()).map(|fact| fact.remark),
        together.map(|rate| format!("{rate} with its members")),
        found.owner.map(|owner| format!("member of #{}", owner + 1)),
        found.minor.then(|| "minor".to_owned()),
    ];
    let stacks = found.stacks.iter().map(|stack| PageStack {
        node: tree.intern_stack(&stack.frames),
        bytes_per_epoch: stack.bytes_per_epoch,
        curve: &stack.curve,
    });
    PageFinding {
        tag: entry.tag,
        count: 1,
        title: finding::finding_title(report, found),
        figures: entry.figures,
        badges: badges.into_iter().flatten().collect(),
        facts: facts.collect(),
        minor: found.minor,
        colour: match found.cause {
            Cause::Retained => found.memory.unwrap_or(Memory::Heap).to_string(),
            cause => cause.to_string(),
        },
        bytes_per_epoch: found.bytes_per_epoch,
        by_process: by_process(found).collect(),
        curve: found.curve.clone(),
        stacks: stacks.collect(),
    }
}

/// The text report has this as a heading over the findings that share the caller.
fn add_common_caller(report: &Report, found: &Finding, facts: &mut Vec<Fact>) {
    let Some(caller) = found.common_caller.and_then(|at| report.common_callers.get(at)) else { return };
    let rate = RateUnit::for_report(report).format_rate(caller.bytes_per_epoch);
    let remark = format!("{} findings grow under this line, together {rate}", caller.findings.len());
    let subject = names::frame_name(report, &caller.frame);
    match facts.iter_mut().find(|fact| fact.subject == subject && fact.remark.is_empty()) {
        Some(fact) => fact.remark = remark,
        None => facts.push(Fact { remark, ..Fact::subject("under", subject) }),
    }
}

fn sum_of<'a>(prose: Prose, findings: &[Finding]) -> PageFinding<'a> {
    let mut sum = PageFinding {
        count: findings.len(),
        title: count_with_noun(findings.len(), "smaller finding"),
        facts: vec![prose.fact(Fact::remark("", "--format json lists each of them."))],
        minor: true,
        colour: Cause::Unattributed.to_string(),
        ..PageFinding::default()
    };
    let add = |sum: &mut i64, more: i64| *sum = sum.saturating_add(more);
    for found in findings {
        add(&mut sum.bytes_per_epoch, found.bytes_per_epoch);
        by_process(found).for_each(|(process, rate)| add(sum.by_process.entry(process).or_default(), rate));
        sum.curve.resize(sum.curve.len().max(found.curve.len()), 0);
        sum.curve.iter_mut().zip(&found.curve).for_each(|(sum, &bytes)| add(sum, bytes));
    }
    sum
}

fn by_process(found: &Finding) -> impl Iterator<Item = (usize, i64)> {
    found.processes.iter().copied().zip(found.process_bytes_per_epoch.iter().copied())
}
