//! The report: the verdict and the largest findings first, then the evidence.

use std::path::Path;

use leakscan_analysis::{Finding, Report, Verdict};

use super::{finding, job, listings, snapshots};
use crate::document::{Block, Document, Table};
use crate::names;
use crate::rate_unit::{RateUnit, format_in_both_units};
use crate::units::count_with_noun;

/// Findings past these get one line each.
const IN_FULL: usize = 5;
const IN_BRIEF: usize = 8;

/// How much to show.
#[derive(Clone, Copy)]
pub struct Detail {
    /// Every finding and surviving stack.
    pub all: bool,
    /// Whole call stacks.
    pub stacks: bool,
    /// Lines of source code.
    pub source: bool,
}

/// What `leakscan report` prints.
pub fn report_page(report: &Report, detail: Detail) -> Document {
    let mut document =
        vec![job::verdict_block(report, snapshots::death_sentence(report).into_iter().collect())];
    let lines = if detail.all { usize::MAX } else { snapshots::LINES_SHOWN };
    let mut end = snapshots::end_entry(report, lines).map(Block::Entry);
    document.extend(end.take_if(|_| report.killed.is_some()));
    let in_full = match report.verdict {
        _ if detail.all => report.findings.len(),
        Verdict::Stable => 0,
        _ => {
            let mut heads =
                report.findings.iter().enumerate().filter(|(_, found)| found.owner.is_none()).enumerate();
            let first_brief = heads.find(|(rank, (_, found))| *rank >= IN_FULL || found.minor);
            first_brief.map_or(report.findings.len(), |(_, (position, _))| position)
        }
    };
    document.extend(grouped_findings(report, in_full, detail));
    document.extend(brief_findings(report, in_full));
    document.push(Block::Sentences(job::closing_remarks(report)));
    let mut evidence =
        [listings::timeline_section(report, detail), listings::not_growth_sections(report, detail)];
    if in_full == 0 {
        // With no growth to show, a large cache is the likeliest answer to why the job is so big.
        evidence.reverse();
    }
    document.extend(evidence.into_iter().flatten());
    document.extend(snapshots::peak_entry(report, lines).map(Block::Entry));
    document.extend(end);
    document.extend(listings::ranks_or_processes_section(report));
    document.extend(listings::survivors_section(report, detail));
    for block in document.iter_mut().filter(|_| !detail.source) {
        if let Block::Entry(entry) = block {
            entry.facts.iter_mut().for_each(|fact| fact.code.clear());
        }
    }
    document
}

/// The few lines that end `leakscan run`.
pub fn summary_page(report: &Report, trace: &Path) -> Document {
    let mut lead = job::death_sentences(report);
    if let Some(first) = report.findings.first().filter(|_| report.verdict == Verdict::Growing) {
        let rate = format_in_both_units(report, first.rate_with_members(), 0);
        lead.push(format!("largest: {}, {rate}", finding::finding_title(report, first)));
    }
    let mut verdict = job::verdict_block(report, lead);
    if let Block::Verdict { word, sentences, .. } = &mut verdict {
        word.insert_str(0, "leakscan: ");
        sentences.push(format!("details: leakscan report {}", trace.display()));
    }
    vec![verdict]
}

/// The first `count` findings. Those that share a caller are listed together, at the place of their largest.
fn grouped_findings(report: &Report, count: usize, detail: Detail) -> Document {
    let entry = |position| Block::Entry(finding::finding_entry(report, position, detail.stacks));
    let mut document = Vec::new();
    for (position, found) in report.findings.iter().enumerate().take(count) {
        let caller = found.common_caller.and_then(|caller| report.common_callers.get(caller));
        let members = caller.iter().flat_map(|caller| &caller.findings).copied();
        let members = members.take_while(|&member| member < count);
        match caller.filter(|_| members.clone().nth(1).is_some()) {
            Some(caller) if caller.findings[0] == position => {
                let numbers: Vec<_> = caller.findings.iter().map(|member| (member + 1).to_string()).collect();
                document.push(Block::Heading(format!(
                    "Findings {} grow under {}, together {}",
                    names::truncate_text(&numbers.join(", "), 30),
                    names::frame_name(report, &caller.frame),
                    RateUnit::for_report(report).format_rate(caller.bytes_per_epoch),
                )));
                document.extend(members.map(entry));
            }
            Some(_) => {}
            // Its owner's entry lists it.
            None if found.owner.is_some() && !detail.all => {}
            None => document.push(entry(position)),
        }
    }
    document
}

fn brief_findings(report: &Report, first: usize) -> Document {
    let rest = &report.findings[first..];
    if rest.is_empty() {
        return Vec::new();
    }
    let rate_unit = RateUnit::for_report(report);
    let row = |(number, found): (usize, &Finding)| {
        let rate = rate_unit.format_estimate(found.bytes_per_epoch, found.error_bytes);
        vec![number.to_string(), rate, finding::finding_title(report, found)]
    };
    let are_minor = report.verdict == Verdict::Stable || rest.iter().all(|found| found.minor);
    let mut heading = count_with_noun(rest.len(), if are_minor { "minor finding" } else { "more finding" });
    if rest.len() > IN_BRIEF {
        heading += &format!(", the largest {IN_BRIEF} (--all shows each in full)");
    }
    let rows = (first + 1..).zip(rest).take(IN_BRIEF).map(row);
    vec![Block::Heading(heading), Block::Table(Table::with_prose(&["", "growth", "where"], rows))]
}
