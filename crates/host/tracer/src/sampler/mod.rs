//! Decides which allocations are recorded.
//!
//! Each thread counts bytes down in each size class, from an exponentially distributed start. So a
//! block's chance depends only on its size and on the interval that the countdown was drawn with,
//! and the interval may change at every draw without biasing any sum.

mod budget;
mod random;

use core::cell::Cell;

pub(crate) use budget::refill_budget;
use leakscan_protocol::{Interval, LARGE_BLOCK, Sampling};
use random::Random;

use crate::{session, thread};

/// An allocator whose blocks are sampled.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Domain {
    /// `malloc` and its family.
    Heap,
    /// CPython's allocator for small objects.
    Python,
}

const DOMAINS: usize = 2;
/// The classes below [`LARGE_BLOCK`]. The countdowns of the others stay at zero.
const SAMPLED_CLASSES: usize = LARGE_BLOCK.ilog2() as usize;

/// Valid when zeroed: the next block of each class is then recorded for certain.
#[repr(C)]
pub(crate) struct Countdowns {
    left: [[Cell<usize>; usize::BITS as usize]; DOMAINS],
    intervals: [[Cell<Interval>; SAMPLED_CLASSES]; DOMAINS],
    random: Random,
}

#[inline(always)]
fn size_class(size: usize) -> usize {
    (size | 1).ilog2() as usize
}

/// The fast path: true if this allocation needs no record. Otherwise the caller must pass it to
/// [`allocate_and_record`](crate::blocks::allocate_and_record).
#[inline(always)]
pub fn skips_allocation(domain: Domain, size: usize) -> bool {
    let left = &thread::current().countdowns.left[domain as usize][size_class(size)];
    let skip = left.get() > size;
    if skip {
        left.set(left.get() - size);
    }
    skip
}

impl Countdowns {
    /// Returns the interval that the expired countdown was drawn with, which gives this sample its weight.
    /// The class then records every block until [`Self::restart_countdown`] is called.
    #[inline(always)]
    pub fn take_interval(&self, domain: Domain, size: usize) -> Interval {
        self.left[domain as usize][size_class(size)].set(0);
        self.intervals[domain as usize].get(size_class(size)).map_or(Interval::NONE, Cell::take)
    }

    /// Draws the next countdown, after a sample whose stack took `effort` to record.
    #[inline(always)]
    pub fn restart_countdown(&self, domain: Domain, size: usize, sampling: Sampling, effort: u32) {
        if sampling != Sampling::Exact {
            self.draw_countdown(domain, size_class(size), sampling, effort);
        }
    }

    fn draw_countdown(&self, domain: Domain, class: usize, sampling: Sampling, effort: u32) {
        let Some(slot) = self.intervals[domain as usize].get(class) else { return };
        let interval = match sampling {
            Sampling::Fixed(interval) => interval,
            _ => budget::charge_sample(domain, class, effort),
        };
        slot.set(interval);
        if interval != Interval::NONE {
            self.left[domain as usize][class]
                .set(self.random.next_exponential(interval.bytes()) as usize + 1);
        }
    }

    /// Keeps a class on the fast path for good, if the process will never be traced.
    pub fn disable_if_off(&self, domain: Domain, size: usize) {
        if session::is_off() {
            self.left[domain as usize][size_class(size)].set(usize::MAX);
        }
    }

    /// Starts afresh, as a fork child must so as not to repeat its parent's draws.
    pub fn reset(&self) {
        self.left.iter().flatten().for_each(|left| left.set(0));
        self.intervals.iter().flatten().for_each(|interval| interval.set(Interval::NONE));
        self.random.reseed();
    }
}
