//! Bounds a scan's time and memory.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use crate::Request;

/// The clock is read once in this many steps.
const STEPS_PER_CHECK: u32 = 1024;

/// Why a scan has not seen everything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Time,
    Room,
    Unreadable,
    OtherAllocator,
}

impl Limit {
    pub fn note(self) -> &'static str {
        match self {
            Self::Time => "the scan ran out of time",
            Self::Room => "the scan ran out of room",
            Self::Unreadable => "the scan could not read the process's memory",
            Self::OtherAllocator => {
                "with a malloc other than glibc's, the scan knows every block only with --exact"
            }
        }
    }
}

pub struct Budget<'a> {
    deadline: Instant,
    /// Reading ends earlier, so that there is time to use what was read.
    reading_deadline: Instant,
    is_cancelled: &'a AtomicBool,
    bytes_left: Cell<usize>,
    steps: Cell<u32>,
}

impl<'a> Budget<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        let now = Instant::now();
        Self {
            deadline: now + request.time_limit,
            reading_deadline: now + request.time_limit * 2 / 3,
            is_cancelled: request.is_cancelled,
            bytes_left: Cell::new(request.max_bytes),
            steps: Cell::new(0),
        }
    }

    /// For searches whose failure only costs a name, and must leave time for the rest.
    pub fn deadline(&self) -> Instant {
        let now = Instant::now();
        now + self.deadline.saturating_duration_since(now) / 2
    }

    /// Counts a step that takes nanoseconds.
    #[inline]
    pub fn step(&self) -> Result<(), Limit> {
        self.steps.set(self.steps.get().wrapping_add(1));
        if self.steps.get().is_multiple_of(STEPS_PER_CHECK) { self.check_time(self.deadline) } else { Ok(()) }
    }

    /// Called before a read of the process's memory.
    pub fn may_read(&self) -> Result<(), Limit> {
        self.check_time(self.reading_deadline)
    }

    #[inline]
    pub fn take_bytes(&self, bytes: usize) -> Result<(), Limit> {
        self.bytes_left.set(self.bytes_left.get().checked_sub(bytes).ok_or(Limit::Room)?);
        Ok(())
    }

    fn check_time(&self, deadline: Instant) -> Result<(), Limit> {
        if self.is_cancelled.load(Relaxed) || Instant::now() > deadline { Err(Limit::Time) } else { Ok(()) }
    }
}
