//! The entry for one finding.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use leakscan_analysis::{Cause, Finding, Frame, Holder, Measure, Memory, Report, Role, Shape};

use crate::document::{Entry, Fact, Tone};
use crate::rate_unit::{RateUnit, format_in_both_units};
use crate::units::{count_with_noun, format_count, format_number, format_size, numbered, sparkline};
use crate::{names, sources};

pub const ADVICE_LABEL: &str = "try";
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
            sparkline(&finding.curve, &report.timeline),
            describe_growth(report, finding),
        ],
        facts,
    }
}

/// A finding in a few words.
pub fn finding_title(report: &Report, finding: &Finding) -> String {
    let title = match own_line(finding.blame.as_ref(), finding.cause).filter(|_| finding.pool.is_none()) {
        Some(blame) => line_with_kind(report, blame, finding.memory),
        None => title_without_line(finding),
    };
    if finding.measure == Measure::Peak { title + " (at the peak)" } else { title }
}

/// One line can have an entry for its mappings and one for its pinned memory, beside that for its heap.
pub fn line_with_kind(report: &Report, line: &Frame, memory: Option<Memory>) -> String {
    let kind = memory.filter(|kind| matches!(kind, Memory::Mapping | Memory::Pinned));
    names::frame_name(report, line) + &kind.map(|kind| format!(" ({kind})")).unwrap_or_default()
}

fn title_without_line(finding: &Finding) -> String {
    match names::cause_in_words(finding.cause) {
        _ if finding.thin_sample => "fragmentation, or a leak too small for the sample to show".to_owned(),
        Some(words) => format!("memory {words}"),
        None => finding.title.clone(),
    }
}

/// `3 minor findings add +704 B/epoch, the largest at train.py:35 in step`. None if there is none.
pub fn minor_findings_sentence<'a>(
    report: &Report,
    minor: impl Iterator<Item = &'a Finding>,
) -> Option<String> {
    let minor: Vec<&Finding> = minor.collect();
    let largest = finding_title(report, minor.iter().min_by_key(|found| Reverse(found.bytes_per_epoch))?);
    let sum = minor.iter().map(|found| found.bytes_per_epoch).fold(0, i64::saturating_add);
    let rate = RateUnit::for_report(report).format_rate(sum);
    Some(match minor.len() {
        1 => format!("1 minor finding adds {rate}: {largest}"),
        count => format!("{count} minor findings add {rate}; the largest is {largest}"),
    })
}

/// Whether a rate is too small beside the largest one to deserve the reader's time.
pub fn is_dwarfed(rate: i64, largest: i64) -> bool {
    rate.saturating_abs() < largest.saturating_abs() / 20
}

/// The blamed frame, if it is the user's own and allocated the memory.
pub fn own_line(blame: Option<&Frame>, cause: Cause) -> Option<&Frame> {
    blame.filter(|blame| blame.role == Role::Own && cause == Cause::Retained)
}

/// Says that a finding's memory is given back, and only its highest point grows.
pub fn peak_remark(finding: &Finding) -> Option<String> {
    (finding.measure == Measure::Peak).then(|| "only at the peak".to_owned())
}

/// Who holds it, where it is allocated and what to try. The holder leads, since that is what a fix changes.
pub fn finding_facts(report: &Report, finding: &Finding) -> Vec<Fact> {
    let (mut facts, unknown_holder) = holder_facts(report, finding.holder.as_ref());
    let (location, callers) = (location_facts(report, finding), caller_facts(report, finding));
    // A line that allocates, and also adds to the holder or defines it, is shown once.
    facts.retain(|fact| fact.subject.is_empty() || location.iter().all(|it| it.subject != fact.subject));
    let is_shown =
        |fact: &Fact| fact.remark.is_empty() && facts.iter().any(|shown| shown.subject == fact.subject);
    let callers: Vec<Fact> = callers.into_iter().filter(|caller| !is_shown(caller)).collect();
    facts.extend(location.into_iter().chain(label_first("called from", callers)));
    if let Some(thread) = &finding.thread {
        facts.push(Fact::subject("on thread", &thread.name));
        facts.extend(thread.starter.iter().map(|starter| quoted_frame(report, "started by", starter)));
    }
    facts.extend(finding.waits_for.iter().map(|name| Fact {
        remark: "a library's thread, which your line waits for".to_owned(),
        ..Fact::subject("on thread", name)
    }));
    facts.extend(process_fact(report, finding));
    facts.extend(unknown_holder);
    facts.extend(label_first("members", member_facts(report, finding)));
    let owner = finding.owner.and_then(|position| report.findings.get(position));
    facts.extend(owner.map(|owner| Fact::subject("member of", finding_title(report, owner))));
    facts.extend(label_first(ADVICE_LABEL, finding.advice.iter().map(|advice| Fact::remark("", advice))));
    facts
}

