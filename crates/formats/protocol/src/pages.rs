//! The memory that hosts share with the collector. Any bytes are a valid value of these types.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::time::Duration;

use leakscan_ring::{Cursors, LANES, RingSet};

use crate::atomic::{AtomicU8, AtomicU32, AtomicU64};
use crate::{FixedText, HolderRequest, WorkCounters, futex};

/// Which allocations are recorded.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Sampling {
    /// As many as a budget allows.
    Adaptive,
    /// About one for this many bytes.
    Fixed(u64),
    /// All.
    Exact,
}

/// The run's settings. The collector checks and writes them before any host joins.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Settings {
    /// Nonzero with `--exact`.
    pub exact: u8,
    /// Nonzero unless injection into Python is off.
    pub inject: u8,
    /// Not zero if CUDA's pinned memory is followed.
    pub cuda: u8,
    /// With `--sample`, the bytes for each sample. Otherwise zero.
    pub interval: u64,
    /// The user's pattern for progress lines, or empty.
    pub epoch_pattern: FixedText<256>,
    /// The Python function that begins an epoch, or empty.
    pub epoch_function: FixedText<256>,
    /// The trace's absolute path.
    pub trace_path: FixedText<4096>,
}

impl Settings {
    /// Which allocations are recorded.
    #[inline]
    pub fn sampling(&self) -> Sampling {
        match (self.exact, self.interval) {
            (0, 0) => Sampling::Adaptive,
            (0, interval) => Sampling::Fixed(interval),
            _ => Sampling::Exact,
        }
    }
}

/// What has become of the collector.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum RunState {
    /// It is recording.
    Recording,
    /// The run is over, or the collector gave up and the user was told.
    Closed,
    /// It gave up, for the reason that [`RunPage::failure`] gives.
    Failed,
    /// It was killed.
    Dead,
}

/// One page for the whole run.
#[repr(C)]
pub struct RunPage {
    /// The run's settings.
    pub settings: Settings,
    /// A robust mutex that the collector holds. The kernel marks it when the collector dies, which is how
    /// hosts find out.
    pub liveness_mutex: UnsafeCell<libc::pthread_mutex_t>,
    wake_count: AtomicU32,
    sleeping: AtomicU32,
    heartbeat: AtomicU32,
    ended: AtomicU32,
    finished: AtomicU32,
    user_was_told: AtomicU32,
    misses_process: AtomicU32,
    failure: [AtomicU8; 512],
}

// SAFETY: `liveness_mutex` is used only by pthread calls and atomic loads; the rest is atomic or constant.
unsafe impl Sync for RunPage {}

impl RunPage {
    const CLOSED: u32 = 1;
    const FAILED: u32 = 2;

    /// Makes the collector look at the rings.
    pub fn wake_collector(&self) {
        // These accesses and those of `sleep` are sequentially consistent. So either this thread sees that
        // the collector sleeps, or the collector sees the new count and does not sleep.
        self.wake_count.fetch_add(1, SeqCst);
        if self.sleeping.load(SeqCst) != 0 {
            futex::wake(&self.wake_count);
        }
    }

    /// The count of wakes, to read before looking at the rings and to give to [`sleep`](Self::sleep).
    pub fn wake_count(&self) -> u32 {
        self.wake_count.load(SeqCst)
    }

    /// Sleeps until the time-out, unless there was or is a wake after those counted.
    pub fn sleep(&self, wake_count: u32, timeout: Duration) {
        self.sleeping.store(1, SeqCst);
        futex::wait(&self.wake_count, wake_count, timeout);
        self.sleeping.store(0, Relaxed);
    }

    /// Advances the heartbeat unless the collector is asleep. Another thread of the collector calls this at
    /// least once a second.
    pub fn advance_heartbeat(&self) {
        self.heartbeat.fetch_add((self.sleeping.load(Relaxed) == 0).into(), Relaxed);
    }

    /// The heartbeat, which changes while the collector is at work, and not while it is idle or stopped. It
    /// guards no data.
    pub fn heartbeat(&self) -> u32 {
        self.heartbeat.load(Relaxed)
    }

    /// What has become of the collector.
    pub fn state(&self) -> RunState {
        let alive = self.is_collector_alive();
        // Pairs with the stores in `close` and `fail`, which come before the collector's death.
        match self.ended.load(Acquire) {
            Self::CLOSED => RunState::Closed,
            Self::FAILED => RunState::Failed,
            _ if alive => RunState::Recording,
            _ => RunState::Dead,
        }
    }

