//! Random draws in integers, since the host may have unmasked floating-point exceptions.

use core::cell::Cell;

use leakscan_protocol::Chance;

/// Fixed-point numbers here have this many bits after the point.
const POINT: u32 = 24;
const TABLE_BITS: u32 = 6;

/// The binary logarithms of evenly spaced numbers from one to two.
#[expect(clippy::indexing_slicing, reason = "it runs in the compiler")]
static LOGARITHMS: [u32; (1 << TABLE_BITS) + 1] = {
    let (mut table, mut index) = ([1 << POINT; _], 0);
    while index < 1 << TABLE_BITS {
        table[index] =
            binary_logarithm(((1 << TABLE_BITS) + index as u128) << (63 - TABLE_BITS), POINT) as u32;
        index += 1;
    }
    table
};

/// For each number of halvings, how many failures in a row are together as likely as one half.
#[expect(clippy::indexing_slicing, reason = "it runs in the compiler")]
static HALF_LIVES: [u64; Chance::MAX_HALVINGS as usize + 1] = {
    const BITS: u32 = 56;
    let (mut table, mut halvings) = ([0; _], 1);
    while halvings < table.len() {
        let twice_the_chance_of_failure = (1 << 64) - (1 << (64 - halvings));
        let per_failure = (1 << BITS) - binary_logarithm(twice_the_chance_of_failure, BITS);
        table[halvings] = ((1 << (BITS + POINT)) / per_failure) as u64;
        halvings += 1;
    }
    table
};

/// That many bits of the logarithm of a number from one to two, which has 63 bits after the point. Each
/// squaring gives one bit.
const fn binary_logarithm(mut number: u128, bits: u32) -> u128 {
    let (mut logarithm, mut done) = (0, 0);
    while done < bits {
        number *= number;
        let bit = number >> 127;
        number >>= 63 + bit;
        (logarithm, done) = (logarithm << 1 | bit, done + 1);
    }
    logarithm
}

/// SplitMix64.
pub struct Random(Cell<u64>);

impl Random {
    #[inline(always)]
    pub fn is_seeded(&self) -> bool {
        self.0.get() != 0
    }

    pub fn seed(&self, seed: u64) {
        self.0.set(seed);
        self.0.set(self.next_bits() | 1);
    }

    #[inline(always)]
    fn next_bits(&self) -> u64 {
        self.0.set(self.0.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let bits = self.0.get();
        let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }

    /// True with that chance.
    #[inline(always)]
    pub fn succeeds(&self, chance: Chance) -> bool {
        chance == Chance::CERTAIN || self.next_bits().leading_zeros() >= chance.halvings()
    }

    /// Geometrically distributed: the logarithm of a uniform number, scaled and rounded down.
    #[inline]
    pub fn failures_before_success(&self, chance: Chance) -> u32 {
        let uniform = self.next_bits() | 1;
        let mantissa = uniform << uniform.leading_zeros() << 1;
        let (index, between) = ((mantissa >> (64 - TABLE_BITS)) as usize, mantissa << TABLE_BITS >> 32);
        let at = |index: usize| LOGARITHMS.get(index).map_or(0, |value| u64::from(*value));
        let fraction = at(index) + (((at(index + 1) - at(index)) * between) >> 32);
        let half_lives = (u64::from(uniform.leading_zeros() + 1) << POINT) - fraction;
        let half_life = HALF_LIVES.get(chance.halvings() as usize).copied().unwrap_or(0);
        ((u128::from(half_lives) * u128::from(half_life)) >> (2 * POINT)) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_countdown_ends_as_often_as_its_chance_says() {
        const DRAWS: u32 = 400_000;
        let random = Random(Cell::new(1));
        for chance in [1, 2, 5, 12, Chance::MAX_HALVINGS].map(Chance::from_halvings) {
            let lengths = (0..DRAWS).map(|_| f64::from(random.failures_before_success(chance)) + 1.0);
            let ratio = lengths.sum::<f64>() / f64::from(DRAWS) / chance.weight() as f64;
            assert!((ratio - 1.0).abs() < 0.005, "{chance:?}: {ratio}");
        }
    }
}