/// Its cause, pool or line, and the library's line beneath.
pub fn location_facts(report: &Report, finding: &Finding) -> Vec<Fact> {
    let mut facts = Vec::new();
    if finding.cause != Cause::Retained || finding.pool.is_some() || finding.blame.is_none() {
        facts.push(Fact::remark("what", title_without_line(finding)));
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
    Fact { frame: Some(frame.clone()), ..Fact::subject("", names::frame_name(report, frame)) }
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
        Shape::SawTooth => "rising and falling".to_owned(),
        shape => shape.to_string(),
    });
    parts.extend(peak_remark(finding));
    parts.extend(blocks_in_words(report, finding));
    parts.join(", ")
}

/// `16 blocks of 864 KiB an epoch`, or `one block of 16 MiB every 50 epochs`.
pub fn blocks_in_words(report: &Report, finding: &Finding) -> Option<String> {
    let (blocks, size) = (finding.blocks_per_epoch?, format_size(finding.block_bytes?));
    // Growth without new blocks is that of old ones, and dividing it by their change gives no block's size.
    let epochs = report.judged.as_ref().map(|judged| judged.last_epoch.saturating_sub(judged.first_epoch))?;
    if blocks * (epochs as f64) < 1.5 {
        return None;
    }
    let noun = match finding.memory {
        _ if finding.thread_stacks => "thread stack",
        Some(Memory::Python) => "Python object",
        Some(Memory::Mapping) => "mapping",
        Some(Memory::Pinned) => "pinned block",
        Some(Memory::Heap | Memory::Earlier) | None => "block",
    };
    let rate_unit = RateUnit::for_report(report);
    let count = match blocks * rate_unit.epochs {
        rare @ ..0.95 => {
            return Some(format!("one {noun} of {size} every {}", rate_unit.format_length(1.0 / rare)));
        }
        few @ ..10.0 => format_number((few.max(1.0) * 10.0).round() / 10.0),
        many => format_count(many.round() as u64),
    };
    Some(format!("{} of {size} {}", count_with_noun(count, noun), rate_unit.in_words()))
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

/// The ranks or processes where it grows. None if that is only the job's root process.
pub fn process_fact(report: &Report, finding: &Finding) -> Option<Fact> {
    if matches!(finding.processes[..], [] | [0]) && report.ranks.is_empty() {
        return None;
    }
    let processes = finding.processes.iter().filter_map(|&position| report.processes.get(position));
    let ranks: Option<BTreeSet<u32>> = processes.clone().map(|process| process.rank).collect();
    if let Some(ranks) = ranks.filter(|ranks| !ranks.is_empty() && !report.ranks.is_empty()) {
        let all = report.ranks.len();
        let which = match ranks.len() == all {
            true => format!("all {all} ranks"),
            false => format!("{} of {all}", numbered("rank", ranks.into_iter().collect())),
        };
        return Some(Fact::remark("grows in", which));
    }
    let mut names: Vec<String> =
        processes.take(PROCESSES_SHOWN).map(|process| process.pid.to_string()).collect();
    if finding.processes.len() > PROCESSES_SHOWN {
        names.push(format!("and {} more", finding.processes.len() - PROCESSES_SHOWN));
    }
    (!names.is_empty()).then(|| Fact::remark("in process", names.join(", ")))
}

/// The facts about a holder that is known, which lead an entry, and the reason that none is, which comes late.
pub fn holder_facts(report: &Report, holder: Option<&Holder>) -> (Vec<Fact>, Option<Fact>) {
    let Some(holder) = holder else { return (Vec::new(), None) };
    let path = holder.path.as_deref().unwrap_or_default();
    // That the memory is in the container's items goes without saying.
    let is_of_items =
        |note: &str| note.strip_prefix("at ").is_some_and(|at| at.trim_end_matches("[*]") == path);
    let note = holder.note.iter().filter(|note| !holder.summary.contains(*note) && !is_of_items(note));
    let remarks: Vec<&str> = [&holder.summary].into_iter().chain(note).map(String::as_str).collect();
    let remark = remarks.join("; ").trim_start_matches("; ").to_owned();
    let held_by = Fact { remark, ..Fact::subject("held by", path) };
    if holder.state.is_none() {
        return (Vec::new(), Some(held_by));
    }
    let mut facts = vec![held_by];
    facts.extend(holder.as_of.iter().map(|as_of| Fact::remark("as of", as_of)));
    facts.extend(holder.added_at.iter().map(|line| quoted_frame(report, "added at", line)));
    facts.extend(holder.defined_at.iter().map(|line| quoted_frame(report, "defined at", line)));
    (facts, None)
}
