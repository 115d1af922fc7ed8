//! Reads a process's page tables, a bounded piece at a time.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use super::budget::Budget;
use super::ioctl::{self, PageRegion};
use super::memory_status::{self, MemoryStatus};
use super::residency::{RangeSet, Residency, ScanRange};
use crate::arch::{page_size, user_space_end};

const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const FILE: u64 = 1 << 61;
const EXCLUSIVE: u64 = 1 << 56;

/// Whether entries say that a page is mapped only once, as they do from Linux 4.2.
static KNOWS_EXCLUSIVE: LazyLock<bool> = LazyLock::new(|| {
    let mut entry = std::hint::black_box([0; 8]);
    let offset = entry.as_ptr() as u64 / page_size() * 8;
    Pagemap::open(std::process::id()).is_some_and(|own| own.file.read_exact_at(&mut entry, offset).is_ok())
        && u64::from_ne_bytes(entry) & EXCLUSIVE != 0
});

/// The page tables of one program image. After `exec` or exit it shows nothing.
pub struct Pagemap {
    pid: u32,
    file: File,
}

impl Pagemap {
    pub fn open(pid: u32) -> Option<Self> {
        Some(Self { pid, file: super::procfs::open(pid, "pagemap")? })
    }

    /// Whether the image is still there.
    pub fn is_current(&self) -> bool {
        self.file.read_at(&mut [0; 8], 0).is_ok_and(|count| count > 0)
    }

    /// Whether its pages are still the program's, and so whether a scan before this was true. After an
    /// out-of-memory kill the kernel takes them away while the image is still there.
    pub fn is_intact(&self) -> bool {
        MemoryStatus::of(self.pid).is_some() && self.is_current()
    }

    /// The ranges in which to look for those, in order of address.
    pub fn plan(&self, wanted: Vec<ScanRange>) -> Vec<ScanRange> {
        /// Reading the entries of this much costs about as much as reading the list of areas.
        const VAST: u64 = 4 << 30;
        let plan = merge_ranges(wanted);
        let is_vast = plan.iter().map(|part| part.range.end - part.range.start).sum::<u64>() > VAST;
        if !is_vast
            || ioctl::scan_pages(self.file.as_fd(), 0..page_size(), false, &mut [PageRegion::default()])
                .is_ok()
        {
            return plan;
        }
        let accessible = memory_status::mapped_areas(self.pid).filter(|area| area.accessible);
        let accessible: RangeSet = accessible.map(|area| area.range).collect();
        if accessible.is_empty() { plan } else { restrict(&plan, &accessible) }
    }

    /// Finds the resident pages of the ranges, in their order, until the budget is spent. It always does
    /// some. `forked` says that the process may share anonymous pages.
    pub fn scan(&self, plan: &[ScanRange], forked: bool, budget: Budget) -> Option<Residency> {
        let (mut resident, mut unseen, mut is_spent) = (Vec::new(), Vec::new(), false);
        let mut regions = [PageRegion::default(); 512];
        for mut part in plan.iter().cloned() {
            while !part.range.is_empty() && !is_spent {
                let scanned = self.scan_runs(&part, &mut regions, &mut resident);
                part.range.start =
                    scanned.or_else(|_| self.read_entries(&part, forked, &mut resident)).ok()?;
                is_spent = budget.is_spent();
            }
            unseen.push(part.range);
        }
        Some(Residency { resident: resident.into_iter().collect(), unseen: unseen.into_iter().collect() })
    }

    /// Adds the first runs of the range to `found`, and says where to go on.
    fn scan_runs(
        &self,
        part: &ScanRange,
        buffer: &mut [PageRegion],
        found: &mut Vec<Range<u64>>,
    ) -> io::Result<u64> {
        /// The kernel's own limit on a call counts only the pages that it finds.
        const FILE_BYTES_PER_CALL: u64 = 128 << 20;
        let Range { start, end } = part.range;
        let end = if part.without_file_pages { end.min(start + FILE_BYTES_PER_CALL) } else { end };
        let (regions, next) =
            ioctl::scan_pages(self.file.as_fd(), start..end, part.without_file_pages, buffer)?;
        found.extend(regions.iter().map(|region| region.start..region.end));
        Ok(next.max(start + page_size()))
    }

