//! What the job held at its peak and at its last moment, by line. Several traces are summed.

use std::collections::BTreeMap;

use crate::code::SourceId;
use crate::findings::{Key, name, partition, title_of};
use crate::job::Job;
use crate::summary::{Amount, Reading, TraceSummary, Usage};
use crate::{Cause, Finding, HeldLine, Memory, Snapshot};

/// Smaller lines are summed into one more.
const MOST_LINES: usize = 20;

pub fn peak(job: &Job) -> Option<Snapshot> {
    snapshot(job, |summary| summary.peak, &job.changes.at_peak)
}

pub fn end(job: &Job) -> Option<Snapshot> {
    snapshot(job, |summary| summary.end, &job.changes.at_end)
}

fn snapshot(job: &Job, pick: fn(&TraceSummary) -> Option<Reading>, held: &[Amount]) -> Option<Snapshot> {
    let readings = || job.summaries.iter().filter_map(pick);
    let largest = readings().max_by(|a, b| a.level.memory.total_cmp(&b.level.memory))?;
    let (mut gained, mut floor) = (Usage::default(), 0.0);
    for reading in readings() {
        gained.add(&reading.level.into(), 1.0);
        gained.add(&reading.floor.into(), -1.0);
        floor += reading.floor.memory;
    }
    let causes = [
        (Cause::Fragmentation, gained.fragmentation),
        (Cause::CopyOnWrite, gained.copied),
        (Cause::Unattributed, gained.unattributed),
    ];
    // Each cause may be off by a constant, so each is held to what those before it leave over.
    let mut left = (gained.charged - gained.live).max(0.0);
    let mut lines = retained_lines(job, held);
    lines.extend(causes.map(|(cause, bytes)| {
        let bytes = if cause == Cause::Unattributed { left } else { bytes.clamp(0.0, left) };
        left -= bytes;
        HeldLine { bytes: bytes as i64, cause, title: title_of(cause).to_owned(), ..HeldLine::default() }
    }));
    lines.retain(|line| line.bytes > 0);
    lines.sort_by_key(|line| (line.rest, std::cmp::Reverse(line.bytes)));

    // The kernel's own figure has no sampling error, and a spike's is at most that of its blocks.
    let mut sampled = Amount::default();
    held.iter()
        .filter(|_| readings().any(|own| own.level.memory > own.level.charged))
        .for_each(|own| sampled.add(*own, 1.0));
    Some(Snapshot {
        bytes: (floor + gained.charged) as i64,
        error_bytes: sampled.error().ceil() as i64,
        seconds: largest.seconds,
        epoch: largest.epoch,
        floor_bytes: floor as i64,
        lines,
    })
}

fn retained_lines(job: &Job, held: &[Amount]) -> Vec<HeldLine> {
    let (code, bytes) = (&job.code, |id: &SourceId| held[id.index()].bytes);
    let sources = code.source_ids().filter(|id| bytes(id) != 0.0 && code.source(*id).kind().is_some());
    let by_line = partition(sources, |id| Key { rule: None, ..Key::of(id, code, false) });
    let mut sums: Vec<(f64, _)> =
        by_line.into_iter().map(|line| (line.1.iter().map(bytes).sum(), line)).collect();
    sums.retain(|line| line.0 > 0.0);
    sums.sort_by(|a, b| b.0.total_cmp(&a.0));

    let others = sums.split_off(sums.len().min(MOST_LINES));
    let listed = sums.into_iter().filter_map(|(sum, (key, sources))| {
        let largest = *sources.iter().max_by(|a, b| bytes(a).total_cmp(&bytes(b)))?;
        let mut kinds = BTreeMap::<Option<Memory>, f64>::new();
        sources.iter().for_each(|id| *kinds.entry(code.source(*id).kind()).or_default() += bytes(id));
        let mut named = Finding::default();
        name(&mut named, &key.owner, largest, code);
        Some(HeldLine {
            bytes: sum as i64,
            memory: kinds.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?.0,
            title: named.title,
            blame: named.blame,
            frames: code.frames(code.source(largest).call),
            ..HeldLine::default()
        })
    });
    let bytes = others.iter().map(|line| line.0).sum::<f64>() as i64;
    let rest = HeldLine {
        bytes,
        title: format!("{} smaller lines", others.len()),
        rest: true,
        ..HeldLine::default()
    };
    listed.chain([rest]).collect()
}
