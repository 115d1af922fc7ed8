//! Measures one process: its resident pages, and the kernel's cheap totals.

use std::ops::Range;
use std::time::Duration;

use leakscan_protocol::RunPage;
use leakscan_trace::Change;

use super::resident_pages::{ResidentPages, Scanner};
use super::{by_area, sharing};
use crate::arch::page_size;
use crate::host::{HostProcess, Traced};
use crate::live_set::{RunClock, estimate_residency};
use crate::system::budget::Budget;
use crate::system::cpu_clock::cpu_time;
use crate::system::memory_status::{self, MemoryStatus};
use crate::system::residency::ScanRange;
use crate::system::smaps;

/// What measuring keeps of a process from one time to the next.
#[derive(Default)]
pub struct ProcessState {
    pub(super) pages: ResidentPages,
    /// None if it could not be read last time.
    pub(super) reading: Option<Reading>,
    /// It has written events since then.
    pub has_events: bool,
    /// The reading is newer than the last measurement.
    pub(super) is_newly_read: bool,
    /// The anonymous memory that lay outside the scanned pages at the last measurement.
    pub(super) unscanned: i64,
    pub(super) sharing: sharing::Member,
    /// What its next slice gains or loses in shared files that nobody maps.
    pub file_changes: Vec<Change>,
}

impl ProcessState {
    /// What [`Self::unscanned`] is by the latest reading.
    pub(super) fn unscanned_now(&self) -> i64 {
        let reading = self.reading.as_ref().filter(|reading| reading.has_pages);
        reading.map_or(self.unscanned, |reading| {
            reading.status.anonymous as i64 - self.pages.known.bytes_within(0..u64::MAX) as i64
        })
    }
}

pub(super) struct Reading {
    pub status: MemoryStatus,
    /// The regions that glibc took without passing through the hooks.
    heaps: Vec<Range<u64>>,
    /// Whether [`ProcessState::pages`] goes with it.
    pub has_pages: bool,
    /// The process's processor time just before.
    cpu_time: Option<Duration>,
}

/// The resident memory that is leakscan's.
#[derive(Clone, Copy, Default)]
pub(super) struct OwnMemory {
    pub anonymous: u64,
    pub shared: u64,
}

fn channel_range(traced: &Traced) -> Range<u64> {
    traced.image.channel_address
        ..traced.image.channel_address + traced.ring.bytes().next_multiple_of(page_size())
}

fn own_ranges(traced: &Traced) -> Vec<ScanRange> {
    traced.image.own_memory.iter().cloned().chain([channel_range(traced)]).map(ScanRange::from).collect()
}

/// A process's anonymous memory, as its readings will give it.
pub fn anonymous_bytes(pid: u32, has_pagemap: bool) -> u64 {
    let by_area = (!has_pagemap).then(|| smaps::areas(pid)).flatten();
    by_area.as_deref().map(anonymous_in).or_else(|| Some(MemoryStatus::of(pid)?.anonymous)).unwrap_or(0)
}

fn anonymous_in(areas: &[smaps::AreaUsage]) -> u64 {
    areas.iter().map(|area| area.anonymous + area.swap).sum()
}

impl HostProcess {
    /// Measures only the large blocks and mappings that are new in this slice.
    pub(super) fn measure_new(&mut self, forked: bool, now: RunClock, budget: Budget) {
        let Some(Traced { image, pagemap: Some(pagemap), .. }) = self.traced.as_deref_mut() else { return };
        let wanted: Vec<_> = image.ranges_to_scan(false).collect();
        if wanted.is_empty() && pagemap.is_current() {
            return;
        }
        self.state.pages.note_replaced(&wanted);
        match pagemap.scan(&pagemap.plan(wanted), forked, budget).filter(|_| pagemap.is_intact()) {
            Some(residency) => {
                image.blocks.apply_residency(&residency, false, &mut image.tallies);
                image.mappings.apply_residency(&residency, None, now, &mut image.tallies);
            }
            None => self.estimate_unmeasured(),
        }
    }

    /// For an image whose pages are gone, counts what it is likely to have touched since it was measured.
    fn estimate_unmeasured(&mut self) {
        let Some(Traced { image, counters, pagemap: Some(pagemap), .. }) = self.traced.as_deref_mut() else {
            return;
        };
        if !pagemap.is_intact()
            && let Some(touched) = counters.touched_bytes(&self.handle)
        {
            // New mappings are often mere reserves, so only a sudden death is worth the risk of counting them.
            let mappings = image.exit_code.is_none().then_some(&mut image.mappings);
            estimate_residency(&mut image.blocks, mappings, touched, &mut image.tallies);
        }
    }

