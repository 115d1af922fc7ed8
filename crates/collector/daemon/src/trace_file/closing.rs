//! Tells a job that is still running from one whose collector is about to finish.
//!
//! The collector holds an exclusive lock on the trace until it has closed it. It outlives the job by
//! a moment, so a report started right after the job's end has to wait for it. Cluster file
//! systems often have no locks, or keep them to one machine, and then the trace itself has to tell.

use std::fs::{self, File, TryLockError};
use std::time::{Duration, Instant, SystemTime};

use leakscan_symbols::is_this_machine;
use leakscan_trace::{Ending, ExitStatus, Trace};

const POLL: Duration = Duration::from_millis(10);
/// How long a collector may take to close its trace after the job has ended.
const CLOSING: Duration = Duration::from_secs(30);
/// How long to wait for a job that cannot be seen from here to turn out to have ended.
const GRACE: Duration = Duration::from_secs(2);
/// A collector writes a slice at least every two minutes, and a file server may show it a minute late.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
/// The `statfs` types of ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs, whose writers are all on this kernel.
const LOCAL_FILE_SYSTEMS: [u32; 6] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];

/// What can be told of a run's root process.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum RootState {
    /// It is running.
    Alive,
    /// It is gone.
    Ended,
    /// It is on another machine, in another PID namespace, or in the middle of exiting.
    Unseen,
}

impl RootState {
    /// From the trace so far, and from `/proc`.
    pub fn of(trace: &Trace) -> Self {
        let Some(pid) = trace.processes.first().map(|root| root.pid) else { return Self::Unseen };
        let recorded_end = trace.exits.iter().any(|(_, exit)| {
            trace.processes[exit.process.index()].pid == pid && exit.status != ExitStatus::Replaced
        });
        if recorded_end {
            return Self::Ended;
        }
        if !is_this_machine(&trace.run.host) {
            return Self::Unseen;
        }
        let Ok(status) = fs::read(format!("/proc/{pid}/status")) else { return Self::Ended };
        let status = String::from_utf8_lossy(&status);
        if status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n") {
            return Self::Ended;
        }
        // The same number may name a stranger here. An exiting process has no command line.
        let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let command = String::from_utf8_lossy(&command);
        let is_recorded = |words: &[String]| command.split_terminator('\0').eq(words);
        if trace.processes.iter().any(|process| process.pid == pid && is_recorded(&process.command)) {
            Self::Alive
        } else {
            Self::Unseen
        }
    }

    /// How long the collector's lock is worth waiting for.
    pub fn patience(self) -> Duration {
        match self {
            Self::Alive => Duration::ZERO,
            Self::Unseen => GRACE,
            Self::Ended => CLOSING,
        }
    }
}

/// What a trace's lock says of its collector.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Lock {
    /// It is writing.
    Held,
    /// It is gone.
    Free,
    /// It is gone, if it ran on this machine.
    FreeHere,
    /// Nothing.
    Unsupported,
}

impl Lock {
    /// Ask before reading the trace: once the lock is free, nothing more is written.
    pub fn of(file: &File) -> Self {
        let attempt = file.try_lock_shared();
        // A new run would take a lock that we kept for a collector's.
        let _ = file.unlock();
        let is_local =
            || rustix::fs::fstatfs(file).is_ok_and(|it| LOCAL_FILE_SYSTEMS.contains(&(it.f_type as u32)));
        match attempt {
            Ok(()) if is_local() => Self::Free,
            Ok(()) => Self::FreeHere,
            Err(TryLockError::WouldBlock) => Self::Held,
            Err(TryLockError::Error(_)) => Self::Unsupported,
        }
    }

    /// Whether it settles if that trace is still being written.
    pub fn is_evidence(self, trace: &Trace) -> bool {
        self != Self::Unsupported && (self != Self::FreeHere || is_this_machine(&trace.run.host))
    }

    /// Whether more of the trace is to be expected.
    pub fn expects_more(self, trace: &Trace) -> bool {
        if trace.ending != Ending::Cut || self.is_evidence(trace) {
            return trace.ending == Ending::Cut && self == Self::Held;
        }
        match RootState::of(trace) {
            RootState::Alive => true,
            RootState::Ended => time_since_last_record(trace) < CLOSING,
            RootState::Unseen => time_since_last_record(trace) < LONGEST_SILENCE,
        }
    }
}

/// By the trace's own clock, since a copy of an old trace has a new modification time.
fn time_since_last_record(trace: &Trace) -> Duration {
    let last_slice = trace.slices.last().map(|slice| slice.time_ns);
    let last_ns = last_slice.max(trace.exits.last().map(|(_, exit)| exit.time_ns)).unwrap_or(0);
    let written = Duration::from_millis(trace.run.started_unix_ms) + Duration::from_nanos(last_ns);
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().abs_diff(written)
}

/// Waits until the trace is worth reading again, and says whether that was before the deadline. `trace` is
/// what was read after `lock` was asked.
pub fn await_change(file: &File, lock: Lock, trace: &Trace, deadline: Instant) -> bool {
    let size = || file.metadata().map(|found| found.len()).ok();
    // It may have grown since it was read, so without a lock no wait is long.
    let (size_before, began) = (size(), Instant::now());
    while Lock::of(file) == lock
        && (lock.is_evidence(trace) || size() == size_before && began.elapsed() < GRACE)
    {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(POLL);
    }
    true
}
