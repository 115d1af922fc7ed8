//! Asks the kernel what is resident, and reconciles the live sets with its figures.
//!
//! A process's own growth shows in its resident set, which copying a page on write does not change.
//! What the job is charged is the sum of the proportional sets, which it does change. The difference
//! between the two sums is therefore the memory that was copied.

use std::ops::Range;

use leakscan_protocol::RunPage;
use leakscan_trace::KernelFigures;

use crate::arch::PAGE;
use crate::host::{HostProcess, Traced};
use crate::live_set::{RunClock, SharedObjects, estimate_residency};
use crate::system::memory_status::{self, MemoryStatus, ProportionalSet};
use crate::system::residency::{Residency, ScanRange};

/// Less shared memory than this is not worth a walk of all pages to divide it.
const NEGLIGIBLE_SHARED: u64 = 256 << 10;

/// Measures only the large blocks and mappings that are new in this slice.
pub fn measure_new(host: &mut HostProcess, forks: bool, now: RunClock) {
    let Some(Traced { image, pagemap: Some(pagemap), .. }) = host.traced.as_deref_mut() else { return };
    let wanted: Vec<_> = image
        .blocks
        .ranges_to_scan(false, &image.tallies)
        .chain(image.mappings.ranges_to_scan(false))
        .collect();
    if wanted.is_empty() && pagemap.is_current() {
        return;
    }
    if let Some(residency) = pagemap.scan(wanted, forks) {
        image.blocks.apply_residency(&residency, false, &mut image.tallies);
        image.mappings.apply_residency(&residency, None, now, &mut image.tallies);
    } else {
        estimate_unmeasured(host);
    }
}

/// For an image whose pages are gone, counts what it is likely to have touched since it was measured.
fn estimate_unmeasured(host: &mut HostProcess) {
    let Some(Traced { image, counters, pagemap: Some(pagemap), .. }) = host.traced.as_deref_mut() else {
        return;
    };
    if !pagemap.is_intact()
        && let Some(touched) = counters.touched_bytes(&host.handle)
    {
        // New mappings are often mere reserves, so only a sudden death is worth the risk of counting them.
        let mappings = image.exit_code.is_none().then_some(&mut image.mappings);
        estimate_residency(&mut image.blocks, mappings, touched, &mut image.tallies);
    }
}

/// Whether some process may share anonymous pages with another.
pub fn has_forks(hosts: &[HostProcess]) -> bool {
    hosts.iter().any(|host| host.inherited.is_some())
}

/// Counts every large block and mapping by its resident part, and gives each host's figures.
pub fn measure_all(hosts: &mut [HostProcess], now: RunClock) -> Vec<Option<KernelFigures>> {
    let (forks, several, mut objects) = (has_forks(hosts), hosts.len() > 1, SharedObjects::default());
    let scans: Vec<_> = hosts.iter().map(|host| PageScan::of_host(host, forks, &mut objects)).collect();
    let mut uncounted_shared = 0;
    let account = |(host, scan): (&mut HostProcess, Option<PageScan>)| {
        let own = match (&mut host.traced, &scan) {
            (Some(traced), Some(PageScan { residency, .. })) => {
                let image = &mut traced.image;
                image.blocks.apply_residency(residency, true, &mut image.tallies);
                image.mappings.apply_residency(residency, Some(&mut objects), now, &mut image.tallies);
                OwnMemory::of(traced, residency)
            }
            // The image is gone, so the figures would be another program's.
            (Some(traced), None) if traced.pagemap.is_some() => {
                estimate_unmeasured(host);
                return None;
            }
            _ => OwnMemory::default(),
        };
        let (mut kernel, shared) = read_kernel_figures(host, own, forks, several)?;
        let counted_shared = host.traced.as_ref().map_or(0, |traced| traced.image.mappings.shared_bytes());
        kernel.charged += counted_shared;
        uncounted_shared += shared as i64 - counted_shared as i64;
        if let (Some(traced), Some(scan)) = (&mut host.traced, &scan) {
            kernel.overhead = traced.image.blocks.overhead();
            kernel.freed_resident = freed_resident(traced, host.inherited.is_some(), scan);
        }
        Some(kernel)
    };
    let mut kernels: Vec<_> = hosts.iter_mut().zip(scans).map(account).collect();
    // Shared memory is charged to whoever counts it as live. What nobody does goes to the first.
    if let Some(first) = kernels.iter_mut().flatten().next() {
        first.charged += uncounted_shared.max(0) as u64;
    }
    kernels
}

