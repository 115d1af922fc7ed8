//! Remembers which stacks the collector has been sent, so that each is defined once.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use leakscan_protocol::StackId;

use crate::session;
use crate::state;

const DEFINED_SLOTS: usize = 1 << 16;

/// Valid when zeroed.
#[repr(C)]
pub struct SentStacks {
    /// Ids that the collector knows. An id that was pushed out is simply defined again.
    defined: [AtomicU64; DEFINED_SLOTS],
    generation: AtomicU64,
}

/// Mixed into every note that the collector knows something, so that a new one outdates them all.
#[derive(Clone, Copy)]
pub struct Generation(pub u64);

impl Generation {
    #[inline(always)]
    pub fn current() -> Self {
        Self(state::current().sent_stacks.generation.load(Relaxed))
    }

    /// The collector starts one only after many definitions, so it is enough to look after each.
    pub fn follow_collector() {
        state::current()
            .sent_stacks
            .generation
            .store(u64::from(session::generation()).wrapping_mul(0x9e37_79b9_7f4a_7c15), Relaxed);
    }

    #[inline(always)]
    pub fn is_defined(self, id: StackId) -> bool {
        // Pairs with `mark_defined`, so that what this thread writes follows the definition.
        state::current().sent_stacks.defined[id.0 as usize % DEFINED_SLOTS].load(Acquire) == id.0 ^ self.0
    }

    pub fn mark_defined(self, id: StackId) {
        state::current().sent_stacks.defined[id.0 as usize % DEFINED_SLOTS].store(id.0 ^ self.0, Release);
    }
}
