//! Follows the kernel's counters that limit how much of its unmeasured memory a process has touched.
//!
//! The limits hold only if the counters were read before the slice began. The collector can be
//! several slices behind the process, so a reading is used only once the ring has been read up to it.

use crate::live_set::TouchLimits;
use crate::system::memory_status::{self, MemoryStatus};
use crate::system::page_faults::{MachineFaults, PageFaults};
use crate::system::process_handle::ProcessHandle;

/// The kernel updates its count of resident pages in batches, so the high-water mark may be this low.
const RSS_COUNT_ERROR: u64 = 1 << 20;

/// The counters at one moment.
#[derive(Clone, Copy, Default)]
pub struct CounterReading {
    pub faults: PageFaults,
    file_backed: u64,
}

impl CounterReading {
    pub fn of_process(process: &ProcessHandle, machine: Option<MachineFaults>) -> Self {
        let file_backed = memory_status::file_backed_bytes(process.key.pid).unwrap_or(0);
        Self { faults: PageFaults::of_process(process, machine), file_backed }
    }
}

#[derive(Default)]
pub struct Counters {
    /// From before the current slice began.
    baseline: CounterReading,
    /// The latest reading that precedes all unread events.
    confirmed: Option<CounterReading>,
    unconfirmed: Option<CounterReading>,
}

impl Counters {
    /// `baseline` is from before the process's first event.
    pub fn new(baseline: CounterReading) -> Self {
        Self { baseline, ..Self::default() }
    }

    pub fn add_reading(&mut self, reading: CounterReading) {
        self.unconfirmed = Some(reading);
    }

    /// Called when all that the process wrote before the latest reading has been read.
    pub fn confirm_reading(&mut self) {
        self.confirmed = self.unconfirmed.take().or(self.confirmed);
    }

    pub fn begin_slice(&mut self) {
        self.baseline = self.confirmed.take().unwrap_or(self.baseline);
    }

    /// The most memory that the process can have touched for the first time in this slice.
    pub fn touched_bytes(&self, process: &ProcessHandle) -> Option<u64> {
        PageFaults::of_process(process, MachineFaults::read()).touched_since(self.baseline.faults)
    }

    /// The limits for this slice. `shared` is the shared memory in the live set, or none if the
    /// process no longer runs this program.
    pub fn touch_limits(&self, process: &ProcessHandle, shared: Option<u64>) -> TouchLimits {
        let most_held = || {
            let (shared, pid) = (shared?, process.key.pid);
            let file_backed = memory_status::file_backed_bytes(pid)?.min(self.baseline.file_backed);
            Some(
                (MemoryStatus::of(pid)?.high_water_mark? + shared + RSS_COUNT_ERROR)
                    .saturating_sub(file_backed),
            )
        };
        TouchLimits { newly_touched: self.touched_bytes(process), most_held: most_held() }
    }
}
