//! What the reader should know about the figures.

use std::collections::BTreeMap;

use leakscan_trace::{Ending, Trace};
use leakscan_trend::constants::COMPARABLE;

use crate::code::file_name;
use crate::span::large_rise;
use crate::{Cause, Finding, Memory, Named, Notice, NoticeKind, Process, Report, Untraced};

/// More of one kind are only counted.
const MOST_OF_A_KIND: usize = 8;
/// A process that ends sooner may never have been measured, and had no time to matter.
const BRIEF_SECONDS: f64 = 1.0;
const GRAVEST_FIRST: [NoticeKind; NoticeKind::ALL.len()] = {
    use NoticeKind::*;
    [OutOfMemory, Damaged, Cut, LostEvents, Untraced, BlameMayShift, Epochs, SuggestHolders, Information]
};

pub fn of_trace(trace: &Trace) -> Vec<Notice> {
    let recorded = trace.notices.iter().map(|notice| (notice.kind, notice.text.clone()));
    let ending = match trace.ending {
        Ending::Closed => None,
        Ending::Running => Some((NoticeKind::Cut, "The job is still running.".to_owned())),
        Ending::Cut => Some((
            NoticeKind::Cut,
            "The trace was not closed: it is still being written, or leakscan was killed.".to_owned(),
        )),
        Ending::Damaged { offset, cause } => Some((
            NoticeKind::Damaged,
            format!("The trace is damaged at byte {offset} ({cause}). Only what comes before was read."),
        )),
    };
    recorded.chain(ending).map(|(kind, text)| Notice { kind, text }).collect()
}

/// The traces' notices that bear on this report and its own, gravest first and each once. With `all`, also
/// those about untraced processes that cannot matter.
pub fn of_report(report: &Report, recorded: impl Iterator<Item = Notice>, all: bool) -> Vec<Notice> {
    let major = || report.findings.iter().filter(|finding| !finding.minor);
    let blames_objects = major().any(|finding| finding.memory == Some(Memory::Python));
    let mut notices: Vec<Notice> =
        recorded.filter(|notice| notice.kind != NoticeKind::BlameMayShift || blames_objects).collect();
    notices.extend(untraced(report, all));
    let is_held = |finding: &Finding| finding.holder.as_ref().is_some_and(|holder| holder.state.is_some());
    if report.runs.iter().all(|run| !run.holders)
        && !major().any(is_held)
        && major().any(|finding| {
            finding.cause == Cause::Retained && !finding.thread_stacks && finding.pool.is_none()
        })
    {
        let text =
            "To see what keeps this memory, record with --holders, or run `leakscan holders` while the job runs."
                .to_owned();
        notices.push(Notice { kind: NoticeKind::SuggestHolders, text });
    }

    let mut seen = foldhash::HashSet::default();
    notices.retain(|notice| seen.insert(notice.text.clone()));
    notices.sort_by_key(|notice| GRAVEST_FIRST.iter().position(|&kind| kind == notice.kind));
    let shorten = |alike: &[Notice]| {
        let (shown, more) = alike.split_at(alike.len().min(MOST_OF_A_KIND));
        let rest = more
            .first()
            .map(|next| Notice { kind: next.kind, text: format!("And {} more like these.", more.len()) });
        shown.iter().cloned().chain(rest).collect::<Vec<_>>()
    };
    notices.chunk_by(|a, b| a.kind == b.kind).flat_map(shorten).collect()
}

fn untraced(report: &Report, all: bool) -> impl Iterator<Item = Notice> {
    let mut programs = BTreeMap::<(&str, &str), Vec<&Process>>::new();
    for process in &report.processes {
        let why = match process.untraced {
            None => continue,
            Some(Untraced::Static) => ": it is statically linked",
            Some(Untraced::Privileged) => ": it is set-user-id or runs as another user",
            Some(Untraced::EnvironmentCleared) => ": LD_PRELOAD was removed from its environment",
            Some(Untraced::Unknown) => "",
        };
        let name = process.command.first().map_or("A process", |program| file_name(program));
        programs.entry((name, why)).or_default().push(process);
    }
    programs.retain(|_, processes| all || could_matter(report, processes));
    programs.into_iter().map(|((name, why), processes)| {
        let which = match processes[..] {
            [only] => format!("pid {}", only.pid),
            _ => format!("{} processes", processes.len()),
        };
        Notice { kind: NoticeKind::Untraced, text: format!("{name} ({which}) was not traced{why}.") }
    })
}

/// Whether the untraced processes of one program could hold a part of the answer. Their sizes count towards the
/// verdict anyway, so all that is missing is their lines.
fn could_matter(report: &Report, processes: &[&Process]) -> bool {
    let large = large_rise(report.peak.as_ref().map_or(0.0, |peak| peak.bytes as f64));
    let together =
        |row: usize| processes.iter().filter_map(|it| it.curve.get(row)).map(|&bytes| bytes as f64).sum();
    let killed = report.killed.and_then(|killed| report.processes.get(killed.process));
    let matters_alone = |process: &&Process| {
        let is_the_job =
            process.parent.is_none() || killed.is_some_and(|killed| std::ptr::eq(killed, *process));
        let is_brief = process.seconds.is_some_and(|seconds| seconds < BRIEF_SECONDS);
        is_the_job || process.peak_bytes.map_or(!is_brief, |bytes| bytes as f64 >= large)
    };
    let growth: f64 = processes.iter().map(|process| process.bytes_per_epoch as f64).sum();
    processes.iter().any(matters_alone)
        || growth > report.threshold_bytes_per_epoch as f64 / COMPARABLE
        || (0..report.timeline.len()).map(together).any(|bytes: f64| bytes >= large)
}
