//! Hashes a stack from its outer end, so that stacks which share that end share their definitions too.

use leakscan_protocol::{Event, SEGMENT_WORDS, StackId};

use crate::generation::Generation;
use crate::session;

/// For each word of a stack, the id of the stack from its outer end to there.
pub struct Prefixes<const N: usize>([StackId; N]);

impl<const N: usize> Prefixes<N> {
    #[inline(always)]
    pub fn id_of_prefix(&self, words: usize) -> StackId {
        self.0.get(words.wrapping_sub(1)).copied().unwrap_or(StackId::NONE)
    }

    /// Hashes a stack whose first `unchanged` words are as they were last time.
    #[inline(always)]
    pub fn hash_words(&mut self, words: &[u64], unchanged: usize) {
        let kept = unchanged.min(words.len());
        let mut id = self.id_of_prefix(kept);
        for (word, prefix) in words.iter().skip(kept).zip(self.0.iter_mut().skip(kept)) {
            id = id.extend(*word);
            *prefix = id;
        }
    }

    /// Defines the segments that the collector lacks.
    pub fn send_segments(&self, words: &[u64], generation: Generation, prepare: impl Fn(u64)) {
        let id_after = |segments: usize| self.id_of_prefix((segments * SEGMENT_WORDS).min(words.len()));
        let all = words.len().div_ceil(SEGMENT_WORDS);
        let known = (1..=all).rfind(|segments| generation.is_defined(id_after(*segments))).unwrap_or(0);
        for (index, words) in words.chunks(SEGMENT_WORDS).enumerate().skip(known) {
            words.iter().for_each(|word| prepare(*word));
            session::emit_event(&Event::Segment { id: id_after(index + 1), outer: id_after(index), words });
            generation.mark_defined(id_after(index + 1));
        }
    }
}
