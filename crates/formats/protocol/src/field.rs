//! How the fields of an event become words.

use leakscan_kinds::{EpochSource, MemoryKind, Named, NoticeKind};
use leakscan_ring::Body;

use crate::StackId;

/// A value that can be part of an event.
pub trait Field<'a>: Sized {
    fn words(&self) -> usize {
        1
    }
    fn write(&self, body: &mut Body);
    fn read(words: &mut &'a [u64]) -> Option<Self>;
}

/// Implements [`Field`] for a type that fits one word.
macro_rules! word_field {
    ($type:ty, |$value:ident| $pack:expr, |$word:ident| $unpack:expr) => {
        impl $crate::field::Field<'_> for $type {
            fn write(&self, body: &mut leakscan_ring::Body) {
                let $value = *self;
                body.push($pack);
            }

            fn read(words: &mut &[u64]) -> Option<Self> {
                let $word = *words.split_off_first()?;
                $unpack
            }
        }
    };
}

/// Declares an enum without data that is a [`Field`].
macro_rules! field_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        $crate::field::word_field!($name, |value| value as u64, |word| Self::ALL.get(word as usize).copied());
    };
}

pub(crate) use {field_enum, word_field};

fn variant<T: Named>(index: u64) -> Option<T> {
    T::ALL.get(index as usize).copied()
}

word_field!(u64, |value| value, |word| Some(word));
word_field!(u32, |value| value.into(), |word| word.try_into().ok());
word_field!(u16, |value| value.into(), |word| word.try_into().ok());
word_field!(u8, |value| value.into(), |word| word.try_into().ok());
word_field!(bool, |value| value.into(), |word| (word < 2).then_some(word == 1));
word_field!(EpochSource, |value| value as u64, |word| variant(word).filter(|&source| source != Self::Time));
word_field!(MemoryKind, |value| value as u64, |word| variant(word));
word_field!(NoticeKind, |value| value as u64, |word| variant(word));
word_field!(StackId, |value| value.0, |word| Some(StackId(word)));

impl<'a> Field<'a> for &'a [u64] {
    fn words(&self) -> usize {
        1 + self.len()
    }

    fn write(&self, body: &mut Body) {
        body.push(self.len() as u64);
        self.iter().for_each(|word| body.push(*word));
    }

    fn read(words: &mut &'a [u64]) -> Option<Self> {
        let length = u64::read(words)? as usize;
        words.split_off(..length)
    }
}

impl<'a> Field<'a> for &'a [u8] {
    fn words(&self) -> usize {
        1 + self.len().div_ceil(8)
    }

    fn write(&self, body: &mut Body) {
        body.push(self.len() as u64);
        for piece in self.chunks(8) {
            let mut word = [0; 8];
            word.iter_mut().zip(piece).for_each(|(slot, byte)| *slot = *byte);
            body.push(u64::from_ne_bytes(word));
        }
    }

    fn read(words: &mut &'a [u64]) -> Option<Self> {
        let length = u64::read(words)? as usize;
        let held = words.split_off(..length.div_ceil(8))?;
        // SAFETY: `held` covers at least `length` initialized bytes, and bytes need no alignment.
        Some(unsafe { core::slice::from_raw_parts(held.as_ptr().cast(), length) })
    }
}
