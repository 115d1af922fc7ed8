//! The job's memory over epochs and over time.

use crate::job::{BYTES, Job, UNTOUCHED};
use crate::{HistoryPoint, Memory, Row};

pub fn rows(job: &Job) -> Vec<Row> {
    let sources = || job.code.source_ids().map(|id| (id, job.code.source(id).kind()));
    let of_kind = |memory| job.curve(sources().filter(|s| s.1 == Some(memory)).map(|s| s.0), BYTES).rounded();
    let [heap, python, mapping, pinned, earlier] =
        [Memory::Heap, Memory::Python, Memory::Mapping, Memory::Pinned, Memory::Earlier].map(of_kind);
    let reserved = job.curve(sources().filter(|s| s.1.is_some()).map(|s| s.0), UNTOUCHED).rounded();

    let whole = |bytes: f64| bytes.round().max(0.0) as i64;
    let rows = job.grid.rows.iter().zip(&job.usage).enumerate().map(|(row, (boundary, usage))| {
        let read = usage.charged > 0.0;
        // Each term may be off by a constant, so each is held to what the ones before leave over.
        let beyond_live = (usage.charged - usage.live).max(0.0);
        let copied = usage.copied.clamp(0.0, beyond_live);
        let fragmentation = usage.fragmentation.clamp(0.0, beyond_live - copied);
        Row {
            epoch: boundary.epoch,
            label: boundary.label.clone(),
            seconds: boundary.seconds,
            work: job.grid.unit.as_ref().map(|_| boundary.work),
            peak: Some(whole(boundary.peak.memory.max(usage.memory()))),
            live: usage.live as i64,
            heap: heap[row],
            python: python[row],
            mapping: mapping[row],
            pinned: pinned[row],
            earlier: earlier[row],
            fragmentation: whole(fragmentation),
            copy_on_write: whole(copied),
            unattributed: whole(beyond_live - copied - fragmentation),
            charged: read.then(|| whole(usage.charged)),
            rss: read.then(|| whole(usage.rss)),
            reserved: reserved[row],
            threads: read.then(|| whole(usage.threads) as u64),
        }
    });
    rows.collect()
}

/// The sum of the traces' histories at the times of the longest, each counted from its own start.
pub fn history(job: &Job) -> Vec<HistoryPoint> {
    let histories = || job.summaries.iter().map(|summary| &summary.history);
    let end = |history: &&Vec<HistoryPoint>| history.last().map_or(0.0, |moment| moment.seconds);
    let longest = histories().max_by(|a, b| end(a).total_cmp(&end(b)));
    let plus = |sum: Option<i64>, more: Option<i64>| sum.into_iter().chain(more).reduce(i64::saturating_add);
    let at = |seconds: f64| {
        let each = histories().filter_map(|all| all[..all.partition_point(|m| m.seconds <= seconds)].last());
        each.fold(HistoryPoint { seconds, ..HistoryPoint::default() }, |sum, moment| HistoryPoint {
            seconds,
            live: sum.live.saturating_add(moment.live),
            charged: plus(sum.charged, moment.charged),
            rss: plus(sum.rss, moment.rss),
        })
    };
    longest.into_iter().flatten().map(|moment| at(moment.seconds)).collect()
}
