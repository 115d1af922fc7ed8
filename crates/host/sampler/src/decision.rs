//! The second draw: whether a candidate is recorded, and the chance of its class's next one.

use leakscan_protocol::{Chance, LARGE_BLOCK};

use crate::budget::{Budget, class_of};
use crate::countdowns::{Countdowns, Domain};
use crate::sites::{Fate, Site, SiteIndex, Sites};

/// Sites of short-lived blocks take a class's first halvings alone, up to this many. Beyond that, finding a
/// candidate's site costs more than the records that are left, so the whole class is thinned.
const SITE_HALVINGS: u32 = 4;

/// An allocation that ended a countdown.
#[derive(Clone, Copy)]
pub struct Candidate {
    /// Its allocator.
    pub domain: Domain,
    /// The size asked for.
    pub size: usize,
    /// What [`Countdowns::take_chance`] gave.
    pub chance: Chance,
}

/// A candidate that is to be recorded.
pub struct Sample {
    /// The chance that it had in all.
    pub chance: Chance,
    /// What to give to [`Sites::note_release`] when it is freed.
    pub site: SiteIndex,
    /// What has become of its site's earlier blocks.
    pub fate: Fate,
}

/// All that the adaptive mode's decisions depend on.
pub struct Sampler<'a> {
    /// The calling thread's.
    pub countdowns: &'a Countdowns,
    /// The process's.
    pub budget: &'a Budget,
    /// The process's.
    pub sites: &'a Sites,
    /// A monotonic clock, which may be coarse.
    pub now_ns: u64,
    /// Blocks that are not large get no more than one sample for about this many bytes.
    pub least_interval: u64,
}

/// The chance that gives about one sample for that many bytes.
#[inline(always)]
fn chance_for_interval(size: usize, interval: u64) -> Chance {
    let halvings = interval.checked_ilog2().unwrap_or(0).saturating_sub(class_of(size));
    if size < LARGE_BLOCK { Chance::from_halvings(halvings) } else { Chance::CERTAIN }
}

impl Countdowns {
    /// In the mode with a fixed interval, where every candidate is recorded: draws the class's next countdown.
    #[inline]
    pub fn restart_at_interval(&self, candidate: Candidate, interval: u64) {
        let Candidate { domain, size, .. } = candidate;
        self.draw_countdown(domain, size, chance_for_interval(size, interval));
    }
}

impl Sampler<'_> {
    /// Decides on a candidate, and draws its class's next countdown. `stack` is the hash of its call stack.
    #[inline(always)]
    pub fn decide(&self, candidate: Candidate, stack: u64) -> Option<Sample> {
        let Candidate { domain, size, chance } = candidate;
        let thinning = self.budget.thinning(domain, size, self.now_ns)?;
        let Site { index: site, fate, has_churned } = self.sites.find_site(stack);

        let of_site = if fate == Fate::ShortLived { thinning.wanted.min(thinning.limit) } else { 0 };
        let total = chance.max(Chance::from_halvings(of_site));
        let is_recorded =
            self.countdowns.random.succeeds(Chance::from_halvings(total.halvings() - chance.halvings()));

        let effort = self.countdowns.effort.nanoseconds();
        if fate == Fate::Kept {
            thinning.note_survivor(effort);
        }
        thinning.charge_effort(effort, has_churned, thinning.limit + SITE_HALVINGS);

        // Every large block is a candidate, so a site that keeps them is never thinned.
        let of_class = thinning.wanted.saturating_sub(SITE_HALVINGS).min(thinning.limit);
        let next = Chance::from_halvings(if size < LARGE_BLOCK { of_class } else { 0 });
        self.countdowns.draw_countdown(
            domain,
            size,
            next.max(chance_for_interval(size, self.least_interval)),
        );

        is_recorded.then(|| {
            self.sites.note_allocation(site);
            Sample { chance: total, site, fate }
        })
    }
}
