//! The sampling interval, and the weight that it gives a block.

/// Blocks from this size up are always recorded, and count by their resident part.
pub const LARGE_BLOCK: usize = 256 << 10;

/// The mean number of bytes between samples, as ten bits and a shift. A block of `size`
/// bytes is sampled with probability `1 - exp(-size / interval)`.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[repr(transparent)]
pub struct Interval(pub(crate) u16);

impl Interval {
    /// Every block is recorded.
    pub const NONE: Self = Self(0);

    /// The nearest interval at or below that many bytes.
    #[inline]
    pub fn new(bytes: u64) -> Self {
        let shift = (u64::BITS - bytes.leading_zeros()).saturating_sub(10);
        Self((shift << 10) as u16 | (bytes >> shift) as u16)
    }

    /// The interval in bytes.
    #[inline]
    pub fn bytes(self) -> u64 {
        u64::from(self.0 & 0x3ff) << (self.0 >> 10)
    }
}
