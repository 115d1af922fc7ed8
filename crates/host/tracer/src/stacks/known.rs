//! The ids of stacks that repeat, by their fingerprints, so that they need not be walked again.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use leakscan_protocol::{MemoryKind, StackId};
use leakscan_unwind::{Fingerprint, SlotTrie};

use crate::generation::Generation;

const SET_BITS: u32 = 13;
const WAYS: usize = 4;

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
struct Entry {
    key_xor_id: AtomicU64,
    /// Stored with release after the definition, so that whoever acquires it writes after that too.
    id: AtomicU64,
}

#[repr(align(64))]
struct EntrySet([Entry; WAYS]);

/// Valid when zeroed.
pub struct KnownStacks {
    pub slots: SlotTrie,
    sets: [EntrySet; 1 << SET_BITS],
}

impl KnownStacks {
    #[inline(always)]
    fn set_for(&self, key: StackKey) -> &[Entry; WAYS] {
        &self.sets[(key.0 >> (u64::BITS - SET_BITS)) as usize].0
    }

    #[inline(always)]
    pub fn find_stack(&self, key: StackKey) -> Option<StackId> {
        self.set_for(key).iter().find_map(|entry| {
            let id = entry.id.load(Acquire);
            (entry.key_xor_id.load(Relaxed) == key.0 ^ id).then_some(StackId(id))
        })
    }

    pub fn add_stack(&self, key: StackKey, id: StackId) {
        let set = self.set_for(key);
        // The place changes with each replacement, so stacks that are in use come to rest side by side.
        let place = set.iter().fold(id, |place, entry| place.extend(entry.key_xor_id.load(Relaxed)));
        let empty = set.iter().find(|entry| entry.id.load(Relaxed) == 0);
        let entry = empty.unwrap_or(&set[place.0 as usize % WAYS]);
        entry.id.store(id.0, Release);
        entry.key_xor_id.store(key.0 ^ id.0, Relaxed);
    }
}
