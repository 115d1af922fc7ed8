//! What the kernel says of a process that bears on copying it, and of the copies.

use std::fs::{self, File};

use super::{parse_field, procfs, read_proc_file};

/// What a copy of a process would cost and risk.
#[derive(Clone, Copy, Default)]
pub struct CloneFacts {
    /// The memory that could be copied on write.
    pub anonymous: u64,
    /// The copy needs as many, and the process stands still while they are made.
    pub page_tables: u64,
    /// Pages that a device may write to.
    pub pinned: u64,
    /// Whether it has a seccomp filter beyond those of the collector, which could kill it for a `clone`.
    pub has_own_filter: bool,
    /// Whether its next child would belong to another PID namespace, and perhaps be its first process.
    pub has_new_namespace: bool,
}

impl CloneFacts {
    pub fn of(pid: u32) -> Option<Self> {
        let (status, own) = (read_proc_file(pid, "status")?, fs::read_to_string("/proc/self/status").ok()?);
        let value = |name| parse_field(&status, name);
        let anonymous = value("RssAnon:").or(value("VmRSS:"))?;
        let namespace = |name| fs::read_link(procfs::path(pid, name)).ok();
        // The link is there but leads nowhere until the new namespace has a process.
        let for_children = procfs::path(pid, "ns/pid_for_children").symlink_metadata();
        Some(Self {
            anonymous,
            page_tables: value("VmPTE:").unwrap_or(anonymous / 512),
            pinned: value("VmPin:").unwrap_or(0),
            has_own_filter: ["Seccomp:", "Seccomp_filters:"]
                .iter()
                .any(|name| value(name) > parse_field(&own, name)),
            has_new_namespace: for_children.is_ok()
                && namespace("ns/pid_for_children") != namespace("ns/pid"),
        })
    }
}

/// From Linux 5.12 a new process gets its own copy of each pinned page. Before, the old one could lose the page
/// that the device writes to.
pub fn kernel_keeps_pinned_pages() -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut numbers =
        release.split(|letter: char| !letter.is_ascii_digit()).map(|part| part.parse().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(5), Some(12))
}

/// Whether the kernel lets the collector read that process's memory.
pub fn is_memory_readable(pid: u32) -> bool {
    File::open(procfs::path(pid, "mem")).is_ok()
}

pub fn has_name(pid: u32, name: &str) -> bool {
    read_proc_file(pid, "comm").is_some_and(|found| found.trim_end() == name)
}

/// The collector's pid for the child that a process in another PID namespace knows as `own_pid`.
pub fn find_child(parent: u32, own_pid: u32) -> Option<u32> {
    let tasks = fs::read_dir(procfs::path(parent, "task")).ok()?.flatten();
    let lists: Vec<_> =
        tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    let mut children =
        lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|pid| pid.parse().ok());
    procfs::own_number(children.find(|listed: &u32| procfs::namespace_pids(listed).last() == Some(&own_pid))?)
}
