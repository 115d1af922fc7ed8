//! Decides whether a slice's high point is worth a record, and what that record holds.

use leakscan_trace::{Change, SiteId};

use super::tally::{PeakTally, Tallies, Tally, TallyId, merge_by_site};
use super::unmeasured::{TouchLimits, fit_to_budget};

/// A peak must stand this far above the slices on both sides of it.
const MIN_HEIGHT: i64 = 256 << 10;
/// It must also stand this many standard errors above them, since it is the largest of many estimates.
const STANDARD_ERRORS: f64 = 3.0;
/// Within an epoch, a peak has to exceed the earlier ones of a group of this many slices.
const SLICES_PER_GROUP: u32 = 4;
/// The smallest stacks are summed up as long as they make up less than one part in this many.
const OMITTED_DIVISOR: u64 = 32;
const MAX_STACKS: usize = 512;

/// Chooses the peaks of one process that are written.
#[derive(Default)]
pub struct PeakFilter {
    /// The live bytes at the highest peak of the current group of slices.
    highest: Option<i64>,
    slices: u32,
}

/// A process's state at a high point, relative to the slice before.
pub struct PeakState {
    /// When the collector read the event that made it.
    pub time_ns: u64,
    tallies: Vec<(TallyId, Tally)>,
}

impl PeakFilter {
    /// Lets the next peak through, however high the earlier ones were.
    pub fn begin_group(&mut self) {
        *self = Self::default();
    }

    /// The peak of the slice that is about to end, if it is to be written. `limits` is called only if
    /// the answer depends on it.
    pub fn select_peak(
        &mut self,
        tallies: &Tallies,
        limits: impl FnOnce() -> TouchLimits,
    ) -> Option<PeakState> {
        if self.slices == SLICES_PER_GROUP {
            self.begin_group();
        }
        self.slices += 1;

        let (mut rise, mut unmeasured, mut net_change) = (0, 0u64, 0);
        let (mut variance_before, mut variance_after) = (0.0, 0.0);
        for (_, then, now) in tallies.at_high_point() {
            rise += then.tally.all_bytes();
            unmeasured = then.unmeasured.into_iter().fold(unmeasured, u64::saturating_add);
            net_change += now.all_bytes();
            variance_before += then.tally.variance();
            variance_after += then.tally.variance_added.abs_diff(now.variance_added) as f64
                + then.tally.variance_removed.abs_diff(now.variance_removed) as f64;
        }
        let margin = |variance: f64| MIN_HEIGHT.max((STANDARD_ERRORS * variance.sqrt()) as i64);
        let earlier = self.highest.map_or(0, |highest| highest - tallies.resident_before + MIN_HEIGHT);
        let needed = margin(variance_before).max(net_change + margin(variance_after)).max(earlier);
        if rise.saturating_add_unsigned(unmeasured) < needed {
            return None;
        }

        let mut state: Vec<_> = (tallies.at_high_point().map(|(id, then, _)| (id, then)))
            .filter(|(_, then)| then.tally.all_bytes() != 0 || then.unmeasured != [0; 2])
            .collect();
        if unmeasured > 0 {
            rise += count_touched(&mut state, tallies, rise, limits());
        }
        (rise >= needed).then(|| {
            self.highest = Some(tallies.resident_before + rise);
            let state = state.into_iter().map(|(id, then)| (id, then.tally));
            PeakState { time_ns: tallies.high_point_ns, tallies: state.collect() }
        })
    }
}

/// Counts as much of the unmeasured bytes as the kernel allows, and returns how much that is.
fn count_touched(
    state: &mut [(TallyId, PeakTally)],
    tallies: &Tallies,
    rise: i64,
    limits: TouchLimits,
) -> i64 {
    if let Some(touched) = limits.newly_touched {
        let amounts = state.iter_mut().map(|(_, then)| &mut then.unmeasured[1]);
        fit_to_budget(amounts, tallies.unexplained_faults(touched));
    }
    if let Some(most) = limits.most_held {
        let amounts = state.iter_mut().flat_map(|(_, then)| &mut then.unmeasured);
        fit_to_budget(amounts, most.saturating_sub_signed(tallies.resident_before + rise));
    }
    let count = |(_, then): &mut (_, PeakTally)| {
        let touched = then.unmeasured.iter().sum::<u64>() as i64;
        then.tally.add_resident(touched);
        touched
    };
    state.iter_mut().map(count).sum()
}

impl PeakState {
    /// The changes of the largest stacks. All others are summed under the first tally, which has no
    /// stack, so that they need not be defined in the trace. `site` is as for [`Tallies::take_changes`].
    pub fn into_changes(mut self, mut site: impl FnMut(TallyId, bool) -> SiteId) -> Vec<Change> {
        let size = |tally: &Tally| tally.all_bytes().unsigned_abs();
        self.tallies.sort_unstable_by_key(|(id, tally)| (std::cmp::Reverse(size(tally)), id.0));
        let total: u64 = self.tallies.iter().map(|(_, tally)| size(tally)).sum();
        let (mut changes, mut left) = (Vec::new(), total);
        for (rank, (id, tally)) in self.tallies.iter().enumerate() {
            if rank < MAX_STACKS && left > total / OMITTED_DIVISOR {
                tally.push_changes(&mut changes, |late| site(*id, late));
            } else {
                tally.push_changes(&mut changes, |_| site(TallyId::default(), false));
            }
            left -= size(tally);
        }
        merge_by_site(changes)
    }
}

#[cfg(test)]
mod tests;
