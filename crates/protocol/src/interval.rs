//! The sampling interval, and the weight that it gives a block.

/// Blocks from this size up are always recorded, and count by their resident part.
pub const LARGE_BLOCK: usize = 256 << 10;

/// The mean number of bytes between samples, as the upper half of an `f32`. A block of `size`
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
        Self(((bytes as f32).to_bits() >> 16) as u16)
    }

    /// The interval in bytes.
    #[inline]
    pub fn bytes(self) -> u64 {
        f32::from_bits(u32::from(self.0) << 16) as u64
    }
}
