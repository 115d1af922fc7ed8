//! The job's count of steps, requests or cells, from those of its processes.

use std::collections::BTreeMap;

use leakscan_trace::{ProcessId, Trace};

use super::clock::WorkUnit;

/// The job's count of one unit.
pub struct JobWork {
    pub unit: WorkUnit,
    /// Each slice by which the count had risen, with the count then. Never empty.
    pub advances: Vec<(usize, u64)>,
}

impl JobWork {
    /// Each unit that was counted. First comes the one that lasts longest, as requests do beside the
    /// steps of one of them.
    pub fn by_unit(trace: &Trace) -> Vec<Self> {
        let mut tallies = BTreeMap::<&str, Tally>::new();
        for (slice, counted) in trace.work.iter().filter(|(slice, _)| *slice < trace.slices.len()) {
            let tally = tallies.entry(&counted.unit).or_default();
            let total = tally.advances.last().map_or(0, |advance| advance.1);
            let (start, count) = tally.by_process.entry(counted.process).or_insert_with(|| {
                let born = trace.processes[counted.process.index()].time_ns;
                let earlier =
                    tally.advances.partition_point(|advance| trace.slices[advance.0].time_ns < born);
                (tally.advances[..earlier].last().map_or(0, |advance| advance.1), 0)
            });
            let done = counted.count.saturating_sub(*count);
            *count = counted.count.max(*count);
            // Ranks take each step together, and a process that replaces another carries on from it.
            let now = if counted.is_collective {
                total.max(start.saturating_add(*count))
            } else {
                total.saturating_add(done)
            };
            tally.is_collective |= counted.is_collective;
            if now > total {
                tally.advances.pop_if(|advance| advance.0 == *slice);
                tally.advances.push((*slice, now));
            }
        }
        let mut units: Vec<Self> = tallies
            .into_iter()
            .filter_map(|(name, Tally { advances, is_collective, .. })| {
                let unit = WorkUnit { name: name.to_owned(), count: advances.last()?.1, is_collective };
                Some(Self { unit, advances })
            })
            .collect();
        let time = |advance: &(usize, u64)| trace.slices[advance.0].time_ns;
        units.sort_by_key(|own| {
            std::cmp::Reverse(time(&own.advances[own.advances.len() - 1]) - time(&own.advances[0]))
        });
        units
    }

    /// The count at the end of a slice.
    pub fn at_slice(&self, slice: usize) -> u64 {
        let done = self.advances.partition_point(|advance| advance.0 <= slice);
        self.advances[..done].last().map_or(0, |advance| advance.1)
    }
}

#[derive(Default)]
struct Tally {
    /// The job's count when each process began, and the process's own count.
    by_process: BTreeMap<ProcessId, (u64, u64)>,
    advances: Vec<(usize, u64)>,
    is_collective: bool,
}
