//! Connects the hooks to [`leakscan_sampler`], which decides what is recorded.

use core::time::Duration;

use leakscan_protocol::Sampling;
pub use leakscan_sampler::Domain;
use leakscan_sampler::{Budget, Candidate, Fate, Sample, SampledBlocks, Sampler, SiteIndex};

use crate::stacks::BlamedStack;
use crate::{python, state, sys, thread};

/// A fork child inherits it, so that workers which restart every epoch do not each spend the allowance.
// SAFETY: it is valid when zeroed.
static BUDGET: Budget = unsafe { core::mem::zeroed() };

/// The fast path: true if this allocation needs no record. Otherwise the caller must pass it to
/// [`allocate_and_record`](crate::blocks::allocate_and_record).
#[inline(always)]
pub fn skips_allocation(domain: Domain, size: usize) -> bool {
    thread::current().countdowns.skips_allocation(domain, size)
}

/// Measures the handling of a candidate, until it is dropped.
pub(crate) struct CandidateTimer(Duration);

impl Drop for CandidateTimer {
    fn drop(&mut self) {
        thread::current().countdowns.effort.add_measurement(sys::now().saturating_sub(self.0));
    }
}

/// Starts a timer if the budget wants this candidate measured.
#[inline(always)]
pub(crate) fn time_candidate(sampling: Sampling) -> Option<CandidateTimer> {
    let is_wanted = sampling == Sampling::Adaptive && thread::current().countdowns.effort.wants_measurement();
    is_wanted.then(|| CandidateTimer(sys::now()))
}

/// Decides on an allocation that the fast path did not skip.
#[inline(always)]
pub(crate) fn decide(candidate: Candidate, stack: BlamedStack, sampling: Sampling) -> Option<Sample> {
    let countdowns = &thread::current().countdowns;
    // These modes follow no sites, so any block may be one that leaks.
    let as_drawn = Some(Sample { chance: candidate.chance, site: SiteIndex::default(), fate: Fate::Kept });
    if sampling == Sampling::Exact || python::is_starting() {
        return as_drawn;
    }
    if !countdowns.is_seeded() {
        seed_thread();
    }
    if let Sampling::Fixed(interval) = sampling {
        countdowns.restart_at_interval(candidate, interval);
        return as_drawn;
    }
    let (sites, now_ns) = (&state::current().sites, sys::coarse_now().as_nanos() as u64);
    let sampler =
        Sampler { countdowns, budget: &BUDGET, sites, now_ns, least_interval: interval_for_room(stack) };
    sampler.decide(candidate, stack.id.0)
}

/// A lower bound on the interval, which rises as the table of sampled blocks fills. A slow leak never
/// exhausts the budget, but its samples would overflow that table.
#[inline(always)]
fn interval_for_room(stack: BlamedStack) -> u64 {
    const BLOCKS_PER_DOUBLING: usize = 8192;
    // A framework's import keeps a million small blocks. They would leave the job no room, and slow every `free`.
    const ROOM_FOR_IMPORTS: usize = SampledBlocks::SOFT_CAPACITY / 16;
    const IMPORT_INTERVAL: u64 = 16 << 10;
    let live = state::current().sampled.live_count();
    let of_import = if stack.ends_at_import && live > ROOM_FOR_IMPORTS { IMPORT_INTERVAL } else { 0 };
    let excess = live.checked_sub(SampledBlocks::SOFT_CAPACITY);
    excess.map_or(0, |excess| 256 << (excess / BLOCKS_PER_DOUBLING).min(16)).max(of_import)
}

#[cold]
fn seed_thread() {
    let countdowns = &thread::current().countdowns;
    countdowns.seed((sys::now().as_nanos() as u64).rotate_left(32) ^ core::ptr::from_ref(countdowns) as u64);
}

/// Keeps a fork child from repeating its parent's draws.
pub(crate) fn restart_after_fork() {
    thread::current().countdowns.reset();
    seed_thread();
}

/// Called at the first epoch or unit of work, from which on the record must be as good as it can be.
pub(crate) fn end_start_up() {
    python::keep_whole_stacks();
    BUDGET.forgive_debts(sys::coarse_now().as_nanos() as u64);
    thread::current().countdowns.reset();
}
