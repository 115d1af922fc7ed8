//! Pointers on x86-64.

/// The bits of a pointer that the processor ignores. There are none.
pub(crate) const TAG_BITS: usize = 0;
