//! Which blocks were recorded, so that `free` can skip all the others with one load.
//!
//! A filter of counters may give false positives but never false negatives. An exact table stands
//! behind it, and only a hit there lowers a counter. Both keep neighbouring addresses together, so
//! that the heap's locality carries over and a small heap touches few pages.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

const COUNTERS: usize = 1 << 22;
const BUCKETS: usize = 1 << 16;
/// A counter with this value stays so, and every free that meets it is recorded.
const SATURATED: u8 = u8::MAX;

/// Addresses are kept inverted, or a conservative collector or leak checker would take them for references.
#[repr(align(64))]
struct Bucket([AtomicU64; 8]);

/// Valid when zeroed. Relaxed accesses suffice, as whatever hands a block from the thread that
/// allocated it to the one that frees it also orders them.
#[repr(C)]
pub struct Sampled {
    /// Zero until the process is tracing, and in exact mode, where all addresses share one counter.
    mask: AtomicUsize,
    counters: [AtomicU8; COUNTERS],
    live: AtomicUsize,
    buckets: [Bucket; BUCKETS],
}

impl Sampled {
    /// How many blocks the table holds before it starts to overflow.
    pub const COMFORTABLE: usize = BUCKETS * 3;

    pub fn start(&self, exact: bool) {
        if exact {
            self.counters[0].store(SATURATED, Relaxed);
        } else {
            self.mask.store(COUNTERS - 1, Relaxed);
        }
    }

    /// Makes every later probe miss.
    pub fn stop(&self) {
        self.mask.store(0, Relaxed);
        self.counters[0].store(0, Relaxed);
    }

    #[inline(always)]
    fn counter(&self, address: usize) -> &AtomicU8 {
        // The second term keeps glibc's arenas apart, which are aligned to just the filter's span.
        let index = (address >> 4) + (address >> 7);
        // SAFETY: the mask is below the length.
        unsafe { self.counters.get_unchecked(index & self.mask.load(Relaxed)) }
    }

    #[inline(always)]
    pub fn may_hold(&self, address: usize) -> bool {
        self.counter(address).load(Relaxed) != 0
    }

    pub fn live(&self) -> usize {
        self.live.load(Relaxed)
    }

    #[inline(always)]
    pub fn insert(&self, address: usize) {
        if self.mask.load(Relaxed) != 0 {
            self.insert_in_table(address);
        }
    }

    /// Forgets a block. False if it surely was not recorded.
    #[inline(always)]
    pub fn remove(&self, address: usize) -> bool {
        (self.mask.load(Relaxed) != 0 && self.remove_from_table(address))
            || self.counter(address).load(Relaxed) == SATURATED
    }

    fn insert_in_table(&self, address: usize) {
        // It is there already when its free bypassed the hooks.
        if self.may_hold(address) {
            self.remove_from_table(address);
        }
        let counter = self.counter(address);
        if self.replace(address, 0, !address as u64) {
            self.live.fetch_add(1, Relaxed);
            let _ = counter.fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
        } else {
            counter.store(SATURATED, Relaxed);
        }
    }

    fn remove_from_table(&self, address: usize) -> bool {
        let found = self.replace(address, !address as u64, 0);
        if found {
            self.live.fetch_sub(1, Relaxed);
            let lower = |count: u8| count.checked_sub(1).filter(|_| count != SATURATED);
            let _ = self.counter(address).fetch_update(Relaxed, Relaxed, lower);
        }
        found
    }

    /// Changes one of the slots that may hold the address: first among its neighbours, else in a
    /// bucket chosen at random.
    #[inline(always)]
    fn replace(&self, address: usize, old: u64, new: u64) -> bool {
        let scatter = |value: usize| value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
        [(address >> 8).wrapping_add(scatter(address >> 18)), scatter(address)].into_iter().any(|bucket| {
            let slots = &self.buckets[bucket % BUCKETS].0;
            slots.iter().any(|slot| {
                slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
            })
        })
    }
}
