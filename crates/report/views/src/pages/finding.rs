//! The entry for one finding.

use std::cmp::Reverse;

use leakscan_analysis::{Cause, Finding, Frame, Holder, Measure, Memory, Report, Role, Shape};

use crate::document::{Entry, Fact, Tone};
use crate::rate_unit::{RateUnit, format_in_both_units};
use crate::units::{count_with_noun, format_number, format_size, sparkline};
use crate::{names, sources};

const CALLERS_SHOWN: usize = 3;
const MEMBERS_SHOWN: usize = 4;
const PROCESSES_SHOWN: usize = 3;

/// The finding at that position, in full.
pub fn finding_entry(report: &Report, position: usize, with_stack: bool) -> Entry {
    let finding = &report.findings[position];
    let mut facts = finding_facts(report, finding);
    if let Some(largest) = finding.stacks.first().filter(|_| with_stack) {
        facts.extend(label_first("stack", largest.frames.iter().map(|frame| frame_fact(report, frame))));
    }
    Entry {
        tag: format!("#{}", position + 1),
        tone: if finding.minor { Tone::Plain } else { Tone::Bad },
        figures: vec![
            format_in_both_units(report, finding.rate_with_members(), error_with_members(report, finding)),
            sparkline(&finding.curve),
            describe_growth(report, finding),
        ],
        facts,
    }
}

/// A finding in a few words.
pub fn finding_title(report: &Report, finding: &Finding) -> String {
    let title = match own_line(finding.blame.as_ref(), finding.cause).filter(|_| finding.pool.is_none()) {
        Some(blame) => {
            // One line can have a finding for each of these, beside that for its heap.
            let kind = finding.memory.filter(|kind| matches!(kind, Memory::Mapping | Memory::Pinned));
            names::frame_name(report, blame) + &kind.map(|kind| format!(" ({kind})")).unwrap_or_default()
        }
        None => finding.title.clone(),
    };
    if finding.measure == Measure::Peak { title + " (at the peak)" } else { title }
}

/// The blamed frame, if it is the user's own and allocated the memory.
pub fn own_line(blame: Option<&Frame>, cause: Cause) -> Option<&Frame> {
    blame.filter(|blame| blame.role == Role::Own && cause == Cause::Retained)
}

/// Says that a finding's memory is given back, and only its highest point grows.
pub fn peak_remark(finding: &Finding) -> Option<String> {
    (finding.measure == Measure::Peak).then(|| "only at the peak".to_owned())
}

/// Where it is, who holds it and what to try.
pub fn finding_facts(report: &Report, finding: &Finding) -> Vec<Fact> {
    let mut facts = location_facts(report, finding);
    facts.extend(label_first("called from", caller_facts(report, finding)));
    if let Some(thread) = &finding.thread {
        facts.push(Fact::subject("on thread", &thread.name));
        facts.extend(thread.starter.iter().map(|starter| quoted_frame(report, "started by", starter)));
    }
    facts.extend(finding.waits_for.iter().map(|name| Fact {
        remark: "a library's thread, which your line waits for".to_owned(),
        ..Fact::subject("on thread", name)
    }));
    facts.extend(process_fact(report, finding));
    facts.extend(finding.holder.iter().flat_map(holder_facts));
    facts.extend(label_first("members", member_facts(report, finding)));
    let owner = finding.owner.and_then(|position| report.findings.get(position));
    facts.extend(owner.map(|owner| Fact::subject("member of", finding_title(report, owner))));
    facts.extend(label_first("try", finding.advice.iter().map(|advice| Fact::remark("", advice))));
    facts
}

/// Its cause, pool or line, and the library's line beneath.
pub fn location_facts(report: &Report, finding: &Finding) -> Vec<Fact> {
    let mut facts = Vec::new();
    if finding.cause != Cause::Retained || finding.pool.is_some() || finding.blame.is_none() {
        facts.push(Fact::remark("what", &finding.title));
    }
    if let Some(blame) = &finding.blame {
        facts.push(quoted_frame(report, if blame.role == Role::Own { "your line" } else { "at" }, blame));
    }
    let allocated = finding.allocated.iter().filter(|&frame| Some(frame) != finding.blame.as_ref());
    facts.extend(allocated.map(|frame| quoted_frame(report, "allocated", frame)));
    facts
}

/// A frame, with no label.
pub fn frame_fact(report: &Report, frame: &Frame) -> Fact {
    Fact::subject("", names::frame_name(report, frame))
}

/// Gives the first of some facts the label that stands for them all.
pub fn label_first(label: &'static str, facts: impl IntoIterator<Item = Fact>) -> Vec<Fact> {
    let mut facts: Vec<Fact> = facts.into_iter().collect();
    if let Some(first) = facts.first_mut() {
        first.label = label.to_owned();
    }
    facts
}

/// A frame with its line of source.
pub fn quoted_frame(report: &Report, label: &'static str, frame: &Frame) -> Fact {
    Fact {
        label: label.to_owned(),
        code: sources::source_line(report, frame).unwrap_or_default(),
        ..frame_fact(report, frame)
    }
}

