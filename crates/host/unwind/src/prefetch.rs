//! Guesses which rules a walk will need.
//!
//! A training step evicts the rules from the processor's caches. Each frame's address comes from the rule
//! before it, so a walk would wait for one cache miss after another. Walks that start at the same stack
//! pointer mostly visit the same frames. So this remembers which rules the last such walk used, and the
//! next one prefetches them all at once.

use crate::cache::CacheIndex;

const HINT_BITS: u32 = 8;
const HINT_FRAMES: usize = 63;

/// Valid when zeroed. A wrong guess costs only time.
pub(crate) struct PrefetchHints([PrefetchHint; 1 << HINT_BITS]);

#[repr(C, align(64))]
pub(crate) struct PrefetchHint {
    len: u16,
    cache_indexes: [CacheIndex; HINT_FRAMES],
}

impl PrefetchHints {
    #[inline(always)]
    pub fn starting_at(&mut self, sp: u64) -> Option<&mut PrefetchHint> {
        self.0.get_mut((sp.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HINT_BITS)) as usize)
    }
}

impl PrefetchHint {
    #[inline(always)]
    pub fn cache_indexes(&self) -> &[CacheIndex] {
        self.cache_indexes.get(..self.len.into()).unwrap_or_default()
    }

    /// Replaces the start of the hint. The rest stays, since a walk that ended early did not get that far.
    #[inline(always)]
    pub fn record_walk(&mut self, cache_indexes: impl Iterator<Item = CacheIndex>) {
        let count =
            self.cache_indexes.iter_mut().zip(cache_indexes).map(|(slot, location)| *slot = location).count();
        self.len = self.len.max(count as u16);
    }
}
