//! A hash table of fixed size that threads share, in which new entries push out old ones.

#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arch;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use arch::prefetch;

/// An entry is in one of this many places, from the one that its hash names.
const WAYS: u32 = 4;

/// The index of an entry. Any value is a valid one.
pub type Place = u16;

/// Valid when zeroed, if `T` is. A hash's top bits choose its places, and an entry must tell for itself whether it is
/// the one sought.
#[repr(C)]
pub struct Table<T, const N: usize> {
    entries: [T; N],
    replacements: AtomicU64,
}

impl<T, const N: usize> Table<T, N> {
    /// The entry in that place.
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "the remainder is below the length")]
    pub fn get(&self, place: Place) -> &T {
        const { assert!(N.is_power_of_two() && N <= 1 << Place::BITS) };
        &self.entries[usize::from(place) % N]
    }

    /// Begins to load the entry in that place.
    #[inline(always)]
    pub fn prefetch(&self, place: Place) {
        prefetch(self.get(place));
    }

    #[inline(always)]
    fn place_of(hash: u64, way: u32) -> Place {
        ((hash >> (u64::BITS - Place::BITS)) as Place).wrapping_add(way as Place)
    }

    /// The first of the hash's places whose entry `read` accepts, and what it gave.
    #[inline(always)]
    pub fn find<R>(&self, hash: u64, read: impl Fn(&T) -> Option<R>) -> Option<(Place, R)> {
        (0..WAYS).map(|way| Self::place_of(hash, way)).find_map(|at| Some((at, read(self.get(at))?)))
    }

    /// The same, but it tries the place `guess` first.
    #[inline(always)]
    pub fn find_from_guess<R>(
        &self,
        guess: Place,
        hash: u64,
        read: impl Fn(&T) -> Option<R>,
    ) -> Option<(Place, R)> {
        read(self.get(guess)).map(|found| (guess, found)).or_else(|| self.find(hash, read))
    }

    /// The entry to write a new one over, and its place. If none is empty, one is drawn, so entries that are in use
    /// push each other around only until all have room. Earlier places are likelier, since they are found sooner.
    pub fn make_room(&self, hash: u64, is_empty: impl Fn(&T) -> bool) -> (Place, &T) {
        let draw = || {
            // Threads may race and draw alike, which does no harm.
            let count = self.replacements.load(Relaxed).wrapping_add(1);
            self.replacements.store(count, Relaxed);
            Self::place_of(hash, mix(hash, count).trailing_zeros().min(WAYS - 1))
        };
        let place = self.find(hash, |entry| is_empty(entry).then_some(())).map_or_else(draw, |(at, ())| at);
        (place, self.get(place))
    }
}

/// A hash of two words.
#[inline(always)]
pub fn mix(a: u64, b: u64) -> u64 {
    mix_keyed(a ^ 0x2d35_8dcc_aa6c_78a5, b)
}

/// The same, for an `a` whose bits look random already.
#[inline(always)]
pub fn mix_keyed(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b ^ 0x8bb8_4b93_962e_acc9);
    product as u64 ^ (product >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_that_are_used_in_turn_all_find_room_among_stale_ones() {
        const N: usize = 1 << 12;
        let table = Table { entries: [const { AtomicU64::new(1) }; N], replacements: AtomicU64::new(0) };
        let is_missing = |hash: &u64| {
            let is_missing =
                table.find(*hash, |entry| (entry.load(Relaxed) == *hash).then_some(())).is_none();
            if is_missing {
                table.make_room(*hash, |_| false).1.store(*hash, Relaxed);
            }
            is_missing
        };
        let round = || (0..N as u64 / 4).map(|key| mix(key, 0)).filter(is_missing).count();
        let misses: [usize; 40] = core::array::from_fn(|_| round());
        assert!(matches!(misses, [.., 0..=4]), "{misses:?}");
    }
}
