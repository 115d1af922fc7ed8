//! Finds a process in `/proc`. In a PID namespace that did not mount its own, the collector's pids
//! name strangers there.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::{descriptors, read_text};

/// How many namespaces the collector's lies beneath that of `/proc`.
static DEPTH: LazyLock<usize> = LazyLock::new(|| namespace_pids("self").len().saturating_sub(1));

/// A process's pid in each namespace, from that of `/proc` inwards.
pub fn namespace_pids(folder: impl std::fmt::Display) -> Vec<u32> {
    let status = read_text(format!("/proc/{folder}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    line.split_whitespace().filter_map(|number| number.parse().ok()).collect()
}

/// A file of the process with that pid. It does not exist if the process cannot be found.
pub fn path(pid: u32, name: &str) -> PathBuf {
    let listed = if *DEPTH == 0 { pid.into() } else { listed_number(pid).unwrap_or(0) };
    format!("/proc/{listed}/{name}").into()
}

/// Opens such a file.
pub fn open(pid: u32, name: &str) -> Option<File> {
    descriptors::checked(File::open(path(pid, name)))
}

fn listed_number(pid: u32) -> Option<u64> {
    let pidfd = descriptors::checked(pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()))?;
    super::parse_field(&read_text(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?, "Pid:")
}

/// The collector's pid for a process that `/proc` has named.
pub fn own_number(listed: u32) -> Option<u32> {
    if *DEPTH == 0 { Some(listed) } else { namespace_pids(listed).get(*DEPTH).copied() }
}