/// The pages of a process that its live set has to account for.
struct PageScan {
    residency: Residency,
    /// The regions that glibc took without passing through the hooks.
    heaps: Vec<Range<u64>>,
}

impl PageScan {
    fn of_host(host: &HostProcess, forks: bool, objects: &mut SharedObjects) -> Option<Self> {
        let traced = host.traced.as_ref()?;
        let image = &traced.image;
        let heaps: Vec<_> =
            memory_status::brk_heap(host.handle.key.pid).chain(image.blocks.arena_ranges()).collect();
        let unrecorded =
            heaps.iter().chain(&image.own_memory).cloned().chain([OwnMemory::channel_range(traced)]);
        let recorded =
            image.blocks.ranges_to_scan(true, &image.tallies).chain(image.mappings.ranges_to_scan(true));
        let residency = traced
            .pagemap
            .as_ref()?
            .scan(unrecorded.map(ScanRange::from).chain(recorded).collect(), forks)?;
        image.mappings.note_shared_objects(&residency, objects);
        Some(Self { residency, heaps })
    }
}

/// The resident memory that is leakscan's.
#[derive(Clone, Copy, Default)]
struct OwnMemory {
    anonymous: u64,
    shared: u64,
}

impl OwnMemory {
    fn channel_range(traced: &Traced) -> Range<u64> {
        traced.image.channel_address..traced.image.channel_address + traced.ring.bytes()
    }

    fn of(traced: &Traced, residency: &Residency) -> Self {
        let run_page = (size_of::<RunPage>() as u64).next_multiple_of(PAGE);
        Self {
            anonymous: traced
                .image
                .own_memory
                .iter()
                .map(|range| residency.bytes_within(range.clone()))
                .sum(),
            shared: residency.bytes_within(Self::channel_range(traced)) + run_page,
        }
    }
}

/// The figures without shared memory, and the process's share of that.
fn read_kernel_figures(
    host: &HostProcess,
    own: OwnMemory,
    forks: bool,
    several: bool,
) -> Option<(KernelFigures, u64)> {
    let usage = MemoryStatus::of(host.handle.key.pid)?;
    let shared = usage.shared.saturating_sub(own.shared);
    let grown = usage.anonymous as i64 - host.inherited.unwrap_or(0) as i64;
    let share = (forks || several && shared > NEGLIGIBLE_SHARED)
        .then(|| ProportionalSet::of(host.handle.key.pid))
        .flatten();
    let (anonymous, shared) = match share {
        // The collector maps the ring too.
        Some(share) => (share.anonymous as i64, share.shared.saturating_sub(own.shared / 2).min(shared)),
        None => (grown, shared),
    };
    let kernel = KernelFigures {
        rss: usage.rss.saturating_sub(own.anonymous + own.shared),
        charged: (anonymous.max(0) as u64).saturating_sub(own.anonymous),
        copied: if forks { anonymous - grown } else { 0 },
        threads: usage.threads,
        ..KernelFigures::default()
    };
    Some((kernel, shared))
}

fn freed_resident(traced: &mut Traced, is_fork: bool, scan: &PageScan) -> i64 {
    let image = &traced.image;
    let regions = image.mappings.in_regions(&scan.residency, scan.heaps.iter().cloned());
    let freed = regions as i64 - image.blocks.in_regions();
    if is_fork { freed - *traced.inherited_freed.get_or_insert(freed) } else { freed }
}
