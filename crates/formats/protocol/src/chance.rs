//! The chance that a block had of being recorded, and the weight that this gives it.

/// Blocks from this size up count by their resident part.
pub const LARGE_BLOCK: usize = 256 << 10;

/// A chance of one in a power of two. The default is certainty.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
#[repr(transparent)]
pub struct Chance(u8);

impl Chance {
    /// Every such block is recorded.
    pub const CERTAIN: Self = Self(0);
    /// A chance is halved at most this many times, so none is zero.
    pub const MAX_HALVINGS: u32 = 24;

    /// One in two to the power of `halvings`, or the lowest chance if that is higher.
    #[inline(always)]
    pub fn from_halvings(halvings: u32) -> Self {
        Self(halvings.min(Self::MAX_HALVINGS) as u8)
    }

    /// How often certainty was halved.
    #[inline(always)]
    pub fn halvings(self) -> u32 {
        self.0.into()
    }

    /// How many blocks a recorded one stands for.
    #[inline(always)]
    pub fn weight(self) -> u64 {
        1 << self.0
    }

    /// What a recorded block of that size adds to the variance of an estimate.
    #[inline]
    pub fn variance(self, bytes: u64) -> u64 {
        bytes.saturating_mul(bytes).saturating_mul(self.weight() * (self.weight() - 1))
    }
}
