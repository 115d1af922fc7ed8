//! The first draw: each thread counts allocations down in each size class.
//!
//! A countdown starts at a geometrically distributed number, so every allocation has the same chance of ending
//! it, whatever came before. It may therefore be drawn anew with another chance at any time.

use core::cell::Cell;

use leakscan_protocol::Chance;

use crate::arch::index_of_size;
use crate::effort::Effort;
use crate::random::Random;

/// An allocator whose blocks are sampled.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Domain {
    /// `malloc` and its family.
    Heap,
    /// CPython's allocator for small objects.
    Python,
}

pub(crate) const DOMAINS: usize = 2;
const INDEXES: usize = usize::BITS as usize;

/// One thread's state. Valid when zeroed: the next allocation of each class is then a candidate for certain.
#[repr(C)]
pub struct Countdowns {
    left: [[Cell<u32>; INDEXES]; DOMAINS],
    chances: [[Cell<Chance>; INDEXES]; DOMAINS],
    pub(crate) random: Random,
    /// What its candidates cost.
    pub effort: Effort,
}

#[inline(always)]
#[expect(clippy::indexing_slicing, reason = "both indexes are in range by their definitions")]
fn entry_for<T>(table: &[[T; INDEXES]; DOMAINS], domain: Domain, size: usize) -> &T {
    &table[domain as usize][index_of_size(size)]
}

impl Countdowns {
    /// The fast path: true if this allocation is no candidate. Otherwise the caller must call
    /// [`Self::take_chance`].
    #[inline(always)]
    pub fn skips_allocation(&self, domain: Domain, size: usize) -> bool {
        let left = entry_for(&self.left, domain, size);
        let (rest, is_over) = left.get().overflowing_sub(1);
        left.set(rest);
        !is_over
    }

    /// The chance that the allocation which ended the countdown had of doing so. Every later one of its class
    /// is a candidate, until the sampler draws another countdown.
    #[inline(always)]
    pub fn take_chance(&self, domain: Domain, size: usize) -> Chance {
        entry_for(&self.left, domain, size).set(0);
        entry_for(&self.chances, domain, size).take()
    }

    #[inline(always)]
    pub(crate) fn draw_countdown(&self, domain: Domain, size: usize, chance: Chance) {
        if chance != Chance::CERTAIN {
            entry_for(&self.chances, domain, size).set(chance);
            entry_for(&self.left, domain, size).set(self.random.failures_before_success(chance));
        }
    }

    /// Keeps a class on the fast path, in a process that will never record again.
    pub fn disable_class(&self, domain: Domain, size: usize) {
        entry_for(&self.left, domain, size).set(u32::MAX);
    }

    /// Makes the next allocation of every class a candidate.
    pub fn reset(&self) {
        self.left.iter().flatten().for_each(|left| left.set(0));
        self.chances.iter().flatten().for_each(|chance| chance.set(Chance::CERTAIN));
    }

    /// Whether [`Self::seed`] has been called.
    #[inline(always)]
    pub fn is_seeded(&self) -> bool {
        self.random.is_seeded()
    }

    /// Starts a sequence of random draws. Each thread and each fork child needs its own.
    pub fn seed(&self, seed: u64) {
        self.random.seed(seed);
    }
}
