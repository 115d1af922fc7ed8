//! The counters of a process's work: its steps, requests and cells.
//!
//! They are in shared memory, so that counting never waits and the counts of a killed process survive it.
//! The collector may be far behind the host, so some counts are also written to the ring, as an
//! [`Event::Work`](crate::Event::Work). That ties them to the allocations around them.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::FixedText;
use crate::atomic::{AtomicU32, AtomicU64};
use crate::variables::hash_bytes;

/// The most units that one process can count.
pub const MAX_UNITS: usize = 16;
/// The longest name of a unit.
pub const UNIT_BYTES: usize = 32;
/// The most of a notebook cell's source that is kept.
pub const CELL_SOURCE_BYTES: usize = 64 << 10;

/// The next count that deserves a slice of its own: each of the first 64, and then one in every 3% of
/// growth. So a loop of any speed and length gets enough slices, and their number grows only with the
/// logarithm of the count.
pub fn next_notable_count(count: u64) -> u64 {
    count.saturating_add((count / 32).max(1))
}

/// The count of one unit.
#[repr(C, align(64))]
pub struct UnitCounter {
    /// A hash of the name, or zero while the counter is free.
    key: AtomicU64,
    /// Padded with NULs. The first word is stored last, with release, and loaded first, with acquire.
    name: [AtomicU64; UNIT_BYTES / 8],
    count: AtomicU64,
}

impl UnitCounter {
    /// Counts units as done, and returns how many were before.
    #[inline]
    pub fn add(&self, units: u64) -> u64 {
        self.count.fetch_add(units, Release)
    }

    /// The units done. The load pairs with `add`: whoever sees a count also finds the unit's name, and the events
    /// of that work in the ring.
    pub fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    fn store_name(&self, name: &[u8]) {
        for (slot, piece) in self.name.iter().zip(name.chunks(8)).rev() {
            let mut word = [0; 8];
            word.iter_mut().zip(piece).for_each(|(slot, byte)| *slot = *byte);
            slot.store(u64::from_ne_bytes(word), Release);
        }
    }

    /// None until a host has named it.
    pub fn name(&self) -> Option<FixedText<UNIT_BYTES>> {
        let mut name = FixedText::EMPTY;
        let bytes = self.name.iter().flat_map(|word| word.load(Acquire).to_ne_bytes());
        bytes.take_while(|byte| *byte != 0).for_each(|byte| name.push(&[byte]));
        (!name.as_bytes().is_empty()).then_some(name)
    }
}

/// The part of a channel in which the host counts its work.
#[repr(C)]
pub struct WorkCounters {
    /// In the order of their first use.
    pub units: [UnitCounter; MAX_UNITS],
    /// Set by a host that has found itself to be one rank of several. It guards no data.
    pub is_collective: AtomicU32,
}

impl WorkCounters {
    /// The counter with that name, and its index. A new name takes a free counter, or gets none. The name
    /// has between 1 and [`UNIT_BYTES`] bytes, and no NUL.
    #[inline]
    pub fn find_or_add(&self, name: &[u8]) -> Option<(usize, &UnitCounter)> {
        let key = hash_bytes(0, name).max(1);
        let found = self.units.iter().enumerate().find(|(_, unit)| match unit.key.load(Relaxed) {
            0 => unit.key.compare_exchange(0, key, Relaxed, Relaxed).err().is_none_or(|other| other == key),
            other => other == key,
        })?;
        // Everyone who finds no name stores the same one. So nobody has to wait for the thread that took the
        // counter, which may be the very one that a signal handler has interrupted.
        if found.1.name[0].load(Acquire) == 0 {
            found.1.store_name(name);
        }
        Some(found)
    }
}
