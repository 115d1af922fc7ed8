//! The report: the verdict and the largest findings first, then the evidence.

use std::collections::HashSet;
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
    let in_full = if detail.all { report.findings.len() } else { count_in_full(report) };
    document.extend(grouped_findings(report, in_full, detail));
    document.extend(brief_findings(report, in_full));
    let minor = report.findings[in_full..].iter().filter(|found| is_minor(report, found));
    let minor =
        finding::minor_findings_sentence(report, minor).map(|sentence| sentence + " (--all shows more).");
    document.push(Block::Sentences(minor.into_iter().chain(job::closing_remarks(report)).collect()));
    let mut evidence =
        [listings::timeline_section(report, detail), listings::not_growth_sections(report, detail)];
    if in_full == 0 {
        // With no growth to show, a large cache is the likeliest answer to why the job is so big.
        evidence.reverse();
    }
    document.extend(evidence.into_iter().flatten());
    let peak =
        snapshots::peak_entry(report, lines).filter(|_| detail.all || !snapshots::peak_repeats_end(report));
    document.extend(peak.map(Block::Entry));
    document.extend(end);
    document.extend(listings::ranks_or_processes_section(report));
    document.extend(listings::survivors_section(report, detail));
    drop_repeated_advice(&mut document);
    document.retain(|block| !matches!(block, Block::Sentences(sentences) if sentences.is_empty()));
    for block in document.iter_mut().filter(|_| !detail.source) {
        if let Block::Entry(entry) = block {
            entry.facts.iter_mut().for_each(|fact| fact.code.clear());
        }
    }
    document
}

/// How many of the first findings get an entry of their own, or a place in their owner's.
fn count_in_full(report: &Report) -> usize {
    let largest = report.findings.first().map_or(0, Finding::rate_with_members);
    let mut heads = report.findings.iter().enumerate().filter(|(_, found)| found.owner.is_none()).enumerate();
    let first_brief = heads.find(|(rank, (_, found))| {
        *rank >= IN_FULL || is_minor(report, found) || finding::is_dwarfed(found.rate_with_members(), largest)
    });
    first_brief.map_or(report.findings.len(), |(_, (position, _))| position)
}

/// Findings with one cause get the same advice, which is worth reading once.
fn drop_repeated_advice(document: &mut Document) {
    let mut given = HashSet::new();
    for block in document {
        if let Block::Entry(entry) = block
            && let Some(first) = entry.facts.iter().position(|fact| fact.label == finding::ADVICE_LABEL)
        {
            let advice =
                entry.facts.split_off(first).into_iter().filter(|fact| given.insert(fact.remark.clone()));
            entry.facts.extend(finding::label_first(finding::ADVICE_LABEL, advice));
        }
    }
}

fn is_minor(report: &Report, found: &Finding) -> bool {
    found.minor || report.verdict == Verdict::Stable
}

/// The few lines that end `leakscan run`.
pub fn summary_page(report: &Report, trace: &Path) -> Document {
    let mut lead = job::death_sentences(report);
    if let Some(first) = report.findings.first().filter(|_| report.verdict == Verdict::Growing) {
        let rate = format_in_both_units(report, first.rate_with_members(), 0);
        let holder = first.holder.as_ref().filter(|holder| holder.state.is_some());
        let place = finding::finding_title(report, first);
        lead.push(match holder.and_then(|holder| Some((holder.path.as_ref()?, &holder.added_at))) {
            Some((path, Some(line))) => {
                format!("largest: {rate} held by {path}, added at {}", names::frame_name(report, line))
            }
            Some((path, None)) => format!("largest: {rate} held by {path}, allocated at {place}"),
            None => format!("largest: {place}, {rate}"),
        });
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

/// A line for each finding from `first` on that is not minor.
fn brief_findings(report: &Report, first: usize) -> Document {
    let rest: Vec<(usize, &Finding)> =
        (1..).zip(&report.findings).skip(first).filter(|(_, found)| !is_minor(report, found)).collect();
    if rest.is_empty() {
        return Vec::new();
    }
    let rate_unit = RateUnit::for_report(report);
    let row = |&(number, found): &(usize, &Finding)| {
        let rate = rate_unit.format_estimate(found.bytes_per_epoch, found.error_bytes);
        let path = found.holder.as_ref().and_then(|holder| holder.path.as_ref());
        let held = path.map(|path| format!(", held by {path}")).unwrap_or_default();
        vec![number.to_string(), rate, finding::finding_title(report, found) + &held]
    };
    let mut heading = count_with_noun(rest.len(), "more finding");
    if rest.len() > IN_BRIEF {
        heading += &format!(", the largest {IN_BRIEF} (--all shows each in full)");
    }
    let rows = rest.iter().take(IN_BRIEF).map(row);
    vec![Block::Heading(heading), Block::Table(Table::with_prose(&["", "growth", "where"], rows))]
}
