//! What a process has allocated, freed since or not.

use super::TallyId;

/// The allocations since the last slice.
#[derive(Default)]
pub(crate) struct Allocated {
    /// By their weight.
    pub bytes: u64,
    /// How many were recorded.
    pub count: u64,
    /// The stack of one of them. Each had the same chance.
    pub drawn: Option<TallyId>,
    /// The drawn one stays until the count passes this.
    kept_until: u64,
}

impl Allocated {
    #[inline(always)]
    pub fn add(&mut self, tally: TallyId, bytes: u64) {
        self.bytes = self.bytes.wrapping_add(bytes);
        self.count += 1;
        if self.count > self.kept_until {
            self.draw(tally);
        }
    }

    /// Reservoir sampling with one place. The nth allocation is still in it after m with a chance of n/m,
    /// so one random number says how many can be skipped.
    #[cold]
    fn draw(&mut self, tally: TallyId) {
        self.drawn = Some(tally);
        self.kept_until = (self.count as f64 / fastrand::f64()) as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_allocation_is_as_likely_to_be_drawn() {
        fastrand::seed(1);
        let mut draws = [0; 10];
        for _ in 0..10_000 {
            let mut allocated = Allocated::default();
            (0..10).for_each(|index| allocated.add(TallyId(index), 8));
            draws[allocated.drawn.unwrap().0 as usize] += 1;
        }
        assert!(draws.iter().all(|count| (850..1150).contains(count)), "{draws:?}");
    }
}