    /// Whether the collector's process still exists, recording or not.
    pub fn is_collector_alive(&self) -> bool {
        const OWNER: u32 = 0x3fff_ffff;
        // SAFETY: glibc's mutex begins with its aligned futex word, which is only changed atomically.
        unsafe { AtomicU32::from_ptr(self.liveness_mutex.get().cast()) }.load(Acquire) & OWNER != 0
    }

    /// Tells hosts to stop quietly.
    pub fn close(&self) {
        self.ended.store(Self::CLOSED, Release);
    }

    /// Says that nothing more will be written to the trace.
    pub fn finish(&self) {
        self.finished.store(1, Release);
        futex::wake(&self.finished);
    }

    /// Sleeps until the collector has finished or died, and says whether that was before the time-out.
    pub fn await_finish(&self, timeout: Duration) -> bool {
        futex::wait(&self.finished, 0, timeout);
        // Pairs with the store in `finish`, which follows that in `fail`.
        self.finished.load(Acquire) != 0 || !self.is_collector_alive()
    }

    /// Tells hosts to stop, and why.
    pub fn fail(&self, reason: &str) {
        self.failure.iter().zip(reason.bytes()).for_each(|(slot, byte)| slot.store(byte, Relaxed));
        self.ended.store(Self::FAILED, Release);
    }

    /// Why the collector gave up.
    pub fn failure(&self) -> FixedText<512> {
        let mut text = FixedText::EMPTY;
        let bytes = self.failure.iter().map(|byte| byte.load(Relaxed));
        bytes.take_while(|byte| *byte != 0).for_each(|byte| text.push(&[byte]));
        text
    }

    /// Says that a process of the job runs on without having joined.
    pub fn note_missing_process(&self) {
        self.misses_process.store(1, Relaxed);
    }

    /// Whether one has said so.
    pub fn misses_process(&self) -> bool {
        self.misses_process.load(Relaxed) != 0
    }

    /// True for the first caller in the run, who then tells the user that tracing stopped.
    pub fn claim_warning(&self) -> bool {
        self.user_was_told.swap(1, Relaxed) == 0
    }
}

/// The first pages of one host's shared memory. The rings' words follow it.
#[repr(C, align(4096))]
pub struct Channel {
    cursors: [Cursors; 1 + LANES],
    /// The number of the latest request that the collector has finished. A host that waits for a request
    /// watches this.
    pub acknowledged: AtomicU32,
    /// Set by a host that gave up waiting, and so lost events.
    pub abandoned: AtomicU32,
    /// Set by the collector when the ring held a corrupt record.
    pub rejected: AtomicU32,
    /// Set by the collector for the process that the run began with.
    pub is_root: AtomicU32,
    /// Set by the collector for a root that is to wait, at its exit, until the trace is closed.
    pub awaits_close: AtomicU32,
    /// When the collector raises this, the host defines anew each stack and code object that it uses.
    pub generation: AtomicU32,
    /// The steps, requests and cells that the host has done.
    pub work: WorkCounters,
    /// Most of it is untouched until there is a look for holders.
    pub holder_request: HolderRequest,
}

impl Channel {
    const RING_WORDS: usize = 1 << 17;

    /// The length of the whole mapping. Only exact mode has so many events that it needs lanes.
    pub fn mapping_bytes(sampling: Sampling) -> usize {
        let rings = if sampling == Sampling::Exact { 1 + LANES } else { 1 };
        size_of::<Self>() + rings * size_of::<[AtomicU64; Self::RING_WORDS]>()
    }

    /// The rings of the channel at `mapping`.
    ///
    /// # Safety
    /// `mapping` must be `bytes` of shared memory, at least a page, that stay mapped for `'a`.
    #[inline(always)]
    pub unsafe fn rings<'a>(mapping: *const Self, bytes: usize) -> Option<RingSet<'a>> {
        let words = (bytes - size_of::<Self>()) / size_of::<AtomicU64>();
        // SAFETY: the caller vouches for the range, and all of it is only accessed atomically.
        unsafe {
            RingSet::new(
                &(*mapping).cursors,
                core::slice::from_raw_parts(mapping.add(1).cast(), words),
                Self::RING_WORDS,
            )
        }
    }
}
