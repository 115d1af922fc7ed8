//! The consumer's side.

use core::ops::ControlFlow;

use crate::Ring;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::header::{Header, MAX_BODY_WORDS};

/// Where a body is copied, so that a producer cannot change it while it is decoded.
pub type Scratch = [u64; MAX_BODY_WORDS];

/// The ring holds what no producer would write.
#[derive(Debug, Eq, PartialEq)]
pub struct Corrupt;

/// Whether an unfinished record may yet be finished.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Producers {
    /// The producers are alive, so stop at an unfinished record.
    Running,
    /// Their process is gone, so skip unfinished records.
    Dead,
}

/// The consumer's position, kept where producers cannot reach it.
#[derive(Debug, Default)]
pub struct Consumer {
    position: u64,
    blank_words: u64,
}

impl Consumer {
    /// Hands `take` the records reserved before the call, in order, until it breaks. Returns how
    /// many words were consumed.
    #[inline]
    pub fn drain(
        &mut self,
        ring: Ring,
        producers: Producers,
        scratch: &mut Scratch,
        take: impl FnMut(u64, &[u64]) -> ControlFlow<()>,
    ) -> Result<u64, Corrupt> {
        let start = self.position;
        self.drain_to(ring, ring.reserved(), producers, scratch, take)?;
        Ok(self.position.wrapping_sub(start))
    }

    /// Reads up to an end that the ring once had. Returns whether it got there without a break.
    #[inline(always)]
    pub(crate) fn drain_to(
        &mut self,
        ring: Ring,
        end: u64,
        producers: Producers,
        scratch: &mut Scratch,
        mut take: impl FnMut(u64, &[u64]) -> ControlFlow<()>,
    ) -> Result<bool, Corrupt> {
        let (start, unread) = (self.position, ring.reserved().wrapping_sub(self.position));
        let wanted = end.saturating_sub(start);
        if unread > ring.capacity() || wanted > unread || ring.consumed() != start {
            return Err(Corrupt);
        } else if wanted == 0 {
            return Ok(true);
        }
        let mut flow = ControlFlow::Continue(());
        while self.position != end && flow.is_continue() {
            // Pairs with the releasing store that commits the record.
            let header = Header(ring.word(self.position).load(Acquire));
            if !header.is_committed() && producers == Producers::Running {
                break;
            }
            if header.0 == 0 {
                self.blank_words += 1;
                self.position = self.position.wrapping_add(1);
                continue;
            }
            if header.words() == 0 || header.words() > end.wrapping_sub(self.position) {
                return Err(Corrupt);
            }
            let body = &mut scratch[..header.words() as usize - 1];
            ring.word(self.position).store(0, Relaxed);
            for (copy, offset) in body.iter_mut().zip(1..) {
                let word = ring.word(self.position.wrapping_add(offset));
                *copy = word.load(Relaxed);
                word.store(0, Relaxed);
            }
            self.position = self.position.wrapping_add(header.words());
            if header.is_committed() {
                flow = take(header.tag(), body);
            }
        }
        // Pairs with the acquiring load in `reserve`.
        ring.cursors.consumed.0.store(self.position, Release);
        Ok(self.position == end && flow.is_continue())
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Reserved words that dead producers left empty. A kill leaves a few; many mean that something
    /// erased records.
    pub fn blank_words(&self) -> u64 {
        self.blank_words
    }
}
