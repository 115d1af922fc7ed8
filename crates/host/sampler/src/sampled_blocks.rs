//! Which blocks were recorded, so that `free` can skip all the others with one load.
//!
//! A filter of counters may give false positives but never false negatives. An exact table stands
//! behind it, and only a hit there lowers a counter. Both keep neighbouring addresses together, so
//! that the heap's locality carries over and a small heap touches few pages.

use core::iter::once;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use leakscan_loader::untagged;
use leakscan_protocol::StackId;

use crate::sites::SiteIndex;

const FILTER_BYTES: usize = 1 << 22;
const BUCKETS: usize = 1 << 16;
/// An import fills a few buckets in a hundred. An address that finds all of its own full costs an event at every
/// later free, and makes its site seem to keep blocks.
const HASHED_BUCKETS: u32 = 4;
/// A counter that reaches this value keeps it, and every free that maps to that counter is recorded.
const SATURATED: u8 = 0b11;
/// A slot has a block's site above its address.
const SITE_SHIFT: u32 = 48;

/// Slots are kept inverted, or a conservative collector or leak checker would take them for references.
#[repr(align(64))]
struct AddressBucket([AtomicU64; 8]);

/// Two bits of the filter, for 16 bytes of the heap.
struct Counter<'a> {
    byte: &'a AtomicU8,
    shift: usize,
}

impl Counter<'_> {
    #[inline(always)]
    fn count(&self) -> u8 {
        self.byte.load(Relaxed) >> self.shift & SATURATED
    }

    fn update_unless_saturated(&self, new_count: impl Fn(u8) -> u8) {
        let _ = self.byte.fetch_update(Relaxed, Relaxed, |byte| {
            let count = byte >> self.shift & SATURATED;
            (count != SATURATED).then(|| byte ^ (count ^ new_count(count)) << self.shift)
        });
    }
}

/// Valid when zeroed. Relaxed accesses suffice, as whatever hands a block from the thread that
/// allocated it to the one that frees it also orders them.
#[repr(C)]
pub struct SampledBlocks {
    /// Zero until the process is tracing, and in exact mode, where all addresses share one byte.
    mask: AtomicUsize,
    filter: [AtomicU8; FILTER_BYTES],
    live: AtomicUsize,
    buckets: [AddressBucket; BUCKETS],
}

impl SampledBlocks {
    /// How many blocks the table holds before it starts to overflow.
    pub const SOFT_CAPACITY: usize = BUCKETS * 3;

    /// Begins to follow blocks. With `exact`, every block counts as recorded.
    pub fn start_tracking(&self, exact: bool) {
        if exact {
            self.filter[0].store(u8::MAX, Relaxed);
        } else {
            self.mask.store(FILTER_BYTES - 1, Relaxed);
        }
    }

    /// Makes every later probe miss.
    pub fn stop_tracking(&self) {
        self.mask.store(0, Relaxed);
        self.filter[0].store(0, Relaxed);
    }

