//! Pages copied on write, in a job so large that the collector counted them while it ran on. Its slices then
//! carry an earlier count, and the counts on both sides of a row say better what that row had.

use leakscan_trace::LateCount;

use super::overview::{Overview, ProcessHistory};
use super::usage::Usage;

/// A count speaks for the rows within this part of the run. A level end of that length cannot hide a rise.
const NEAR: f64 = 0.25;

/// The counts of one process.
pub struct LateCopies<'a> {
    overview: &'a Overview<'a>,
    /// When each was made, and its bytes, in order.
    counts: Vec<(f64, f64)>,
    near_ns: f64,
}

/// The latest record up to that slice.
fn late_until(overview: &Overview, slice: usize) -> Option<(usize, LateCount)> {
    let all = &overview.trace.late_counts;
    all[..all.partition_point(|(at, _)| *at <= slice)].last().copied()
}

impl<'a> LateCopies<'a> {
    /// None if all its counts were made in time. `boundaries` has the slice of each row.
    pub fn of(overview: &'a Overview<'a>, history: &ProcessHistory, boundaries: &[usize]) -> Option<Self> {
        let born = overview.trace.processes[history.parts.first()?.data.process.index()].time_ns;
        let (mut counts, mut is_late) = (Vec::<(f64, f64)>::new(), false);
        for part in &history.parts {
            let Some(kernel) = part.data.kernel else { continue };
            let late = late_until(overview, part.slice).filter(|(at, _)| *at == part.slice);
            is_late |= late.is_some();
            let time =
                late.map_or(overview.time_ns(part.slice), |(_, late)| late.counted_ns.max(born)) as f64;
            if counts.last().is_none_or(|(last, _)| *last < time) {
                counts.push((time, kernel.copied as f64));
            }
        }
        let length =
            overview.time_ns(*boundaries.last()?).saturating_sub(overview.time_ns(*boundaries.first()?));
        is_late.then_some(Self { overview, counts, near_ns: NEAR * length as f64 })
    }

    /// Corrects the process's usage at the row that this slice ends.
    pub fn correct(&self, usage: &mut Usage, slice: usize) {
        let time = self.overview.time_ns(slice) as f64;
        let (earlier, later) = self.counts.split_at(self.counts.partition_point(|count| count.0 <= time));
        let Some(&(from, before)) = earlier.last() else { return };
        let is_near = |count: f64| (count - time).abs() <= self.near_ns;
        let copied = match later.first() {
            Some(&(to, after)) if is_near(from) || is_near(to) => {
                before + (after - before) * (time - from) / (to - from)
            }
            _ if is_near(from) => before,
            _ => {
                let late = late_until(self.overview, slice);
                usage.uncounted =
                    late.map_or(0.0, |(_, late)| late.at_most.map_or(f64::INFINITY, |most| most as f64));
                before
            }
        };
        usage.charged += copied - usage.copied;
        usage.copied = copied;
    }
}
