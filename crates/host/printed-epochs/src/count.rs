//! Deciding whether a mention of an epoch begins one.
//!
//! Programs mention epochs in several places: a heading, each step's log line, the checkpoint that
//! was restored, the settings. One style of mention leads the count. Another takes over only by
//! advancing while the leader stands still.

use core::num::NonZeroU8;

use crate::mention::{MAX_NUMBER, Mention};

#[derive(Clone, Copy)]
struct Seen {
    style: NonZeroU8,
    number: u32,
}

/// It packs into one word, so that threads can share it. Zero is a count that has seen nothing.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    leader: Option<Seen>,
    rival: Option<Seen>,
}

impl Count {
    pub fn unpack(bits: u64) -> Self {
        let half = |bits: u32| {
            NonZeroU8::new((bits >> 24) as u8).map(|style| Seen { style, number: bits & MAX_NUMBER })
        };
        Self { leader: half(bits as u32), rival: half((bits >> 32) as u32) }
    }

    pub fn pack(self) -> u64 {
        let half =
            |seen: Option<Seen>| seen.map_or(0, |it| u64::from(it.style.get()) << 24 | u64::from(it.number));
        half(self.leader) | half(self.rival) << 32
    }

    /// Returns whether an epoch begins.
    pub fn observe(&mut self, Mention { number, has_total, style }: Mention) -> bool {
        let seen = Seen { style, number };
        let leader = match self.leader {
            Some(leader) if leader.style == style && number == leader.number => return false,
            Some(leader) if leader.style == style && (number > leader.number || number <= 1) => seen,
            _ if self.rival.is_some_and(|rival| rival.style == style && number > rival.number) => seen,
            Some(leader) if number == leader.number + 1 => Seen { number, ..leader },
            // A lone "epoch: 100" is more often a setting than a resumed run.
            None if number <= 1 || has_total => seen,
            _ => {
                self.rival = Some(seen);
                return false;
            }
        };
        *self = Self { leader: Some(leader), rival: None };
        true
    }
}
