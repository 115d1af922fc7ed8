//! Sets the ledgers beside the kernel's figures.
//!
//! A process's own growth shows in its resident set, which copying a page on write does not change.
//! What the job is charged is the sum of the proportional sets, which it does change. The difference
//! between the two sums is therefore the memory that was copied.

use std::ops::Range;

use leakscan_protocol::RunPage;
use leakscan_trace::Kernel;

use crate::host::{Host, Traced};
use crate::ledger::{Moment, SharedObjects};
use crate::system::PAGE;
use crate::system::residency::{Residency, Wanted};
use crate::system::usage::{self, Share, Usage};

/// Less shared memory than this is not worth a walk of all pages to divide it.
const NEGLIGIBLE_SHARED: u64 = 256 << 10;

/// Looks only at the large blocks and mappings that are new in this slice.
pub fn measure_new(host: &mut Host, forks: bool, now: Moment) {
    let Some(Traced { image, pagemap: Some(pagemap), .. }) = host.traced.as_deref_mut() else { return };
    let wanted: Vec<_> =
        image.blocks.wanted(false, &image.tallies).chain(image.mappings.wanted(false)).collect();
    if let Some(residency) = (!wanted.is_empty()).then(|| pagemap.scan(wanted, forks)).flatten() {
        image.blocks.measure(&residency, false, &mut image.tallies);
        image.mappings.measure(&residency, None, now, &mut image.tallies);
    }
}

/// Whether some process may share anonymous pages with another.
pub fn has_forks(hosts: &[Host]) -> bool {
    hosts.iter().any(|host| host.inherited.is_some())
}

/// Counts every large block and mapping by its resident part, and gives each host's figures.
pub fn measure_all(hosts: &mut [Host], now: Moment) -> Vec<Option<Kernel>> {
    let (forks, several, mut objects) = (has_forks(hosts), hosts.len() > 1, SharedObjects::default());
    let looks: Vec<_> = hosts.iter().map(|host| Look::at(host, forks, &mut objects)).collect();
    let mut uncounted_shared = 0;
    let account = |(host, look): (&mut Host, Option<Look>)| {
        let own = match (&mut host.traced, &look) {
            (Some(traced), Some(Look { residency, .. })) => {
                let image = &mut traced.image;
                image.blocks.measure(residency, true, &mut image.tallies);
                image.mappings.measure(residency, Some(&mut objects), now, &mut image.tallies);
                OwnMemory::of(traced, residency)
            }
            // The image is gone, so the figures would be another program's.
            (Some(traced), None) if traced.pagemap.is_some() => return None,
            _ => OwnMemory::default(),
        };
        let (mut kernel, shared) = charge(host, own, forks, several)?;
        let counted_shared = host.traced.as_ref().map_or(0, |traced| traced.image.mappings.shared());
        kernel.charged += counted_shared;
        uncounted_shared += shared as i64 - counted_shared as i64;
        if let (Some(traced), Some(look)) = (&mut host.traced, &look) {
            kernel.overhead = traced.image.blocks.overhead();
            kernel.freed_resident = freed_resident(traced, host.inherited.is_some(), look);
        }
        Some(kernel)
    };
    let mut kernels: Vec<_> = hosts.iter_mut().zip(looks).map(account).collect();
    // Shared memory is charged to whoever counts it as live. What nobody does goes to the first.
    if let Some(first) = kernels.iter_mut().flatten().next() {
        first.charged += uncounted_shared.max(0) as u64;
    }
    kernels
}

/// The pages of a process that its ledger has to account for.
struct Look {
    residency: Residency,
    /// The regions that glibc took behind the hooks.
    heaps: Vec<Range<u64>>,
}

impl Look {
    fn at(host: &Host, forks: bool, objects: &mut SharedObjects) -> Option<Self> {
        let traced = host.traced.as_ref()?;
        let image = &traced.image;
        let heaps: Vec<_> = usage::brk_heap(host.life.key.pid).chain(image.blocks.arenas()).collect();
        let unrecorded = heaps.iter().chain(&image.own_memory).cloned().chain([OwnMemory::channel(traced)]);
        let recorded = image.blocks.wanted(true, &image.tallies).chain(image.mappings.wanted(true));
        let residency =
            traced.pagemap.as_ref()?.scan(unrecorded.map(Wanted::from).chain(recorded).collect(), forks)?;
        image.mappings.survey(&residency, objects);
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
    fn channel(traced: &Traced) -> Range<u64> {
        traced.image.channel_address..traced.image.channel_address + traced.feed.bytes()
    }

    fn of(traced: &Traced, residency: &Residency) -> Self {
        let run_page = (size_of::<RunPage>() as u64).next_multiple_of(PAGE);
        Self {
            anonymous: traced.image.own_memory.iter().map(|range| residency.within(range.clone())).sum(),
            shared: residency.within(Self::channel(traced)) + run_page,
        }
    }
}

/// The figures without shared memory, and the process's share of that.
fn charge(host: &Host, own: OwnMemory, forks: bool, several: bool) -> Option<(Kernel, u64)> {
    let usage = Usage::of(host.life.key.pid)?;
    let shared = usage.shared.saturating_sub(own.shared);
    let grown = usage.anonymous as i64 - host.inherited.unwrap_or(0) as i64;
    let share =
        (forks || several && shared > NEGLIGIBLE_SHARED).then(|| Share::of(host.life.key.pid)).flatten();
    let (anonymous, shared) = match share {
        // The collector maps the ring too.
        Some(share) => (share.anonymous as i64, share.shared.saturating_sub(own.shared / 2).min(shared)),
        None => (grown, shared),
    };
    let kernel = Kernel {
        rss: usage.rss.saturating_sub(own.anonymous + own.shared),
        charged: (anonymous.max(0) as u64).saturating_sub(own.anonymous),
        copied: if forks { anonymous - grown } else { 0 },
        threads: usage.threads,
        ..Kernel::default()
    };
    Some((kernel, shared))
}

fn freed_resident(traced: &mut Traced, is_fork: bool, look: &Look) -> i64 {
    let image = &traced.image;
    let regions = image.mappings.in_regions(&look.residency, look.heaps.iter().cloned());
    let freed = regions as i64 - image.blocks.in_regions();
    if is_fork { freed - *traced.inherited_freed.get_or_insert(freed) } else { freed }
}
