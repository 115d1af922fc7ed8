//! Limits the work that the main thread does at a time, during which the job may wait and no ring is read.

use std::time::{Duration, Instant};

use super::cpu_clock::thread_cpu_time;

/// An amount of this thread's processor time. So a busy machine changes how long the work takes, and not
/// how much of it is done.
#[derive(Clone, Copy)]
pub struct Budget {
    ends: Duration,
    /// It cannot end before this, which is much cheaper to ask.
    earliest_end: Instant,
}

impl Budget {
    pub fn of(time: Duration) -> Self {
        Self { ends: thread_cpu_time() + time, earliest_end: Instant::now() + time }
    }

    /// One of so many equal parts of what is left.
    pub fn part(self, parts: usize) -> Self {
        Self::of(self.ends.saturating_sub(thread_cpu_time()) / parts.max(1) as u32)
    }

    pub fn is_spent(self) -> bool {
        Instant::now() >= self.earliest_end && thread_cpu_time() >= self.ends
    }
}
