//! The one instruction of the fast path that the compiler would choose badly.

/// A number below 64 that is the same for all sizes between two powers of two, and for no others.
///
/// It is the count of leading zeros where the processor has `lzcnt`. Older ones run the same bytes as `bsr`,
/// which gives the highest bit's position. The compiler always emits `bsr`, which is slow on AMD's.
#[inline(always)]
pub(crate) fn index_of_size(size: usize) -> usize {
    let mut index = size | 1;
    // SAFETY: it only changes that register, and both instructions give 0 to 63 for a word that is not zero.
    unsafe {
        core::arch::asm!("lzcnt {0}, {0}", inout(reg) index, options(pure, nomem, nostack));
        core::hint::assert_unchecked(index < usize::BITS as usize);
    }
    index
}
