//! Merges each slice that is not kept into the next that is.

use std::collections::BTreeMap;
use std::mem;

use foldhash::{HashMap, HashSet};
use leakscan_trace::{
    Activity, Change, ProcessId, ProcessSlice, SiteId, Slice, ThinnedSlice, Trace, WorkTime,
};

use super::choice::Choice;
use crate::code::{CodeIndex, SourceId};
use crate::summary::loops;

/// One site of each line that allocated on the way to each old slice that is kept, by that slice's new index.
/// Merging would hide the lines that free what they allocate.
pub fn active_sites(
    trace: &Trace,
    choice: &Choice,
    sources: &[SourceId],
    code: &CodeIndex,
) -> Vec<(usize, SiteId)> {
    let (indexes, mut seen) = (choice.new_indexes(), HashSet::default());
    let old = loops::active_sites(trace, sources, code).filter(|&(slice, ..)| slice < choice.fates.len());
    old.filter_map(|(slice, site, line)| {
        seen.insert((indexes[slice], line)).then_some((indexes[slice], site))
    })
    .collect()
}

pub fn merge_slices(trace: &mut Trace, choice: &Choice, active: Vec<(usize, SiteId)>) {
    let mut gone = vec![usize::MAX; trace.processes.len()];
    trace.exits.iter().rev().for_each(|(slice, exit)| gone[exit.process.index()] = *slice);

    let mut slices = mem::take(&mut trace.slices).into_iter();
    let (mut pending, mut time) = (BTreeMap::<ProcessId, ProcessSlice>::new(), WorkTime::default());
    let mut variances = Variances::default();
    trace.thinned.clear();
    for ((index, fate), slice) in choice.fates.iter().enumerate().zip(slices.by_ref()) {
        for part in slice.processes {
            let sum = pending.entry(part.process).or_default();
            sum.kernel = part.kernel.or(sum.kernel);
            sum.changes.extend(part.changes);
        }
        time = add_times(time, choice.times[index]);
        if !fate.is_kept {
            continue;
        }
        let living = mem::take(&mut pending).into_iter().filter(|(process, _)| gone[process.index()] > index);
        let parts = living.map(|(process, sum)| ProcessSlice {
            process,
            teardown: choice.teardowns[process.index()] == Some(index),
            kernel: sum.kernel,
            changes: variances.sum_changes(process, sum.changes),
        });
        let marker = slice.marker.filter(|_| fate.keeps_marker);
        trace.slices.push(Slice { time_ns: slice.time_ns, marker, processes: parts.collect() });
        trace.thinned.push(ThinnedSlice { is_floor: fate.is_floor, time: mem::take(&mut time) });
    }
    trace.slices.extend(slices);
    move_records(trace, choice, active);
}

/// Points the records that go with a slice at its new place.
fn move_records(trace: &mut Trace, choice: &Choice, active: Vec<(usize, SiteId)>) {
    fn renumber<T>(records: &mut [(usize, T)], indexes: &[usize]) {
        records.iter_mut().for_each(|(slice, _)| *slice = indexes[*slice]);
    }
    trace.peaks.retain(|&(slice, _)| choice.is_kept(slice) && choice.is_kept(slice.saturating_sub(1)));
    trace.late_counts.retain(|&(slice, _)| choice.is_kept(slice));
    let is_activity_recorded = !trace.activity.is_empty();
    let mut position = 0..;
    // The first stays to show that activity is recorded.
    trace.activity.retain(|&(slice, _)| position.next() == Some(0) || slice >= choice.fates.len());

    let indexes = choice.new_indexes();
    renumber(&mut trace.exits, &indexes);
    renumber(&mut trace.peaks, &indexes);
    renumber(&mut trace.late_counts, &indexes);
    renumber(&mut trace.activity, &indexes);
    renumber(&mut trace.cells, &indexes);
    renumber(&mut trace.work, &indexes);

    if is_activity_recorded {
        let record = |(slice, site)| (slice, Activity { site: Some(site), ..Activity::default() });
        trace.activity.extend(active.into_iter().map(record));
        trace.activity.sort_by_key(|(slice, _)| *slice);
    }
    keep_last_of_each(&mut trace.work, |(slice, done)| (*slice, done.process, done.unit.clone()));
    keep_last_of_each(&mut trace.epoch_counts, |counted| (counted.process, counted.source));
}

pub fn keep_last_of_each<T, K: Eq + std::hash::Hash>(records: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let mut seen = HashSet::default();
    records.reverse();
    records.retain(|record| seen.insert(key(record)));
    records.reverse();
}

fn add_times(one: WorkTime, other: WorkTime) -> WorkTime {
    let add = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
    WorkTime { busy_ns: add(one.busy_ns, other.busy_ns), awake_ns: add(one.awake_ns, other.awake_ns) }
}

/// The sampling variance of each site's live bytes in each process, after the last slice that was kept.
#[derive(Default)]
struct Variances(HashMap<(ProcessId, SiteId), u64>);

impl Variances {
    /// One change for each site that ended up different.
    fn sum_changes(&mut self, process: ProcessId, mut changes: Vec<Change>) -> Vec<Change> {
        changes.sort_by_key(|change| change.site);
        let sums = changes.chunk_by(|a, b| a.site == b.site).filter_map(|own| {
            let mut sum = own.iter().copied().reduce(add_changes)?;
            if sum.variance_added > 0 || sum.variance_removed > 0 {
                let live = self.0.entry((process, sum.site)).or_default();
                // No more can have gone than was there, so the rest came and went in between.
                let passing = sum.variance_removed.saturating_sub(*live).min(sum.variance_added);
                sum.variance_added -= passing;
                sum.variance_removed -= passing;
                *live = live.saturating_add(sum.variance_added).saturating_sub(sum.variance_removed);
            }
            (sum != Change { site: sum.site, ..Change::default() }).then_some(sum)
        });
        sums.collect()
    }
}

fn add_changes(one: Change, other: Change) -> Change {
    Change {
        site: one.site,
        bytes: one.bytes.saturating_add(other.bytes),
        blocks: one.blocks.saturating_add(other.blocks),
        untouched: one.untouched.saturating_add(other.untouched),
        variance_added: one.variance_added.saturating_add(other.variance_added),
        variance_removed: one.variance_removed.saturating_add(other.variance_removed),
    }
}
