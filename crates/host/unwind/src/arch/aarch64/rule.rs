//! The rule for a frame on aarch64, where a function saves its return address wherever it likes, or not at all.

use crate::rule::{Base, FrameLayout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UnwindRule {
    pub base: Base,
    /// How many words below the caller's stack pointer its frame pointer is saved. Zero if it is not.
    pub saved_fp: u32,
    /// The same for the return address, which is otherwise in the link register.
    saved_return: u32,
    /// The offset, in words.
    words: u32,
}

// The kinds of packed rules. The two with a record have the frame pointer just below the return address.
const SP_WITHOUT_FP: u32 = 0;
const SP_WITH_RECORD: u32 = 1;
const FP_WITH_RECORD: u32 = 2;
const NO_FRAME: u32 = 3;
const KIND_MASK: u32 = 3;
/// Clang saves the return address near the top of a frame, and GCC near the bottom. This says which end its
/// place is counted from. With `NO_FRAME`, it means a signal.
const FROM_BOTTOM: u32 = 1 << 2;
const PLACE_SHIFT: u32 = 3;
const PLACES: u32 = 1 << 6;
const SIZE_SHIFT: u32 = PLACE_SHIFT + PLACES.ilog2();

impl UnwindRule {
    pub const END: Self = Self { base: Base::End, saved_fp: 0, saved_return: 0, words: 0 };
    pub const SIGNAL: Self = Self { base: Base::Signal, ..Self::END };

    pub const PACKED_BITS: u32 = 21;

    pub fn new(FrameLayout { base, words, saved_fp, saved_return }: FrameLayout) -> Option<Self> {
        (base != Base::Realigned).then_some(Self { base, saved_fp, saved_return, words })
    }

    /// Where the function keeps its return address, if that is on the stack.
    #[inline(always)]
    pub fn return_address_slot(self, caller_sp: u64) -> Option<u64> {
        (self.saved_return != 0).then(|| caller_sp.wrapping_sub(8 * u64::from(self.saved_return)))
    }

    #[inline(always)]
    pub fn offset(self) -> u64 {
        u64::from(self.words) * 8
    }

    /// The rule in `PACKED_BITS` bits. That fits what compilers make of frames under 64 KiB.
    pub fn pack(self) -> Option<u32> {
        // The stack pointer is a multiple of two words.
        let (kind, size) = match (self.base, self.saved_fp) {
            (Base::Sp, 0) => (SP_WITHOUT_FP, self.words / 2),
            (Base::Sp, _) => (SP_WITH_RECORD, self.words / 2),
            (Base::Fp, _) => (FP_WITH_RECORD, self.words),
            (Base::Signal, _) => (NO_FRAME | FROM_BOTTOM, 0),
            (Base::End | Base::Realigned, _) => (NO_FRAME, 0),
        };
        let place = match self.saved_return {
            from_top @ ..PLACES => from_top << PLACE_SHIFT,
            from_top => FROM_BOTTOM | self.words.checked_sub(from_top)? << PLACE_SHIFT,
        };
        let bits = (kind | place | size << SIZE_SHIFT) & ((1 << Self::PACKED_BITS) - 1);
        (Self::unpack(bits) == self).then_some(bits)
    }

    /// Undoes `pack`, ignoring any higher bits.
    #[inline(always)]
    pub fn unpack(bits: u32) -> Self {
        let (place, size) = ((bits >> PLACE_SHIFT) % PLACES, (bits % (1 << Self::PACKED_BITS)) >> SIZE_SHIFT);
        let (base, words) = match bits & KIND_MASK {
            NO_FRAME => return if bits & FROM_BOTTOM == 0 { Self::END } else { Self::SIGNAL },
            FP_WITH_RECORD => (Base::Fp, size),
            _ => (Base::Sp, 2 * size),
        };
        let saved_return = if bits & FROM_BOTTOM == 0 { place } else { words.wrapping_sub(place) };
        let saved_fp = if bits & KIND_MASK == SP_WITHOUT_FP { 0 } else { saved_return.wrapping_add(1) };
        Self { base, saved_fp, saved_return, words }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survives_packing(base: Base, words: u32, saved_fp: u32, saved_return: u32) -> bool {
        let rule = UnwindRule { base, saved_fp, saved_return, words };
        rule.pack().is_some_and(|bits| UnwindRule::unpack(bits | u32::MAX << UnwindRule::PACKED_BITS) == rule)
    }

    #[test]
    fn the_frames_of_both_compilers_fit_the_cache() {
        for words in (4..8192).step_by(2) {
            assert!(survives_packing(Base::Sp, words, words, words - 1), "GCC's record is at the bottom");
            assert!(survives_packing(Base::Sp, words, 0, words - 2), "without frame pointers");
            assert!(survives_packing(Base::Sp, words, 4, 3), "Clang's is near the top");
        }
        assert!(survives_packing(Base::Fp, 9, 9, 8) && survives_packing(Base::Sp, 0, 0, 0));
        assert!(survives_packing(Base::End, 0, 0, 0) && survives_packing(Base::Signal, 0, 0, 0));
    }

    #[test]
    fn other_frames_are_left_out_of_it() {
        for (words, saved_fp, saved_return) in [(8192, 2, 1), (1000, 501, 500), (8, 6, 1), (7, 2, 1)] {
            assert_eq!(UnwindRule { base: Base::Sp, saved_fp, saved_return, words }.pack(), None);
        }
    }
}
