//! Raw reads of the interpreter's memory.

/// The `T` that lies `offset` bytes into the structure at `address`.
///
/// # Safety
/// Those bytes are readable, and any bit pattern is a `T`.
#[inline(always)]
pub(crate) unsafe fn read_field<T: Copy>(address: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address.wrapping_add(offset) as *const T).read_unaligned() }
}

/// Whether a word could point to a structure: aligned, past the null page and in user space.
#[inline(always)]
pub(crate) fn is_plausible(address: usize) -> bool {
    const NEVER_SET: usize = 0xff00_0000_0000_0007 & !crate::arch::TAG_BITS;
    address & NEVER_SET == 0 && address & !crate::arch::TAG_BITS >= 4096
}
