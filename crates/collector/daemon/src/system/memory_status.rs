//! A process's memory as the kernel totals it. Swapped pages count as anonymous ones.

use std::io::{BufRead, BufReader};
use std::ops::Range;

use super::{parse_field, read_proc_file};
use crate::arch::page_size;

/// With shared pages in full. Cheap to read.
pub struct MemoryStatus {
    pub rss: u64,
    pub anonymous: u64,
    pub shared: u64,
    /// The highest that `rss` has been, with the pages that are swapped out now.
    pub high_water_mark: Option<u64>,
    pub threads: u32,
    /// A thread through which `/proc` shows the memory: the main one, unless that has ended.
    pub thread: u32,
}

impl MemoryStatus {
    /// None once the process is being killed, since its figures then fall.
    pub fn of(pid: u32) -> Option<Self> {
        let status = read_proc_file(pid, "status").filter(|status| !is_being_killed(status))?;
        Self::parse(&status, pid).or_else(|| {
            parse_field(&status, "Threads:").filter(|threads| *threads > 1)?;
            let threads = super::descriptors::checked(std::fs::read_dir(super::procfs::path(pid, "task")))?;
            threads.filter_map(|thread| thread.ok()?.file_name().to_str()?.parse().ok()).find_map(|thread| {
                Self::parse(&read_proc_file(pid, &format!("task/{thread}/status"))?, thread)
            })
        })
    }

    fn parse(status: &str, thread: u32) -> Option<Self> {
        let value = |name| parse_field(status, name);
        let rss = value("VmRSS:")?;
        // Before Linux 4.5 only `statm` tells file pages apart.
        let anonymous = value("RssAnon:").or_else(|| Some(rss.saturating_sub(file_backed_bytes(thread)?)))?;
        Some(Self {
            rss,
            anonymous: anonymous + value("VmSwap:").unwrap_or(0),
            shared: value("RssShmem:").unwrap_or(0),
            high_water_mark: value("VmHWM:").map(|most| most + value("VmSwap:").unwrap_or(0)),
            threads: value("Threads:").unwrap_or(1) as u32,
            thread,
        })
    }
}

/// SIGKILL stays pending for the whole process until that is gone.
fn is_being_killed(status: &str) -> bool {
    let pending =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("ShdPnd:")?.trim(), 16).ok());
    pending.is_some_and(|signals| signals & 1 << (libc::SIGKILL - 1) != 0)
}

/// The resident pages of files and of shared memory.
pub fn file_backed_bytes(pid: u32) -> Option<u64> {
    Some(read_proc_file(pid, "statm")?.split(' ').nth(2)?.parse::<u64>().ok()? * page_size())
}

/// A line of `/proc/<pid>/maps`.
pub struct Area {
    pub range: Range<u64>,
    pub accessible: bool,
    pub is_heap: bool,
}

pub fn mapped_areas(pid: u32) -> impl Iterator<Item = Area> {
    let file = super::procfs::open(pid, "maps");
    file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok)).filter_map(
        |line| {
            let line = String::from_utf8_lossy(&line);
            let ((start, rest), hex) = (line.split_once('-')?, |text| u64::from_str_radix(text, 16).ok());
            let (end, rest) = rest.split_once(' ')?;
            Some(Area {
                range: hex(start)?..hex(end)?,
                accessible: !rest.starts_with("---"),
                is_heap: rest.ends_with(" [heap]"),
            })
        },
    )
}

/// The areas that `brk` made. They come early in the list, so the rest is not read.
pub fn brk_heap(pid: u32) -> impl Iterator<Item = Range<u64>> {
    mapped_areas(pid).skip_while(|area| !area.is_heap).take_while(|area| area.is_heap).map(|area| area.range)
}
