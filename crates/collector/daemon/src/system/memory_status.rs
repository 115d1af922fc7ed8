//! A process's memory as the kernel totals it. Swapped pages count as anonymous ones.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use super::{parse_field, read_proc_file};

/// With shared pages in full. Cheap to read.
pub struct MemoryStatus {
    pub rss: u64,
    pub anonymous: u64,
    pub shared: u64,
    pub threads: u32,
}

impl MemoryStatus {
    pub fn of(pid: u32) -> Option<Self> {
        let status = read_proc_file(pid, "status")?;
        let value = |name| parse_field(&status, name);
        let rss = value("VmRSS:")?;
        // Before Linux 4.5 only `statm` tells file pages apart.
        let file_backed =
            || Some(read_proc_file(pid, "statm")?.split(' ').nth(2)?.parse::<u64>().ok()? * super::PAGE);
        let anonymous = value("RssAnon:").or_else(|| Some(rss.saturating_sub(file_backed()?)))?;
        Some(Self {
            rss,
            anonymous: anonymous + value("VmSwap:").unwrap_or(0),
            shared: value("RssShmem:").unwrap_or(0),
            threads: value("Threads:").unwrap_or(1) as u32,
        })
    }
}

/// With each page divided among those who map it. The kernel walks all pages for it.
pub struct ProportionalSet {
    pub anonymous: u64,
    pub shared: u64,
}

impl ProportionalSet {
    /// None before Linux 5.3.
    pub fn of(pid: u32) -> Option<Self> {
        let rollup = read_proc_file(pid, "smaps_rollup")?;
        let value = |name| parse_field(&rollup, name);
        Some(Self { anonymous: value("Pss_Anon:")? + value("SwapPss:")?, shared: value("Pss_Shmem:")? })
    }
}

/// A line of `/proc/<pid>/maps`.
pub struct Area {
    pub range: Range<u64>,
    pub accessible: bool,
    pub is_heap: bool,
}

pub fn mapped_areas(pid: u32) -> impl Iterator<Item = Area> {
    let file = File::open(super::procfs::path(pid, "maps")).ok();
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
