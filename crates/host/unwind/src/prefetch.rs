//! Guesses which rules a walk will need.
//!
//! A training step pushes the rules out of the processor's caches, and each frame's address comes from
//! the rule before it, so a walk would wait for one miss after another. Walks that start at the same
//! stack pointer mostly take the same route, whose rules can all be fetched at once.

use crate::cache::Place;

const ROUTE_BITS: u32 = 8;
const ROUTE_FRAMES: usize = 63;

/// Valid when zeroed. A wrong guess costs only time.
pub(crate) struct Routes([Route; 1 << ROUTE_BITS]);

#[repr(C, align(64))]
pub(crate) struct Route {
    len: u16,
    places: [Place; ROUTE_FRAMES],
}

impl Routes {
    #[inline(always)]
    pub fn starting_at(&mut self, sp: u64) -> Option<&mut Route> {
        self.0.get_mut((sp.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - ROUTE_BITS)) as usize)
    }
}

impl Route {
    #[inline(always)]
    pub fn places(&self) -> &[Place] {
        self.places.get(..self.len.into()).unwrap_or_default()
    }

    /// Replaces the start of the route. The rest stays, as a walk that ends early says nothing of it.
    #[inline(always)]
    pub fn follow(&mut self, places: impl Iterator<Item = Place>) {
        let count = self.places.iter_mut().zip(places).map(|(slot, place)| *slot = place).count();
        self.len = self.len.max(count as u16);
    }
}
