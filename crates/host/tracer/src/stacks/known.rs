//! The ids of stacks that repeat, by their fingerprints, so that they need not be walked again.
//!
//! A training step has thousands of stacks, and uses most of them once, so their entries have left the
//! processor's caches by the next step. But they come in the same order. So each entry says where the stack
//! that followed it is, and that is loaded while the job runs on to its next allocation.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU16, AtomicU64};

use leakscan_protocol::{MemoryKind, StackId};
use leakscan_table::{Place, Table};
use leakscan_unwind::{Fingerprint, SlotTrie, TriePath};

use crate::generation::Generation;

const ENTRIES: usize = 1 << 16;
/// Only one wrong guess in this many is corrected, since threads would slow each other by writing to entries
/// that all of them read. It is prime, so as not to fall in step with a loop.
const CORRECTION_PERIOD: u8 = 13;

/// All that decides a stack's id, and the generation in which the collector was told of it.
#[derive(Clone, Copy)]
pub struct StackKey(u64);

impl StackKey {
    #[inline(always)]
    pub fn new(native: Fingerprint, python: u64, creator: StackId, memory: MemoryKind) -> Self {
        let rest = creator.0 ^ Generation::current().0 ^ memory as u64;
        Self(StackId(native.0).extend(python).0 ^ rest)
    }
}

/// Threads may write an entry at the same time. The key is stored XORed with the id, so an entry that is half
/// of one write and half of another matches no key.
#[repr(align(32))]
struct Entry {
    key_xor_id: AtomicU64,
    /// Stored with release after the definition, so that whoever acquires it writes after that too.
    id: AtomicU64,
    /// The [`Position`] of the stack that followed.
    next_path: AtomicU64,
    next_entry: AtomicU16,
}

impl Entry {
    #[inline(always)]
    fn next(&self) -> Position {
        Position { path: TriePath(self.next_path.load(Relaxed)), entry: self.next_entry.load(Relaxed) }
    }

    #[inline(always)]
    fn set_next(&self, next: Position) {
        self.next_path.store(next.path.0, Relaxed);
        self.next_entry.store(next.entry, Relaxed);
    }
}

/// Where a stack's nodes and its entry are. It is only ever a guess, so any value is valid.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub struct Position {
    pub path: TriePath,
    entry: Place,
}

/// Which stack a thread had last. Valid when zeroed.
pub struct LastStack {
    entry: Cell<Place>,
    until_correction: Cell<u8>,
}

/// Valid when zeroed.
pub struct KnownStacks {
    pub slots: SlotTrie,
    entries: Table<Entry, ENTRIES>,
}

impl KnownStacks {
    /// Where the thread's next stack is likely to be.
    #[inline(always)]
    pub fn guess_next(&self, last: &LastStack) -> Position {
        self.entries.get(last.entry.get()).next()
    }

    /// The id of the thread's next stack, whose fingerprint was read along `path` after that `guess`.
    #[inline(always)]
    pub fn find_next(
        &self,
        last: &LastStack,
        guess: Position,
        key: StackKey,
        path: TriePath,
    ) -> Option<StackId> {
        let (entry, id) = self.entries.find_from_guess(guess.entry, key.0, |entry| {
            let id = entry.id.load(Acquire);
            (entry.key_xor_id.load(Relaxed) == key.0 ^ id).then_some(StackId(id))
        })?;
        let previous = last.entry.replace(entry);
        if previous != entry {
            let next = self.entries.get(entry).next();
            self.slots.prefetch(next.path);
            self.entries.prefetch(next.entry);
        }

        let found = Position { path, entry };
        if found != guess {
            let left = last.until_correction.get();
            last.until_correction.set(left.checked_sub(1).unwrap_or(CORRECTION_PERIOD - 1));
            if left == 0 || guess == Position::default() {
                self.entries.get(previous).set_next(found);
            }
        }
        Some(id)
    }

    /// Adds the thread's next stack, which was not found.
    pub fn add_next(&self, last: &LastStack, key: StackKey, id: StackId) {
        // Racing threads may have stored a node twice, and the guess may lead to the copy that is out of date.
        self.entries.get(last.entry.get()).set_next(Position::default());
        let (place, entry) = self.entries.make_room(key.0, |entry| entry.id.load(Relaxed) == 0);
        entry.id.store(id.0, Release);
        entry.key_xor_id.store(key.0 ^ id.0, Relaxed);
        entry.set_next(Position::default());
        last.entry.set(place);
    }
}
