//! Follows a process's counts of work, and chooses the counts at which a slice ends.
//!
//! A count in the trace must belong to the same moment as its slice's changes. One that comes through the
//! ring does. One that is read from the shared counters does only if the ring is then read to its end.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use leakscan_protocol::{MAX_UNITS, WorkCounters, next_notable_count};
use leakscan_trace::{ProcessId, WorkCount};

use crate::trace_writer::decode_text;

/// A server's workers each serve requests of their own, even where all have inherited a launcher's rank.
const NEVER_COLLECTIVE: &str = "request";

/// A reading of the shared counters.
#[derive(Clone, Copy)]
pub struct WorkReading([u64; MAX_UNITS]);

impl WorkReading {
    pub fn of(counters: &WorkCounters) -> Self {
        Self(counters.units.each_ref().map(|unit| unit.count()))
    }
}

#[derive(Clone, Copy, Default)]
struct UnitCount {
    /// As far as the ring has been read.
    current: u64,
    /// The latest that came through the ring.
    from_ring: u64,
    /// The count that the trace has.
    written: u64,
}

/// One process's counts, by the index of their counters.
#[derive(Default)]
pub struct WorkCounts([UnitCount; MAX_UNITS]);

impl WorkCounts {
    /// Takes a count from the ring, and gives its rise over the one before. None if there is no such counter.
    pub fn apply_event(&mut self, unit: u8, count: u64) -> Option<u64> {
        let counts = self.0.get_mut(usize::from(unit))?;
        // Two threads may write their counts in either order.
        let rise = count.saturating_sub(counts.from_ring);
        counts.from_ring += rise;
        counts.current = counts.current.max(count);
        Some(rise)
    }

    /// Takes a reading from just before the ring was read to its end.
    pub fn apply_reading(&mut self, reading: WorkReading) {
        self.0
            .iter_mut()
            .zip(reading.0)
            .for_each(|(counts, count)| counts.current = counts.current.max(count));
    }

    /// The counts that are ahead of the trace.
    pub fn take_counts(
        &mut self,
        process: ProcessId,
        has_rank: bool,
        counters: &WorkCounters,
    ) -> Vec<WorkCount> {
        let is_rank = has_rank || counters.is_collective.load(Relaxed) != 0;
        let changed =
            self.0.iter_mut().zip(&counters.units).filter(|(counts, _)| counts.written < counts.current);
        changed
            .filter_map(|(counts, counter)| {
                let unit = decode_text(counter.name()?.as_bytes());
                counts.written = counts.current;
                let is_collective = is_rank && unit != NEVER_COLLECTIVE;
                Some(WorkCount { process, unit, count: counts.current, is_collective })
            })
            .collect()
    }
}

#[derive(Default)]
struct UnitTotal {
    count: u64,
    count_at_slice: u64,
    slice_ns: u64,
}

/// Thins the counts of the whole job. Each process thins its own too, but that alone would give many slices
/// to every worker that a server restarts.
#[derive(Default)]
pub struct WorkThinning([UnitTotal; MAX_UNITS]);

impl WorkThinning {
    /// Adds a process's rise to the job's total, and says whether a slice is to end there. Totals go by the
    /// counter's index, which is the same unit in all processes that run the same program.
    pub fn ends_slice(&mut self, unit: u8, rise: u64, now_ns: u64, period: Duration) -> bool {
        let total = &mut self.0[usize::from(unit)];
        total.count = total.count.saturating_add(rise);
        let is_spaced = Duration::from_nanos(now_ns - total.slice_ns) >= period / 2;
        let ends_slice = rise > 0 && (is_spaced || total.count >= next_notable_count(total.count_at_slice));
        if ends_slice {
            (total.count_at_slice, total.slice_ns) = (total.count, now_ns);
        }
        ends_slice
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_secs(1);

    #[test]
    fn a_flood_from_restarted_workers_ends_few_slices() {
        let (mut thinning, mut slices) = (WorkThinning::default(), 0);
        for _worker in 0..20_000 {
            let mut counts = WorkCounts::default();
            for count in 1..=50 {
                slices += u32::from(thinning.ends_slice(0, counts.apply_event(0, count).unwrap(), 0, PERIOD));
            }
        }
        assert!((300..400).contains(&slices), "{slices}");
    }

    #[test]
    fn each_slow_step_ends_a_slice_however_late_in_the_run() {
        let mut thinning = WorkThinning::default();
        assert!((1..10_000).all(|step| thinning.ends_slice(0, 1, step * PERIOD.as_nanos() as u64, PERIOD)));
    }
}
