//! The size classes of the fast path.

/// A number below 64 that is the same for all sizes between two powers of two, and for no others.
#[inline(always)]
pub(crate) fn index_of_size(size: usize) -> usize {
    (size | 1).leading_zeros() as usize
}
