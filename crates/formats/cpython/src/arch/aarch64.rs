//! Pointers on aarch64.

/// The bits of a pointer that the processor ignores. An allocator may keep a tag there.
pub(crate) const TAG_BITS: usize = 0xff << 56;
