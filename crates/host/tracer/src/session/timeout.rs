//! How long the host waits for the collector.

use core::time::Duration;

use crate::sys;

/// How long to wait for a collector that is alive but makes no progress.
pub const TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for one that is busy with something else, as on a loaded machine or a slow disk.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Measures a wait, leaving out time for which the whole job was suspended.
pub struct Stopwatch {
    last: Duration,
    pub total: Duration,
}

impl Stopwatch {
    /// A longer gap between two readings is taken to be a suspension, so a wait must read more often than
    /// this.
    pub const LONGEST_STEP: Duration = Duration::from_millis(200);

    pub fn new() -> Self {
        Self { last: sys::now(), total: Duration::ZERO }
    }

    pub fn read_elapsed(&mut self) -> Duration {
        let now = sys::now();
        self.total = self.total.saturating_add(now.saturating_sub(self.last).min(Self::LONGEST_STEP));
        self.last = now;
        self.total
    }
}
