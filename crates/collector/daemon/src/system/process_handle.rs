//! Whether a process lives, and how it ended.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;

use leakscan_trace::ExitStatus;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, WaitId, WaitIdOptions, pidfd_open, test_kill_process, waitid};

use super::{ioctl, procfs};

/// The fields of `/proc/<pid>/stat` that the collector uses.
struct Stat {
    ended: bool,
    parent: u32,
    started: u64,
    page_faults: u64,
    wait_status: Option<i32>,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let text = super::read_proc_file(pid, "stat")?;
        // The name may hold anything. The state, which follows it, is the third field.
        let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            // A main thread that exits before the others is a zombie too.
            ended: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
            parent: field(4)?.parse().ok()?,
            page_faults: field(10)?.parse::<u64>().ok()? + field(12)?.parse::<u64>().ok()?,
            started: field(22)?.parse().ok()?,
            wait_status: field(52).and_then(|status| status.parse().ok()),
        })
    }
}

/// Names a process for good, though pids are reused. `exec` does not change it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ProcessKey {
    pub pid: u32,
    started: Option<u64>,
}

/// A handle on one process.
pub struct ProcessHandle {
    pub key: ProcessKey,
    pub parent: Option<u32>,
    /// Absent before Linux 5.3, where `/proc` is polled instead.
    pidfd: Option<OwnedFd>,
}

impl ProcessHandle {
    pub fn of(pid: u32) -> Self {
        let pidfd = Pid::from_raw(pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let stat = Stat::read(pid);
        let key = ProcessKey { pid, started: stat.as_ref().map(|stat| stat.started) };
        Self { key, parent: stat.and_then(|stat| procfs::own_number(stat.parent)), pidfd }
    }

    /// Becomes readable when the process ends.
    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    fn stat(&self) -> Option<Stat> {
        Stat::read(self.key.pid).filter(|stat| Some(stat.started) == self.key.started)
    }

    /// Minor and major ones, of all its threads. Known until it is reaped. Sandboxes that do not count
    /// them show zero.
    pub fn page_faults(&self) -> Option<u64> {
        self.stat().map(|stat| stat.page_faults).filter(|faults| *faults > 0)
    }

    pub fn has_ended(&self) -> bool {
        match &self.pidfd {
            Some(pidfd) => {
                poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
            }
            None => match Stat::read(self.key.pid) {
                Some(stat) => stat.ended || self.key.started.is_some_and(|started| started != stat.started),
                None => self.is_gone(),
            },
        }
    }

    /// Needs neither `/proc` nor a descriptor. Another's child counts as there until it has been reaped.
    fn is_gone(&self) -> bool {
        Pid::from_raw(self.key.pid as i32)
            .is_none_or(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
            || self.status_if_child().is_some()
    }

    /// Known while it is a zombie, and on recent kernels afterwards.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        let zombie = self.stat().filter(|stat| stat.ended);
        if let Some(status) = zombie.as_ref().and_then(|_| self.status_if_child()) {
            return Some(status);
        }
        // A sandbox that shows no faults has a zero in place of the status too.
        let of_zombie = zombie.filter(|stat| stat.page_faults > 0).and_then(|stat| stat.wait_status);
        let status =
            std::process::ExitStatus::from_raw(of_zombie.or_else(|| ioctl::reaped_status(self.pidfd()?))?);
        status.code().map(ExitStatus::Code).or(status.signal().map(ExitStatus::Signal))
    }

    /// None unless it is this process's child and has ended. It stays to be reaped.
    fn status_if_child(&self) -> Option<ExitStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_raw(self.key.pid as i32)?), options).ok()??;
        status.exit_status().map(ExitStatus::Code).or(status.terminating_signal().map(ExitStatus::Signal))
    }
}
