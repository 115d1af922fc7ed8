//! What a candidate costs. It is measured, since it ranges from 50 ns with warm caches to 10 µs in an import.

use core::cell::Cell;
use core::time::Duration;

/// Reading the clock is costly too, so only one candidate in this many is measured. It is prime, so as not to
/// fall in step with a loop.
const PERIOD: u8 = 13;
/// A measurement moves the average by one part in this many.
const SMOOTHING: u32 = 8;
/// A longer one means that the thread had to wait, as on a busy machine.
const LONGEST: Duration = Duration::from_micros(20);

/// A thread's running average. Valid when zeroed.
pub struct Effort {
    sum: Cell<u32>,
    until_measurement: Cell<u8>,
}

impl Effort {
    /// Whether the next candidate should be measured.
    #[inline(always)]
    pub fn wants_measurement(&self) -> bool {
        let left = self.until_measurement.get();
        self.until_measurement.set(left.checked_sub(1).unwrap_or(PERIOD - 1));
        left == 0
    }

    /// Notes how long it took to find a candidate's site, to decide on it and perhaps to record it.
    pub fn add_measurement(&self, time: Duration) {
        self.sum.set(self.sum.get() - self.sum.get() / SMOOTHING + time.min(LONGEST).subsec_nanos());
    }

    #[inline(always)]
    pub(crate) fn nanoseconds(&self) -> u64 {
        (self.sum.get() / SMOOTHING).into()
    }
}
