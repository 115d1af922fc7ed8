//! Which blocks were recorded, so that `free` can skip all the others with one load.
//!
//! A filter of counters may give false positives but never false negatives. An exact table stands
//! behind it, and only a hit there lowers a counter. Both keep neighbouring addresses together, so
//! that the heap's locality carries over and a small heap touches few pages.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

const COUNTERS: usize = 1 << 22;
const BUCKETS: usize = 1 << 16;
/// A counter that reaches this value keeps it, and every free that maps to that counter is recorded.
const SATURATED: u8 = u8::MAX;

/// Addresses are kept inverted, or a conservative collector or leak checker would take them for references.
#[repr(align(64))]
struct AddressBucket([AtomicU64; 8]);

/// Valid when zeroed. Relaxed accesses suffice, as whatever hands a block from the thread that
/// allocated it to the one that frees it also orders them.
#[repr(C)]
pub struct SampledBlocks {
    /// Zero until the process is tracing, and in exact mode, where all addresses share one counter.
    mask: AtomicUsize,
    counters: [AtomicU8; COUNTERS],
    live: AtomicUsize,
    buckets: [AddressBucket; BUCKETS],
}

impl SampledBlocks {
    /// How many blocks the table holds before it starts to overflow.
    pub const SOFT_CAPACITY: usize = BUCKETS * 3;

    pub fn start_tracking(&self, exact: bool) {
        if exact {
            self.counters[0].store(SATURATED, Relaxed);
        } else {
            self.mask.store(COUNTERS - 1, Relaxed);
        }
    }

    /// Makes every later probe miss.
    pub fn stop_tracking(&self) {
        self.mask.store(0, Relaxed);
        self.counters[0].store(0, Relaxed);
    }

    #[inline(always)]
    fn counter_for(&self, address: usize) -> &AtomicU8 {
        // glibc's arenas are aligned to exactly the span of the filter, so without the second term they
        // would all share the same counters.
        let index = (address >> 4) + (address >> 7);
        // SAFETY: the mask is below the length.
        unsafe { self.counters.get_unchecked(index & self.mask.load(Relaxed)) }
    }

    #[inline(always)]
    pub fn may_hold(&self, address: usize) -> bool {
        self.counter_for(address).load(Relaxed) != 0
    }

    pub fn live_count(&self) -> usize {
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
            || self.counter_for(address).load(Relaxed) == SATURATED
    }

    fn insert_in_table(&self, address: usize) {
        // The address is still in the table if its last free bypassed the hooks.
        if self.may_hold(address) {
            self.remove_from_table(address);
        }
        let counter = self.counter_for(address);
        if self.replace_slot(address, 0, !address as u64) {
            self.live.fetch_add(1, Relaxed);
            let _ = counter.fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
        } else {
            counter.store(SATURATED, Relaxed);
        }
    }

    fn remove_from_table(&self, address: usize) -> bool {
        let found = self.replace_slot(address, !address as u64, 0);
        if found {
            self.live.fetch_sub(1, Relaxed);
            let lower = |count: u8| count.checked_sub(1).filter(|_| count != SATURATED);
            let _ = self.counter_for(address).fetch_update(Relaxed, Relaxed, lower);
        }
        found
    }

    /// Changes a slot from `old` to `new`. An address may be in two buckets: one that it shares with
    /// neighbouring addresses, and one chosen by a hash.
    #[inline(always)]
    fn replace_slot(&self, address: usize, old: u64, new: u64) -> bool {
        let scatter = |value: usize| value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
        [(address >> 8).wrapping_add(scatter(address >> 18)), scatter(address)].into_iter().any(|bucket| {
            let slots = &self.buckets[bucket % BUCKETS].0;
            slots.iter().any(|slot| {
                slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
            })
        })
    }
}
