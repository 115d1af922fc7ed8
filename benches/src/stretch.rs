//! Stretches a real trace into that of a long job with many workers, without waiting for one.
//!
//! It keeps the input's stacks and start-up. Every process
//! then moves between the states that the input had during its epochs, in random order, at the
//! collector's pace of slices. One site leaks.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Context, Result};
use leakscan_trace::{
    Change, EpochSource, KernelFigures, Marker, Origin, ProcessId, ProcessImage, ProcessSlice,
};
use leakscan_trace::{Record, SiteId, Slice, Trace, Writer};

const SECOND: u64 = 1_000_000_000;
const LEAK_PER_EPOCH: i64 = 1 << 20;

/// Live bytes, blocks and variance by site.
type State = BTreeMap<SiteId, (i64, i64, i64)>;

pub fn write(trace: &Trace, writer: &mut Writer<File>, hours: u64, workers: u32, epochs: u64) -> Result<()> {
    let length = hours * 3600 * SECOND;
    let (start, steady) = states(trace);
    let leak = *start.keys().next().context("the input has no epochs")?;
    let root = trace.processes[0].clone();
    let worker = ProcessImage { parent: Some(ProcessId(0)), origin: Origin::Fork, ..root.clone() };
    let processes = [root].into_iter().chain((1..=workers).map(|pid| ProcessImage { pid, ..worker.clone() }));
    crate::definitions(trace, processes).try_for_each(|record| writer.push(&record))?;

    let (mut current, mut random) = (vec![None; workers as usize + 1], 1u64);
    let (mut now, mut epoch) = (0, 0);
    while now < length {
        let next_marker = epoch * length.div_ceil(epochs);
        now = next_marker.min(now + (now / 64).clamp(SECOND / 20, 120 * SECOND));
        let marker = (now == next_marker && epoch < epochs).then(|| {
            epoch += 1;
            Marker { process: ProcessId(0), source: EpochSource::Api, number: epoch, label: String::new() }
        });
        let parts = current.iter_mut().zip(0..).map(|(current, id)| {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let next = &steady[(random >> 33) as usize % steady.len()];
            let mut changes = match current.replace(next) {
                Some(before) => difference(before, next),
                None if id == 0 => {
                    [difference(&State::new(), &start), difference(&State::new(), next)].concat()
                }
                None => difference(&State::new(), next),
            };
            changes.extend(marker.as_ref().map(|_| Change {
                site: leak,
                bytes: LEAK_PER_EPOCH,
                blocks: 1,
                ..Change::default()
            }));
            changes.sort_by_key(|change| change.site);
            let charged = (300 << 20) + epoch * LEAK_PER_EPOCH as u64 + (random >> 44);
            let kernel = KernelFigures { rss: charged, charged, threads: 1, ..KernelFigures::default() };
            ProcessSlice { process: ProcessId(id), teardown: false, kernel: Some(kernel), changes }
        });
        let processes = parts.collect();
        writer.push(&Record::Slice(Slice { time_ns: now, marker, processes }))?;
        writer.flush()?;
    }
    Ok(())
}

/// The root's state where its second epoch begins, and each later state relative to that.
fn states(trace: &Trace) -> (State, Vec<State>) {
    let (mut start, mut relative, mut steady) = (State::new(), State::new(), Vec::new());
    let is_epoch = |slice: &Slice| slice.marker.as_ref().is_some_and(|marker| marker.number >= 2);
    let (first, last) = (trace.slices.iter().position(is_epoch), trace.slices.iter().rposition(is_epoch));
    for (index, slice) in trace.slices.iter().enumerate().filter(|(index, _)| Some(*index) <= last) {
        let state = if Some(index) <= first { &mut start } else { &mut relative };
        for change in
            slice.processes.iter().filter(|part| part.process == ProcessId(0)).flat_map(|part| &part.changes)
        {
            let (bytes, blocks, variance) = state.entry(change.site).or_default();
            *bytes += change.bytes;
            *blocks += change.blocks;
            *variance += change.variance_added as i64 - change.variance_removed as i64;
        }
        if Some(index) >= first {
            steady.push(relative.clone());
        }
    }
    (start, steady)
}

fn difference(before: &State, after: &State) -> Vec<Change> {
    let sites = after.keys().chain(before.keys().filter(|site| !after.contains_key(site)));
    let changes = sites.map(|&site| {
        let [old, new] = [before, after].map(|state| state.get(&site).copied().unwrap_or_default());
        let (variance_added, variance_removed) =
            ((new.2 - old.2).max(0) as u64, (old.2 - new.2).max(0) as u64);
        Change {
            site,
            bytes: new.0 - old.0,
            blocks: new.1 - old.1,
            untouched: 0,
            variance_added,
            variance_removed,
        }
    });
    changes.filter(|change| change.bytes != 0).collect()
}
