//! How to get from a function's registers to its caller's.

/// What the caller's stack pointer (DWARF's canonical frame address) is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Base {
    /// The stack pointer plus the offset.
    Sp = 0,
    /// The frame pointer plus the offset.
    Fp = 1,
    /// The word stored at the frame pointer less the offset: GCC's way to realign a stack.
    Realigned = 2,
    /// The context that the kernel saved for a signal handler.
    Signal = 3,
    /// There is no caller, or no way to find it.
    End = 4,
}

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
