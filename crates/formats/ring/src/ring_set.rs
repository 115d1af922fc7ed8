//! A main ring with extra rings, called lanes, so that busy producers need not contend for one cursor.

use crate::atomic::AtomicU64;
use crate::header::TAG_BITS;
use crate::{Body, Cursors, Full, Ring, Written};

/// The lanes of a ring set that has any. It is prime, so that evenly spaced keys get different ones.
pub const LANES: usize = 5;

/// The tag of a record that holds how far each lane had been written.
pub(crate) const FENCE: u64 = (1 << TAG_BITS) - 1;

/// Which earlier records must be read before this one. "Earlier" means that their writing happened before
/// its own.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// Every earlier record.
    Total,
    /// Every earlier record that is not `Keyed`.
    Loose,
    /// Every earlier record, except `Keyed` ones with another key.
    Keyed(u32),
}

/// A view of one ring, or of one and its [`LANES`]. The highest tag is reserved for the ring set's fence
/// records.
#[derive(Clone, Copy)]
pub struct RingSet<'a> {
    pub(crate) main: Ring<'a>,
    lanes: Option<(&'a [Cursors; LANES], &'a [AtomicU64])>,
}

impl<'a> RingSet<'a> {
    /// Cuts the words into rings of `ring_words`, a power of two. There are lanes if they suffice for all.
    #[inline(always)]
    pub fn new(cursors: &'a [Cursors; 1 + LANES], words: &'a [AtomicU64], ring_words: usize) -> Option<Self> {
        let ([main, lanes @ ..], (first, rest)) = (cursors, words.split_at_checked(ring_words)?);
        let lanes = rest.get(..LANES * ring_words).map(|words| (lanes, words));
        Some(Self { main: Ring::new(main, first)?, lanes })
    }

    #[inline(always)]
    fn lane(self, index: usize) -> Option<Ring<'a>> {
        let ((cursors, words), length) = (self.lanes?, self.main.capacity() as usize);
        Ring::new(cursors.get(index)?, words.get(index * length..)?.get(..length)?)
    }

    pub(crate) fn lanes(self) -> impl Iterator<Item = Ring<'a>> {
        (0..LANES).map_while(move |index| self.lane(index))
    }

    /// As [`Ring::try_write`].
    #[inline(always)]
    pub fn try_write(
        self,
        order: Order,
        tag: u64,
        body_words: usize,
        fill: impl FnOnce(&mut Body),
    ) -> Result<Written, Full> {
        let (ring, wake_consumer) = match order {
            Order::Keyed(key) => (self.lane(key as usize % LANES).unwrap_or(self.main), false),
            Order::Total if self.lanes.is_some() => (self.main, self.try_fence()?.wake_consumer),
            Order::Total | Order::Loose => (self.main, false),
        };
        let written = ring.try_write(tag, body_words, fill)?;
        Ok(Written { wake_consumer: wake_consumer | written.wake_consumer })
    }

    #[inline(never)]
    fn try_fence(self) -> Result<Written, Full> {
        // The ends are read before the fence is reserved. So every record of the main ring that the lanes
        // depend on up to those ends comes before the fence.
        let ends = self.lane_ends();
        self.main.try_write(FENCE, LANES, |body| ends.into_iter().for_each(|end| body.push(end)))
    }

    pub(crate) fn lane_ends(self) -> [u64; LANES] {
        core::array::from_fn(|index| self.lane(index).map_or(0, Ring::reserved))
    }

    /// How many words the consumer has ever taken. It shows whether the consumer still moves.
    pub fn consumed(self) -> u64 {
        self.lanes().map(Ring::consumed).fold(self.main.consumed(), u64::wrapping_add)
    }
}
