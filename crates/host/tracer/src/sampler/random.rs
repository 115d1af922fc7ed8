//! Random draws without libm.

use core::cell::Cell;

use crate::sys;

/// SplitMix64. Seeds itself when zero.
pub struct Random(Cell<u64>);

impl Random {
    pub fn reseed(&self) {
        self.0.set(0);
    }

    fn next_bits(&self) -> u64 {
        if self.0.get() == 0 {
            self.0.set((sys::now().as_nanos() as u64).rotate_left(32) ^ (&raw const *self) as u64);
        }
        self.0.set(self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let bits = self.0.get();
        let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }

    /// Exponentially distributed. Computed in fixed point, since
    /// the host may have changed the rounding mode or unmasked floating-point exceptions.
    pub fn next_exponential(&self, mean: u64) -> u64 {
        const FRACTION_BITS: u32 = 24;
        const LN_2: u128 = 0xb172_17f8;
        // Minus the binary logarithm of a uniform number, one bit for each squaring.
        let uniform = self.next_bits() | 1;
        let mut mantissa = uniform << uniform.leading_zeros() >> 32;
        let mut fraction = 0;
        for _ in 0..FRACTION_BITS {
            mantissa *= mantissa;
            let bit = mantissa >> 63;
            mantissa >>= 31 + bit;
            fraction = fraction << 1 | bit;
        }
        let logarithm = (u64::from(uniform.leading_zeros() + 1) << FRACTION_BITS) - fraction;
        ((u128::from(logarithm) * LN_2 * u128::from(mean)) >> (FRACTION_BITS + 32)) as u64
    }
}
