//! The rule for a frame on x86-64, where a call leaves its return address just below the caller's frame.

use crate::rule::{Base, FrameLayout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UnwindRule {
    pub base: Base,
    /// How many words below the caller's stack pointer its frame pointer is saved. Zero if it is not.
    pub saved_fp: u16,
    /// The offset, in words.
    pub words: u32,
}

impl UnwindRule {
    pub const END: Self = Self { base: Base::End, saved_fp: 0, words: 0 };
    pub const SIGNAL: Self = Self { base: Base::Signal, saved_fp: 0, words: 0 };

    pub const PACKED_BITS: u32 = 20;
    const SAVED_FP_SHIFT: u32 = 3;
    const WORDS_SHIFT: u32 = 6;

    pub fn new(FrameLayout { base, words, saved_fp, saved_return }: FrameLayout) -> Option<Self> {
        (saved_return == 1).then_some(Self { base, saved_fp: saved_fp.try_into().ok()?, words })
    }

    /// Where the function keeps its return address, if that is on the stack.
    #[inline(always)]
    pub fn return_address_slot(self, caller_sp: u64) -> Option<u64> {
        Some(caller_sp.wrapping_sub(8))
    }

    #[inline(always)]
    pub fn offset(self) -> u64 {
        u64::from(self.words) * 8
    }

    /// The rule in `PACKED_BITS` bits. That fits what compilers make of frames under 128 KiB.
    pub fn pack(self) -> Option<u32> {
        let fits = self.saved_fp < 1 << (Self::WORDS_SHIFT - Self::SAVED_FP_SHIFT)
            && self.words < 1 << (Self::PACKED_BITS - Self::WORDS_SHIFT);
        let saved_fp = u32::from(self.saved_fp) << Self::SAVED_FP_SHIFT;
        fits.then_some(self.base as u32 | saved_fp | self.words << Self::WORDS_SHIFT)
    }

    /// Undoes `pack`, ignoring any higher bits.
    #[inline(always)]
    pub fn unpack(bits: u32) -> Self {
        let base = match bits & 7 {
            0 => Base::Sp,
            1 => Base::Fp,
            2 => Base::Realigned,
            3 => Base::Signal,
            _ => Base::End,
        };
        let words = (bits & ((1 << Self::PACKED_BITS) - 1)) >> Self::WORDS_SHIFT;
        Self { base, saved_fp: (bits >> Self::SAVED_FP_SHIFT & 7) as u16, words }
    }
}