    /// The same in the way of older kernels: eight bytes for each page, touched or not.
    fn read_entries(&self, part: &ScanRange, forked: bool, found: &mut Vec<Range<u64>>) -> io::Result<u64> {
        const PAGES_PER_CALL: u64 = 8 << 10;
        let pages = part.range.start / page_size()
            ..(part.range.end / page_size()).min(part.range.start / page_size() + PAGES_PER_CALL);
        let mut buffer = vec![0; (pages.end - pages.start) as usize * 8];
        self.file.read_exact_at(&mut buffer, pages.start * 8)?;
        // An anonymous page that is not exclusive is the zero page, unless a fork shares it.
        let real = if !forked && *KNOWS_EXCLUSIVE { EXCLUSIVE | FILE | SWAPPED } else { PRESENT | SWAPPED };
        let unwanted = if part.without_file_pages { FILE } else { 0 };
        let entries = buffer.as_chunks().0.iter().map(|entry| u64::from_ne_bytes(*entry));
        for (entry, page) in entries.zip(pages.clone()) {
            match found.last_mut() {
                _ if entry & (PRESENT | SWAPPED) == 0 || entry & real == 0 || entry & unwanted != 0 => {}
                Some(last) if last.end == page * page_size() => last.end += page_size(),
                _ => found.push(page * page_size()..(page + 1) * page_size()),
            }
        }
        Ok(pages.end * page_size())
    }
}

/// The parts of a plan that lie in the set.
pub fn restrict(plan: &[ScanRange], set: &RangeSet) -> Vec<ScanRange> {
    let parts = |part: &ScanRange| {
        let without_file_pages = part.without_file_pages;
        set.runs_within(part.range.clone()).map(move |range| ScanRange { range, without_file_pages })
    };
    plan.iter().flat_map(parts).collect()
}

/// Sorted, disjoint ranges of whole pages, with near neighbours joined.
pub fn merge_ranges(mut wanted: Vec<ScanRange>) -> Vec<ScanRange> {
    // Walking a gap this long costs about as much as a call.
    let near = 64 * page_size();
    wanted.sort_unstable_by_key(|wanted| wanted.range.start);
    let mut plan: Vec<ScanRange> = Vec::new();
    for ScanRange { range, without_file_pages } in wanted {
        let covered = plan.last().map_or(0, |last| last.range.end);
        let range = covered.max(range.start / page_size() * page_size())
            ..range.end.min(user_space_end()).next_multiple_of(page_size());
        match plan.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.without_file_pages == without_file_pages && range.start - covered <= near => {
                last.range.end = range.end
            }
            _ => plan.push(ScanRange { range, without_file_pages }),
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn both_ways_count_written_pages_only() {
        const PAGES: usize = 16 << 10;
        // Kernels for which the entries are not needed call a huge page of zeros a file's in them.
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        // So large that it is freshly mapped.
        let mut memory = vec![0u8; PAGES * page_size() as usize];
        let start = memory.as_ptr() as u64 / page_size() * page_size();
        memory[..PAGES / 4 * page_size() as usize].fill(1);
        assert_eq!(
            std::hint::black_box(&memory)
                .iter()
                .step_by(page_size() as usize)
                .filter(|byte| **byte == 1)
                .count(),
            PAGES / 4
        );

        let quarter = PAGES as u64 / 4 * page_size();
        let (pagemap, whole) = (Pagemap::open(std::process::id()).unwrap(), start..start + 4 * quarter);
        let (mut left, mut by_entries) = (whole.clone(), Vec::new());
        while !left.is_empty() {
            left.start = pagemap.read_entries(&left.clone().into(), false, &mut by_entries).unwrap();
        }
        let scanned = pagemap.scan(&[whole.into()], false, Budget::of(Duration::from_secs(60))).unwrap();
        for resident in [scanned.resident, by_entries.into_iter().collect()] {
            assert_eq!(resident.bytes_within(start + 5..start + quarter), quarter - 5);
            assert_eq!(resident.bytes_within(start + 2 * quarter..start + 3 * quarter), 0);
        }
    }
}
