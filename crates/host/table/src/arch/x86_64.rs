//! The cache hint of x86-64.

use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

/// Begins to load what is at that address, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: it is only a hint, and every x86-64 processor has it.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}
