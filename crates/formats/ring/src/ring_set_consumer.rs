//! Reads a ring set's rings in an order that keeps every record's [`Order`](crate::Order).
//!
//! Each round notes how far the lanes have been written, and then the main ring. It reads the main ring
//! first and the lanes second. At a fence record it stops, and reads the lanes as far as the fence says.

use core::ops::ControlFlow::{self, Break, Continue};

use crate::ring_set::FENCE;
use crate::{Consumer, Corrupt, LANES, Producers, RingSet, Scratch};

/// The consumer of a [`RingSet`]. Its lanes are never more than two main rings' worth of records behind.
#[derive(Debug, Default)]
pub struct RingSetConsumer {
    main: Consumer,
    lanes: [Consumer; LANES],
    /// The lanes must be read this far before the main ring is again.
    due: [u64; LANES],
    /// The ends of a round that was cut short.
    round: Option<([u64; LANES], u64)>,
}

impl RingSetConsumer {
    /// As [`Consumer::drain`].
    #[inline]
    pub fn drain(
        &mut self,
        rings: RingSet,
        producers: Producers,
        scratch: &mut Scratch,
        mut take: impl FnMut(u64, &[u64]) -> ControlFlow<()>,
    ) -> Result<u64, Corrupt> {
        let (start, mut has_begun_a_round) = (self.position(), false);
        while self.catch_up(rings, producers, scratch, &mut take)? {
            let (lane_ends, end) = match self.round {
                Some(round) => round,
                None if has_begun_a_round => break,
                None => {
                    has_begun_a_round = true;
                    *self.round.insert((rings.lane_ends(), rings.main.reserved()))
                }
            };
            let mut fence = None;
            let is_done = self.main.drain_to(rings.main, end, producers, scratch, |tag, body| {
                if tag != FENCE {
                    return take(tag, body);
                }
                fence = Some(body.try_into().map_err(|_| Corrupt));
                Break(())
            })?;
            match fence {
                Some(ends) => self.due = ends?,
                None if is_done => (self.due, self.round) = (lane_ends, None),
                None => break,
            }
        }
        Ok(self.position().wrapping_sub(start))
    }

    /// Whether the lanes got as far as is due.
    #[inline(always)]
    fn catch_up(
        &mut self,
        rings: RingSet,
        producers: Producers,
        scratch: &mut Scratch,
        take: &mut impl FnMut(u64, &[u64]) -> ControlFlow<()>,
    ) -> Result<bool, Corrupt> {
        let (mut flow, mut all_done) = (Continue(()), true);
        for ((consumer, lane), due) in self.lanes.iter_mut().zip(rings.lanes()).zip(self.due) {
            all_done &= consumer.drain_to(
                lane,
                due,
                producers,
                scratch,
                #[inline(always)]
                |tag, body| {
                    flow = take(tag, body);
                    flow
                },
            )?;
            if flow.is_break() {
                break;
            }
        }
        Ok(all_done)
    }

    fn position(&self) -> u64 {
        self.lanes.iter().map(Consumer::position).fold(self.main.position(), u64::wrapping_add)
    }

    /// As [`Consumer::blank_words`].
    pub fn blank_words(&self) -> u64 {
        self.lanes.iter().chain([&self.main]).map(Consumer::blank_words).sum()
    }
}
