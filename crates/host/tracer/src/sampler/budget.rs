//! Steers the adaptive mode's intervals, so that recording takes about 1% of the time.
//!
//! A sample costs effort, in units of roughly 100 ns. The cost is taken first from a burst allowance that
//! all size classes share, and then from the class's own token bucket. The class's interval doubles with
//! each tenth of its bucket that is spent. Both refill at a steady rate, so each class settles at the
//! interval where it spends as much as it regains.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_protocol::Interval;

use super::{DOMAINS, Domain, SAMPLED_CLASSES};
use crate::sampled_blocks::SampledBlocks;
use crate::state;
use crate::sys;

const BURST: u64 = 1_000_000;
/// Once the burst is gone, a class still records every block until it has spent this much.
const CLASS_FREE: u64 = 4_000;
/// Its interval then grows, and is longest when it has spent this much more.
const CLASS_RAMP: u64 = 16_000;
const DOUBLINGS: u64 = 10;
const LONGEST_INTERVAL: u64 = 512 << 10;
/// Each bucket regains one unit in this many nanoseconds.
const REFILL_NS: u64 = 300_000;

/// A token bucket, stored as the time at which it will be full again. A fork child inherits the buckets, so
/// that workers which restart every epoch do not each spend a burst. Racing updates may lose a little
/// effort, which does no harm.
struct TokenBucket(AtomicU64);

static SHARED: TokenBucket = TokenBucket(AtomicU64::new(0));
static CLASSES: [[TokenBucket; SAMPLED_CLASSES]; DOMAINS] =
    [const { [const { TokenBucket(AtomicU64::new(0)) }; _] }; _];

impl TokenBucket {
    fn spent_at(&self, now: u64) -> u64 {
        self.0.load(Relaxed).saturating_sub(now) / REFILL_NS
    }

    fn set_spent(&self, now: u64, spent: u64) {
        self.0.store(now + spent * REFILL_NS, Relaxed);
    }
}

/// Pays for a sample, and gives the interval for the class's next one.
pub fn charge_sample(domain: Domain, class: usize, effort: u32) -> Interval {
    let now = sys::coarse_now().as_nanos() as u64;
    let burst_spent = SHARED.spent_at(now) + u64::from(effort);
    let doublings = if burst_spent <= BURST {
        SHARED.set_spent(now, burst_spent);
        0
    } else {
        let bucket = &CLASSES[domain as usize][class % SAMPLED_CLASSES];
        let spent = (bucket.spent_at(now) + u64::from(effort)).min(CLASS_FREE + CLASS_RAMP);
        bucket.set_spent(now, spent);
        (spent.saturating_sub(CLASS_FREE) * DOUBLINGS).div_ceil(CLASS_RAMP)
    };
    let by_effort = if doublings == 0 { 0 } else { (1 << class.max(3) << doublings).min(LONGEST_INTERVAL) };
    Interval::new(by_effort.max(interval_for_room()))
}

/// A lower bound on the interval, which rises as the table of sampled blocks fills. A slow leak never
/// exhausts the budget, but its samples would overflow that table.
fn interval_for_room() -> u64 {
    const BLOCKS_PER_DOUBLING: usize = 8192;
    let excess = state::current().sampled.live_count().checked_sub(SampledBlocks::SOFT_CAPACITY);
    excess.map_or(0, |excess| 256 << (excess / BLOCKS_PER_DOUBLING).min(16))
}

/// Gives back much of what start-up spent, so that the first epochs are sampled densely.
pub fn refill_budget() {
    let now = sys::coarse_now().as_nanos() as u64;
    for bucket in CLASSES.iter().flatten() {
        bucket.set_spent(now, bucket.spent_at(now).min(CLASS_FREE + CLASS_RAMP / 2));
    }
}
