//! The limits of one scan.

use core::time::Duration;

/// The limit is on processor time, so that a busy machine does not cut the scan short.
const TIME: Duration = Duration::from_secs(20);
/// Reading the clock costs as much as a few dozen steps.
const STEPS_PER_READING: u32 = 4096;

/// Why a scan has not seen everything.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum IncompleteScan {
    Time,
    Room,
    /// The cycle collector's lists were not found.
    Lists,
    Interpreters,
    /// The references of some object could not be read.
    Fault,
    /// Some object may have been half changed.
    Busy,
}

impl IncompleteScan {
    pub fn explanation(self) -> &'static [u8] {
        match self {
            Self::Time => b"the scan ran out of time before it found a holder",
            Self::Room => b"the scan ran out of room for objects before it found a holder",
            Self::Lists => b"the scan could not list this interpreter's objects",
            Self::Interpreters => b"the scan saw only one of the process's interpreters",
            Self::Fault => b"the scan found no holder, but there were objects that it could not read",
            Self::Busy => b"the scan found no holder, but Python was in the middle of its work",
        }
    }
}

pub struct Budget {
    deadline: Duration,
    steps: u32,
    is_late: bool,
    incomplete: Option<IncompleteScan>,
    is_cut_short: bool,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            deadline: processor_time() + TIME,
            steps: 0,
            is_late: false,
            incomplete: None,
            is_cut_short: false,
        }
    }

    /// Counts work, in steps of about one reference. False once the time is up.
    #[inline(always)]
    pub fn spend_steps(&mut self, steps: u32) -> bool {
        self.steps += steps;
        if self.steps >= STEPS_PER_READING {
            self.steps = 0;
            self.is_late = processor_time() > self.deadline;
            if self.is_late {
                self.mark_incomplete(IncompleteScan::Time);
            }
        }
        !self.is_late
    }

    pub fn mark_incomplete(&mut self, reason: IncompleteScan) {
        self.incomplete.get_or_insert(reason);
        self.is_cut_short |= !matches!(reason, IncompleteScan::Fault | IncompleteScan::Busy);
    }

    /// Whether it has missed more than a few objects. A missed reference makes no object look like garbage.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    pub fn incomplete_reason(&self) -> Option<IncompleteScan> {
        self.incomplete
    }
}

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
