//! Remembers which stacks and code objects the collector has been sent, so that each is defined once.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use leakscan_protocol::StackId;
use leakscan_table::Table;

use crate::session;
use crate::state;

const DEFINED_SLOTS: usize = 1 << 16;

/// Valid when zeroed.
#[repr(C)]
pub struct SentStacks {
    /// Ids that the collector knows. An id that was pushed out is simply defined again.
    defined: Table<AtomicU64, DEFINED_SLOTS>,
    generation: AtomicU64,
}

/// A number that is mixed into every record of what the collector has been sent. When the collector forgets
/// its definitions it starts a new generation, which makes all those records stale at once.
#[derive(Clone, Copy)]
pub struct Generation(pub u64);

impl Generation {
    #[inline(always)]
    pub fn current() -> Self {
        Self(state::current().sent_stacks.generation.load(Relaxed))
    }

    /// Reads the collector's generation. It starts a new one only after many definitions, so it is enough
    /// to call this after each definition.
    pub fn refresh_from_collector() {
        // Each attach has a new collector, which counts from zero.
        let number = u64::from(crate::attach::attach_count()) << u32::BITS
            | u64::from(session::collector_generation());
        state::current().sent_stacks.generation.store(number.wrapping_mul(0x9e37_79b9_7f4a_7c15), Relaxed);
    }

    #[inline(always)]
    pub fn is_defined(self, id: StackId) -> bool {
        // Pairs with `mark_defined`, so that what this thread writes follows the definition.
        let is_it = |entry: &AtomicU64| (entry.load(Acquire) == id.0 ^ self.0).then_some(());
        state::current().sent_stacks.defined.find(id.0, is_it).is_some()
    }

    pub fn mark_defined(self, id: StackId) {
        let defined = &state::current().sent_stacks.defined;
        defined.make_room(id.0, |entry| entry.load(Relaxed) == 0).1.store(id.0 ^ self.0, Release);
    }
}
