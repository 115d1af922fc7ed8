//! Which pages of a process have memory behind them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use super::ioctl::{self, PageRegion};
use super::memory_status::{self, MemoryStatus};
use crate::arch::{PAGE, USER_SPACE_END};

/// Resident or swapped pages, as sorted, disjoint runs, each with the total length of those before it.
#[derive(Default)]
pub struct Residency(Vec<(Range<u64>, u64)>);

impl Residency {
    /// Adds a run that does not begin before the others.
    pub fn push(&mut self, range: Range<u64>) {
        match self.0.last_mut() {
            Some((last, _)) if range.start <= last.end => last.end = last.end.max(range.end),
            Some((last, before)) => {
                let total = *before + last.end - last.start;
                self.0.push((range, total));
            }
            None => self.0.push((range, 0)),
        }
    }

    fn bytes_below(&self, address: u64) -> u64 {
        let count = self.0.partition_point(|(run, _)| run.start < address);
        self.0[..count].last().map_or(0, |(run, before)| before + run.end.min(address) - run.start)
    }

    /// The bytes of the range that lie in a run.
    pub fn bytes_within(&self, range: Range<u64>) -> u64 {
        self.bytes_below(range.end).saturating_sub(self.bytes_below(range.start))
    }
}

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

    /// Whether its pages are still the program's. After an out-of-memory kill the kernel takes them away
    /// while the image is still there.
    pub fn is_intact(&self) -> bool {
        MemoryStatus::of(self.pid).is_some() && self.is_current()
    }

    /// Finds the resident pages of those ranges. `forked` says that the process may share anonymous pages.
    pub fn scan(&self, wanted: Vec<ScanRange>, forked: bool) -> Option<Residency> {
        let plan = merge_ranges(wanted);
        let residency = self.scan_runs(&plan).or_else(|_| self.read_entries(&plan, forked)).ok()?;
        self.is_intact().then_some(residency)
    }

    fn scan_runs(&self, plan: &[ScanRange]) -> io::Result<Residency> {
        let (mut residency, mut buffer) = (Residency::default(), [PageRegion::default(); 512]);
        for ScanRange { mut range, without_file_pages } in plan.iter().cloned() {
            while !range.is_empty() {
                let (regions, next) =
                    ioctl::scan_pages(self.file.as_fd(), range.clone(), without_file_pages, &mut buffer)?;
                regions.iter().for_each(|region| residency.push(region.start..region.end));
                range.start = next.max(range.start + PAGE);
            }
        }
        Ok(residency)
    }

    /// The way of older kernels: eight bytes for each page, touched or not.
    fn read_entries(&self, plan: &[ScanRange], forked: bool) -> io::Result<Residency> {
        const PRESENT: u64 = 1 << 63;
        const SWAPPED: u64 = 1 << 62;
        const FILE: u64 = 1 << 61;
        const EXCLUSIVE: u64 = 1 << 56;
        let areas: Vec<_> = memory_status::mapped_areas(self.pid)
            .filter(|area| area.accessible)
            .map(|area| area.range)
            .collect();
        let (mut with_zero_pages, mut without) = (Residency::default(), Residency::default());
        let (mut buffer, mut knows_exclusive) = (vec![0; 64 << 10], false);
        for ScanRange { range, without_file_pages } in plan {
            let counts =
                |entry: u64| entry & (PRESENT | SWAPPED) != 0 && !(*without_file_pages && entry & FILE != 0);
            let first = areas.partition_point(|area| area.end <= range.start);
            for area in areas[first..].iter().take_while(|area| area.start < range.end) {
                let (start, end) = (area.start.max(range.start) / PAGE, area.end.min(range.end) / PAGE);
                for batch in (start..end).step_by(buffer.len() / 8) {
                    let bytes = buffer.len().min((end - batch) as usize * 8);
                    self.file.read_exact_at(&mut buffer[..bytes], batch * 8)?;
                    let entries =
                        buffer[..bytes].as_chunks().0.iter().map(|entry| u64::from_ne_bytes(*entry));
                    for (entry, page) in entries.zip(batch..).filter(|(entry, _)| counts(*entry)) {
                        knows_exclusive |= entry & EXCLUSIVE != 0;
                        with_zero_pages.push(page * PAGE..(page + 1) * PAGE);
                        if entry & (EXCLUSIVE | FILE | SWAPPED) != 0 {
                            without.push(page * PAGE..(page + 1) * PAGE);
                        }
                    }
                }
            }
        }
        // An anonymous page that is not exclusive is the zero page, unless a fork shares it.
        Ok(if knows_exclusive && !forked { without } else { with_zero_pages })
    }
}

/// A range of addresses to scan.
#[derive(Clone)]
pub struct ScanRange {
    pub range: Range<u64>,
    /// Whether to leave out pages of files. Telling them apart costs the kernel a cache miss for every page.
    pub without_file_pages: bool,
}

impl From<Range<u64>> for ScanRange {
    fn from(range: Range<u64>) -> Self {
        Self { range, without_file_pages: false }
    }
}

/// Sorted, disjoint ranges of whole pages, with near neighbours joined.
fn merge_ranges(mut wanted: Vec<ScanRange>) -> Vec<ScanRange> {
    /// Walking a gap this long costs about as much as a call.
    const NEAR: u64 = 64 * PAGE;
    wanted.sort_unstable_by_key(|wanted| wanted.range.start);
    let mut plan: Vec<ScanRange> = Vec::new();
    for ScanRange { range, without_file_pages } in wanted {
        let covered = plan.last().map_or(0, |last| last.range.end);
        let range =
            covered.max(range.start / PAGE * PAGE)..range.end.min(USER_SPACE_END).next_multiple_of(PAGE);
        match plan.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.without_file_pages == without_file_pages && range.start - covered <= NEAR => {
                last.range.end = range.end
            }
            _ => plan.push(ScanRange { range, without_file_pages }),
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_count_written_pages_only() {
        const PAGES: usize = 16 << 10;
        // So large that it is freshly mapped. Only writes in the first quarter, so that huge pages
        // could not reach the rest.
        let mut memory = vec![0u8; PAGES * PAGE as usize];
        let start = memory.as_ptr() as u64 / PAGE * PAGE;
        memory[..PAGES / 4 * PAGE as usize].fill(1);
        assert_eq!(
            std::hint::black_box(&memory).iter().step_by(PAGE as usize).filter(|byte| **byte == 1).count(),
            PAGES / 4
        );

        let quarter = PAGES as u64 / 4 * PAGE;
        let (pagemap, whole) = (Pagemap::open(std::process::id()).unwrap(), start..start + 4 * quarter);
        let by_entries = pagemap.read_entries(&[whole.clone().into()], false).unwrap();
        for residency in [pagemap.scan(vec![whole.into()], false).unwrap(), by_entries] {
            assert_eq!(residency.bytes_within(start + 5..start + quarter), quarter - 5);
            assert_eq!(residency.bytes_within(start + 2 * quarter..start + 3 * quarter), 0);
        }
    }
}
