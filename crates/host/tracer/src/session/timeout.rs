//! How long the host waits for the collector.

use core::time::Duration;

use crate::sys;

/// How long a collector that lives but does not move is waited for.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// How long one is waited for that works on something else, as on a busy machine or a slow disk.
pub const BUSY_PATIENCE: Duration = Duration::from_secs(30);

/// Measures a wait, leaving out time for which the whole job was suspended.
pub struct Stopwatch {
    last: Duration,
    pub total: Duration,
}

impl Stopwatch {
    /// Waits must read the watch more often than this.
    const LONGEST_STEP: Duration = Duration::from_millis(200);

    pub fn new() -> Self {
        Self { last: sys::now(), total: Duration::ZERO }
    }

    pub fn read(&mut self) -> Duration {
        let now = sys::now();
        self.total = self.total.saturating_add(now.saturating_sub(self.last).min(Self::LONGEST_STEP));
        self.last = now;
        self.total
    }
}
