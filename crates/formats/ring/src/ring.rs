//! The shared memory, and the producers' side.

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU64, fence};
use crate::header::{Header, MAX_BODY_WORDS};

/// Keeps a cursor off the other's cache line, and off the line that is prefetched with it.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Cursor(pub AtomicU64);

/// How many words were ever reserved and consumed. Valid when zeroed.
#[derive(Default)]
#[repr(C)]
pub struct Cursors {
    pub(crate) reserved: Cursor,
    pub(crate) consumed: Cursor,
}

/// A view of a ring's memory.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub(crate) cursors: &'a Cursors,
    words: &'a [AtomicU64],
}

/// There is no room for the record now.
#[derive(Debug, Eq, PartialEq)]
pub struct Full;

/// A record is in the ring.
#[derive(Debug)]
pub struct Written {
    /// It ended in a new quarter of the ring: time to wake a sleeping consumer.
    pub wake_consumer: bool,
}

/// The body of a record that is being written.
pub struct Body<'a> {
    ring: Ring<'a>,
    next: u64,
    end: u64,
}

impl Body<'_> {
    /// Appends a word, unless the body is full.
    #[inline]
    pub fn push(&mut self, word: u64) {
        if self.next != self.end {
            self.ring.word(self.next).store(word, Relaxed);
            self.next = self.next.wrapping_add(1);
        }
    }
}

impl<'a> Ring<'a> {
    /// None unless the number of words is a power of two. They must be zero at first.
    #[inline]
    pub fn new(cursors: &'a Cursors, words: &'a [AtomicU64]) -> Option<Self> {
        words.len().is_power_of_two().then_some(Self { cursors, words })
    }

    /// Writes one record, whose body `fill` supplies. Never waits.
    #[inline]
    pub fn try_write(
        self,
        tag: u64,
        body_words: usize,
        fill: impl FnOnce(&mut Body),
    ) -> Result<Written, Full> {
        if body_words > MAX_BODY_WORDS {
            return Err(Full);
        }
        let header = Header::pending(body_words + 1);
        let (start, end) = self.reserve(body_words as u64 + 1)?;
        if body_words > 0 {
            // The length goes first, so that the consumer can skip the record if this thread is killed.
            self.word(start).store(header.0, Relaxed);
            fence(Release);
            fill(&mut Body { ring: self, next: start.wrapping_add(1), end });
        }
        // Pairs with the consumer's acquiring load of the header.
        self.word(start).store(header.commit(tag).0, Release);
        Ok(Written { wake_consumer: start ^ end >= self.capacity() / 4 })
    }

    /// Pairs with the exchange in `reserve`: what those records' writers did before is visible.
    pub(crate) fn reserved(self) -> u64 {
        self.cursors.reserved.0.load(Acquire)
    }

    pub(crate) fn consumed(self) -> u64 {
        self.cursors.consumed.0.load(Relaxed)
    }

    #[inline]
    fn reserve(self, words: u64) -> Result<(u64, u64), Full> {
        let reserved = &self.cursors.reserved.0;
        loop {
            // Pairs with the consumer's releasing store: the words that it freed are zero again.
            // Read first, so that `start` is never behind it.
            let consumed = self.cursors.consumed.0.load(Acquire);
            let start = reserved.load(Relaxed);
            let end = start.wrapping_add(words);
            if end.wrapping_sub(consumed) > self.capacity() {
                return Err(Full);
            }
            if reserved.compare_exchange(start, end, Release, Relaxed).is_ok() {
                return Ok((start, end));
            }
        }
    }

    #[inline]
    pub(crate) fn capacity(self) -> u64 {
        self.words.len() as u64
    }

    #[inline]
    pub(crate) fn word(self, position: u64) -> &'a AtomicU64 {
        &self.words[position as usize & (self.words.len() - 1)]
    }
}
