//! How busy the job is between two slices, which tells work from idling where nothing is counted.

use leakscan_trace::{Activity, SiteId};

use crate::host::{HostProcess, Image};
use crate::interner::Interner;
use crate::live_set::TallyId;
use crate::system::cpu_clock::cpu_time;

/// The stacks that may be added to the trace only because they were drawn. After them, a drawn stack is
/// named only if the trace has it.
const MAX_NEW_SITES: u32 = 400;
/// A site is drawn only when this many slices have gone by without a marker or a count of work.
const UNCOUNTED_SLICES: u32 = 4;

pub struct ActivityLog {
    pending: Activity,
    is_first_slice: bool,
    uncounted_slices: u32,
    new_sites: u32,
}

impl ActivityLog {
    pub fn new() -> Self {
        Self {
            pending: Activity::default(),
            is_first_slice: true,
            uncounted_slices: UNCOUNTED_SLICES,
            new_sites: 0,
        }
    }

    /// Takes what the processes have done since the last call. It comes before they end their slices, at which
    /// they may forget stacks.
    pub fn gather(&mut self, hosts: &mut [HostProcess], interner: &mut Interner) {
        let (mut allocations, mut drawn) = (0, None);
        for host in hosts {
            let used = cpu_time(host.handle.key.pid).unwrap_or_default().saturating_sub(host.cpu_time);
            host.cpu_time += used;
            self.pending.cpu_ns += used.as_nanos() as u64;
            let Some(traced) = &mut host.traced else { continue };
            let allocated = std::mem::take(&mut traced.image.tallies.allocated);
            self.pending.allocated_bytes = self.pending.allocated_bytes.saturating_add(allocated.bytes);
            allocations += allocated.count;
            if let Some(tally) = allocated.drawn.filter(|_| fastrand::u64(..allocations) < allocated.count) {
                drawn = Some((&mut traced.image, tally));
            }
        }
        if let Some((image, tally)) = drawn.filter(|_| self.uncounted_slices >= UNCOUNTED_SLICES) {
            self.pending.site = self.site_of(image, tally, interner).or(self.pending.site);
        }
    }

    fn site_of(&mut self, image: &mut Image, tally: TallyId, interner: &mut Interner) -> Option<SiteId> {
        if self.new_sites == MAX_NEW_SITES {
            return image.owned_site(tally);
        }
        let known = interner.count_sites();
        let site = image.intern_site(tally, interner);
        self.new_sites += u32::from(site.index() >= known);
        Some(site)
    }

    /// The record for the slice that ends now, unless it was idle. `is_counted` says that the slice has a
    /// marker or a count of work.
    pub fn end_slice(&mut self, is_counted: bool) -> Option<Activity> {
        self.uncounted_slices = if is_counted { 0 } else { self.uncounted_slices.saturating_add(1) };
        let activity = std::mem::take(&mut self.pending);
        // The first record shows a reader that the recorder kept this account.
        (std::mem::take(&mut self.is_first_slice) || activity != Activity::default()).then_some(activity)
    }
}