/// `85% of the growth, steady, 16 blocks of 864 KiB an epoch`.
fn describe_growth(report: &Report, finding: &Finding) -> String {
    let share = finding.share + members_of(report, finding).map(|(_, member)| member.share).sum::<f64>();
    let whose = if finding.bytes_per_epoch_with_members.is_some() { " with its members" } else { "" };
    let mut parts = vec![format!("{:.0}% of the growth{whose}", share.min(1.0) * 100.0)];
    parts.push(match finding.shape {
        Shape::Pool => "in ever larger steps".to_owned(),
        shape => shape.to_string(),
    });
    parts.extend(peak_remark(finding));
    let blocks = finding.blocks_per_epoch.zip(finding.block_bytes).filter(|&(blocks, _)| blocks > 0.0);
    let noun = match finding.memory {
        _ if finding.thread_stacks => "thread stack",
        Some(Memory::Python) => "Python object",
        Some(Memory::Mapping) => "mapping",
        Some(Memory::Pinned) => "pinned block",
        Some(Memory::Heap) | None => "block",
    };
    if let Some((blocks, bytes)) = blocks {
        let rate_unit = RateUnit::for_report(report);
        parts.push(format!(
            "{} of {} {}",
            count_with_noun(format_number(blocks * rate_unit.epochs), noun),
            format_size(bytes),
            rate_unit.in_words()
        ));
    }
    parts.join(", ")
}

/// The findings whose blocks are members of this one's objects, with their positions.
fn members_of<'a>(report: &'a Report, owner: &'a Finding) -> impl Iterator<Item = (usize, &'a Finding)> {
    let is_owner =
        |position: usize| report.findings.get(position).is_some_and(|found| std::ptr::eq(found, owner));
    let candidates = if owner.bytes_per_epoch_with_members.is_some() { &report.findings[..] } else { &[] };
    candidates.iter().enumerate().filter(move |(_, member)| member.owner.is_some_and(is_owner))
}

fn error_with_members(report: &Report, finding: &Finding) -> i64 {
    let errors = members_of(report, finding).map(|(_, member)| member.error_bytes as f64);
    errors.fold(finding.error_bytes as f64, f64::hypot) as i64
}

fn member_facts(report: &Report, owner: &Finding) -> Vec<Fact> {
    let rate_unit = RateUnit::for_report(report);
    let fact = |(position, member): (usize, &Finding)| Fact {
        remark: format!("#{}, {}", position + 1, rate_unit.format_rate(member.bytes_per_epoch)),
        ..Fact::subject("", finding_title(report, member))
    };
    let mut facts: Vec<Fact> = members_of(report, owner).take(MEMBERS_SHOWN).map(fact).collect();
    let more = members_of(report, owner).count() - facts.len();
    facts.extend((more > 0).then(|| Fact::remark("", format!("and {more} more (--all shows each)"))));
    facts
}

/// The user's lines above the blamed one. When the blamed line is a constructor or helper that
/// several lines use, these are the lines where its stacks diverge, each with its share.
fn caller_facts(report: &Report, finding: &Finding) -> Vec<Fact> {
    let Some(blame) = finding.blame.as_ref().filter(|blame| blame.role == Role::Own) else {
        return Vec::new();
    };
    let is_same_line =
        |a: &Frame, b: &Frame| (&a.file, a.line, &a.function) == (&b.file, b.line, &b.function);
    let own_frames = |frames| {
        let own = <[Frame]>::iter(frames).filter(|frame| frame.role == Role::Own);
        own.skip_while(|frame| is_same_line(frame, blame)).collect::<Vec<_>>()
    };
    let stacks = finding.stacks.iter().filter(|stack| !stack.rest && stack.bytes_per_epoch > 0);
    let chains: Vec<_> = stacks.map(|stack| (own_frames(&stack.frames), stack.bytes_per_epoch)).collect();
    let at_depth = |depth: usize| {
        let mut lines: Vec<(&Frame, i64)> = Vec::new();
        for (frame, bytes) in chains.iter().filter_map(|(chain, bytes)| Some((*chain.get(depth)?, *bytes))) {
            match lines.iter_mut().find(|(known, _)| is_same_line(known, frame)) {
                Some((_, sum)) => *sum = sum.saturating_add(bytes),
                None => lines.push((frame, bytes)),
            }
        }
        lines.retain(|&(_, bytes)| bytes >= finding.bytes_per_epoch / 50);
        lines.sort_by_key(|&(_, bytes)| Reverse(bytes));
        lines
    };
    let Some(diverging) =
        (0..).map(at_depth).take_while(|lines| !lines.is_empty()).find(|lines| lines.len() > 1)
    else {
        return at_depth(0).iter().map(|(frame, _)| quoted_frame(report, "", frame)).collect();
    };
    let share = |&(frame, bytes): &(&Frame, i64)| Fact {
        remark: RateUnit::for_report(report).format_rate(bytes),
        ..frame_fact(report, frame)
    };
    diverging.iter().take(CALLERS_SHOWN).map(share).collect()
}

/// The processes where it grows. None if that is only the job's root process.
fn process_fact(report: &Report, finding: &Finding) -> Option<Fact> {
    if matches!(finding.processes[..], [] | [0]) && report.ranks.is_empty() {
        return None;
    }
    let named = finding.processes.iter().filter_map(|&position| report.processes.get(position));
    let mut names: Vec<String> = named
        .take(PROCESSES_SHOWN)
        .map(|process| match process.rank {
            Some(rank) => format!("{} (rank {rank})", process.pid),
            None => process.pid.to_string(),
        })
        .collect();
    if finding.processes.len() > PROCESSES_SHOWN {
        names.push(format!("and {} more", finding.processes.len() - PROCESSES_SHOWN));
    }
    (!names.is_empty()).then(|| Fact::remark("in process", names.join(", ")))
}

pub fn holder_facts(holder: &Holder) -> Vec<Fact> {
    let note = holder.note.iter().filter(|note| !holder.summary.contains(*note));
    let remarks: Vec<&str> = [&holder.summary].into_iter().chain(note).map(String::as_str).collect();
    let remark = remarks.join("; ").trim_start_matches("; ").to_owned();
    let held_by = Fact { remark, ..Fact::subject("held by", holder.path.clone().unwrap_or_default()) };
    [held_by].into_iter().chain(holder.as_of.iter().map(|as_of| Fact::remark("as of", as_of))).collect()
}
