//! Deciding whether a mention of an epoch begins one.
//!
//! Programs mention epochs in several places: a heading, each step's log line, the checkpoint that was
//! restored, the settings. Each has its own wording, or style. The count follows one style, the current
//! one. Another style is a candidate, and takes over only if its number rises while that of the current one
//! does not.

use core::num::NonZeroU8;

use crate::mention::{MAX_NUMBER, Mention};

#[derive(Clone, Copy)]
struct SeenMention {
    style: NonZeroU8,
    number: u32,
}

/// The last mention in the current style and in the candidate style. It packs into one word, so that
/// threads can share it, and zero means that nothing has been seen.
#[derive(Clone, Copy)]
pub(crate) struct EpochCounter {
    current: Option<SeenMention>,
    candidate: Option<SeenMention>,
}

impl EpochCounter {
    pub fn unpack(bits: u64) -> Self {
        let half = |bits: u32| {
            NonZeroU8::new((bits >> 24) as u8).map(|style| SeenMention { style, number: bits & MAX_NUMBER })
        };
        Self { current: half(bits as u32), candidate: half((bits >> 32) as u32) }
    }

    pub fn pack(self) -> u64 {
        let half = |seen: Option<SeenMention>| {
            seen.map_or(0, |it| u64::from(it.style.get()) << 24 | u64::from(it.number))
        };
        half(self.current) | half(self.candidate) << 32
    }

    /// Returns whether an epoch begins.
    pub fn observe_mention(&mut self, Mention { number, has_total, style }: Mention) -> bool {
        let seen = SeenMention { style, number };
        let current = match self.current {
            Some(current) if current.style == style && number == current.number => return false,
            Some(current) if current.style == style && (number > current.number || number <= 1) => seen,
            _ if self
                .candidate
                .is_some_and(|candidate| candidate.style == style && number > candidate.number) =>
            {
                seen
            }
            Some(current) if number == current.number + 1 => SeenMention { number, ..current },
            // A lone "epoch: 100" is more often a setting than a resumed run.
            None if number <= 1 || has_total => seen,
            _ => {
                self.candidate = Some(seen);
                return false;
            }
        };
        *self = Self { current: Some(current), candidate: None };
        true
    }
}