    /// Whether its last reading may be out of date. A process that has not run has not changed. Sandboxes,
    /// which lack a pagemap, keep time too coarsely to show that.
    pub(super) fn may_have_changed(&self) -> bool {
        let last = self.state.reading.as_ref().and_then(|reading| reading.cpu_time);
        self.state.has_events
            || self.traced.as_ref().is_none_or(|traced| traced.pagemap.is_none())
            || last.is_none_or(|last| Some(last) != cpu_time(self.handle.key.pid))
    }

    /// Takes a new reading, with one of so many `parts` of the budget.
    pub(super) fn read(&mut self, forked: bool, budget: Budget, parts: usize) {
        (self.state.has_events, self.state.is_newly_read) = (false, true);
        self.state.reading = self.try_reading(forked, budget, parts);
        if self.state.reading.is_none() {
            self.estimate_unmeasured();
        }
    }

    fn try_reading(&mut self, forked: bool, budget: Budget, parts: usize) -> Option<Reading> {
        let (pid, pages) = (self.handle.key.pid, &mut self.state.pages);
        let cpu_time = cpu_time(pid);
        let Some(traced) = &self.traced else {
            return Some(Reading {
                status: MemoryStatus::of(pid)?,
                heaps: Vec::new(),
                has_pages: false,
                cpu_time,
            });
        };
        let (image, thread) =
            (&traced.image, self.state.reading.as_ref().map_or(pid, |last| last.status.thread));
        let heaps: Vec<_> = memory_status::brk_heap(thread).chain(image.blocks.arena_ranges()).collect();
        let unrecorded = heaps.iter().cloned().map(ScanRange::from).chain(own_ranges(traced));

        if let Some(pagemap) = &traced.pagemap {
            // A fork child begins with what is known of its parent, but has leakscan's memory anew.
            let own = if self.state.reading.is_none() { own_ranges(traced) } else { Vec::new() };
            pages.note_replaced(&Vec::from_iter(image.ranges_to_scan(false).chain(own)));
            let wanted = unrecorded.chain(image.ranges_to_scan(true)).collect();
            pages.update(Scanner { pagemap, forked }, wanted, budget, parts)?;
            // Once the image is gone, the figures would be another program's.
            let status = MemoryStatus::of(pid).filter(|_| pagemap.is_current())?;
            return Some(Reading { status, heaps, has_pages: true, cpu_time });
        }

        let (areas, mut status) = (smaps::areas(thread), MemoryStatus::of(pid)?);
        if let Some(areas) = &areas {
            let blocks = image.blocks.ranges_to_scan(true, &image.tallies).map(|part| part.range);
            let others = unrecorded.chain(image.mappings.ranges_to_scan(true)).map(|part| part.range);
            pages.known =
                by_area::estimate_residency(areas, &Vec::from_iter(blocks), &Vec::from_iter(others));
            // Such a kernel's `status` does not tell the kinds of pages apart.
            let shared = areas.iter().filter(|area| area.is_shared_memory);
            status.shared = shared.map(|area| area.rss.saturating_sub(area.anonymous)).sum();
            status.anonymous = anonymous_in(areas);
        }
        Some(Reading { status, heaps, has_pages: areas.is_some(), cpu_time })
    }

    /// Its traced part, if its pages were read.
    fn scanned(&self) -> Option<&Traced> {
        self.traced
            .as_deref()
            .filter(|_| self.state.reading.as_ref().is_some_and(|reading| reading.has_pages))
    }

    pub(super) fn own_memory(&self) -> OwnMemory {
        let (Some(traced), pages) = (self.scanned(), &self.state.pages.known) else {
            return OwnMemory::default();
        };
        OwnMemory {
            anonymous: traced.image.own_memory.iter().map(|range| pages.bytes_within(range.clone())).sum(),
            shared: pages.bytes_within(channel_range(traced))
                + (size_of::<RunPage>() as u64).next_multiple_of(page_size()),
        }
    }

    /// The shared memory that it has resident outside its recorded mappings: what it inherited, attached
    /// or got from a driver.
    pub(super) fn unrecorded_shared(&self) -> u64 {
        let recorded =
            self.scanned().map_or(0, |it| it.image.mappings.touched_shared_bytes(&self.state.pages.known));
        let all = self.state.reading.as_ref().map_or(0, |reading| reading.status.shared);
        all.saturating_sub(recorded + self.own_memory().shared)
    }

    pub(super) fn freed_resident(&mut self) -> i64 {
        let (Some(traced), Some(Reading { heaps, has_pages: true, .. })) =
            (&mut self.traced, &self.state.reading)
        else {
            return 0;
        };
        if self.state.pages.has_unseen() {
            return self.kernel.map_or(0, |last| last.freed_resident);
        }
        let regions = traced.image.mappings.in_regions(&self.state.pages.known, heaps.iter().cloned());
        let freed = regions as i64 - traced.image.blocks.in_regions();
        if self.inherited.is_some() { freed - *traced.inherited_freed.get_or_insert(freed) } else { freed }
    }
}
