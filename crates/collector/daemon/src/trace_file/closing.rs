//! Tells a job that is still running from one whose collector is about to finish.
//!
//! The collector holds an exclusive lock on the trace until it has closed it. It outlives the job by
//! a moment, so a report started right after the job's end has to wait for it.

use std::fs::{self, File, TryLockError};
use std::time::{Duration, Instant};

use leakscan_symbols::is_this_machine;
use leakscan_trace::{ExitStatus, Trace};

const POLL: Duration = Duration::from_millis(10);
/// How long a collector may take to close its trace after the job has ended.
const CLOSING: Duration = Duration::from_secs(30);
/// How long to wait for a job that cannot be seen from here to turn out to have ended.
const GRACE: Duration = Duration::from_secs(2);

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

/// False too where the file system has no locks.
pub fn is_locked(file: &File) -> bool {
    let attempt = file.try_lock_shared();
    // A new run would take a lock that we kept for a collector's.
    let _ = file.unlock();
    matches!(attempt, Err(TryLockError::WouldBlock))
}

/// Whether the lock was released by the deadline.
pub fn await_release(file: &File, deadline: Instant) -> bool {
    while is_locked(file) {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(POLL);
    }
    true
}