    #[inline(always)]
    fn counter_for(&self, address: usize) -> Counter<'_> {
        // A byte covers 8/9 of a cache line of the heap, so a job's frees touch few of the filter's lines. With a
        // whole line, every fourth of glibc's aligned arenas would share the same counters.
        let index = address.wrapping_mul(9) >> 9;
        // SAFETY: the mask is below the length.
        let byte = unsafe { self.filter.get_unchecked(index & self.mask.load(Relaxed)) };
        Counter { byte, shift: address >> 3 & 0b110 }
    }

    /// False if the block surely was not recorded. It tests four counters at once, which takes fewer
    /// instructions than picking one.
    #[inline(always)]
    pub fn may_hold(&self, address: usize) -> bool {
        self.counter_for(address).byte.load(Relaxed) != 0
    }

    /// Whether [`Self::remove`] would be true.
    #[inline(always)]
    pub fn holds(&self, address: usize) -> bool {
        let count = self.counter_for(address).count();
        count == SATURATED
            || (count != 0 && self.slots_for(address).any(|slot| is_slot_of(address, slot.load(Relaxed))))
    }

    /// How many blocks are in the table.
    #[inline(always)]
    pub fn live_count(&self) -> usize {
        self.live.load(Relaxed)
    }

    /// Remembers a block that is being recorded.
    #[inline(always)]
    pub fn insert(&self, address: usize, site: SiteIndex) {
        if self.mask.load(Relaxed) != 0 {
            self.insert_in_table(address, site);
        }
    }

    /// Forgets a block, and passes on its site if that is known. False if it surely was not recorded.
    #[inline(always)]
    pub fn remove(&self, address: usize, with_site: impl FnOnce(SiteIndex)) -> bool {
        let count = self.counter_for(address).count();
        let is_in_table =
            || self.mask.load(Relaxed) != 0 && self.remove_from_table(address).map(with_site).is_some();
        count != 0 && (is_in_table() || count == SATURATED)
    }

    fn insert_in_table(&self, address: usize, site: SiteIndex) {
        // The address is still in the table if its last free bypassed the hooks.
        let counter = self.counter_for(address);
        if counter.count() != 0 {
            self.remove_from_table(address);
        }
        let slot = !(u64::from(site.0) << SITE_SHIFT | untagged(address) as u64);
        if self.replace_slot(address, |old| old == 0, slot).is_some() {
            self.live.fetch_add(1, Relaxed);
            counter.update_unless_saturated(|count| count + 1);
        } else {
            counter.update_unless_saturated(|_| SATURATED);
        }
    }

    fn remove_from_table(&self, address: usize) -> Option<SiteIndex> {
        let slot = self.replace_slot(address, |slot| is_slot_of(address, slot), 0)?;
        self.live.fetch_sub(1, Relaxed);
        self.counter_for(address).update_unless_saturated(|count| count.saturating_sub(1));
        Some(SiteIndex((!slot >> SITE_SHIFT) as u16))
    }

    /// Changes the first slot that `is_wanted` to `new`, and gives what it held.
    #[inline(always)]
    fn replace_slot(&self, address: usize, is_wanted: impl Fn(u64) -> bool, new: u64) -> Option<u64> {
        self.slots_for(address).find_map(|slot| {
            let old = Some(slot.load(Relaxed)).filter(|old| is_wanted(*old))?;
            slot.compare_exchange(old, new, Relaxed, Relaxed).ok()
        })
    }

    /// An address is in the bucket that it shares with its neighbours, or else in one that a hash chooses.
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "the remainder is below the length")]
    fn slots_for(&self, address: usize) -> impl Iterator<Item = &AtomicU64> {
        let address = untagged(address);
        let scatter = |value: usize| value.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let of_neighbours = (address >> 8).wrapping_add(scatter(address >> 18) >> 48);
        let hash = StackId::NONE.extend(address as u64).0 as usize;
        let hashed = (0..HASHED_BUCKETS).map(move |choice| hash >> (choice * BUCKETS.ilog2()));
        once(of_neighbours).chain(hashed).flat_map(|index| &self.buckets[index % BUCKETS].0)
    }
}

#[inline(always)]
fn is_slot_of(address: usize, slot: u64) -> bool {
    (!slot ^ address as u64) << (u64::BITS - SITE_SHIFT) == 0
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    #[test]
    fn blocks_find_room_after_an_import_has_left_many() {
        // SAFETY: it is valid when zeroed.
        let blocks = unsafe { std::boxed::Box::<SampledBlocks>::new_zeroed().assume_init() };
        blocks.start_tracking(false);
        // As in pymalloc's pools, each of which has blocks of one size side by side.
        let pool = |index: usize| (index << 14..(index + 1) << 14).step_by(32 + 16 * (index % 8));
        let kept = (1 << 32..).flat_map(pool).take(SampledBlocks::SOFT_CAPACITY * 5 / 4);
        kept.clone().for_each(|address| blocks.insert(address, SiteIndex(1)));
        let is_lost = |address: &usize| {
            let mut site = None;
            blocks.insert(*address, SiteIndex(2));
            assert!(blocks.remove(*address, |found| site = Some(found.0)));
            site != Some(2) || blocks.holds(*address)
        };
        let lost = kept.clone().map(|address| address + 16).filter(is_lost).count();
        assert!(lost < kept.count() / 1000, "{lost}");
    }
}
