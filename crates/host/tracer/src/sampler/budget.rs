//! Steers the adaptive mode's intervals, so that recording takes about 1% of the time.
//!
//! A sample costs effort, roughly in units of 100 ns. It is paid from a burst allowance that all
//! classes share, and then from the class's own bucket, whose interval doubles with each tenth of
//! it that is spent. Both refill steadily, so a class settles where it spends what it gets.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_protocol::Interval;

use super::{DOMAINS, Domain, SAMPLED_CLASSES};
use crate::sampled_blocks::Sampled;
use crate::state;
use crate::sys;

const BURST: u64 = 1_000_000;
/// What a class may spend before it samples, once the burst is gone.
const CLASS_FREE: u64 = 4_000;
/// What it may spend on the way to its longest interval.
const CLASS_RAMP: u64 = 16_000;
const DOUBLINGS: u64 = 10;
const LONGEST_INTERVAL: u64 = 512 << 10;
/// Each bucket regains one unit in this many nanoseconds.
const REFILL_NS: u64 = 300_000;

/// The moment at which a bucket will be full again. A fork child inherits them, since workers that
/// restart every epoch should not each spend a burst. Racing updates lose a little effort, harmlessly.
struct Bucket(AtomicU64);

static SHARED: Bucket = Bucket(AtomicU64::new(0));
static CLASSES: [[Bucket; SAMPLED_CLASSES]; DOMAINS] =
    [const { [const { Bucket(AtomicU64::new(0)) }; _] }; _];

impl Bucket {
    fn spent(&self, now: u64) -> u64 {
        self.0.load(Relaxed).saturating_sub(now) / REFILL_NS
    }

    fn set_spent(&self, now: u64, spent: u64) {
        self.0.store(now + spent * REFILL_NS, Relaxed);
    }
}

/// Pays for a sample, and gives the interval for the class's next one.
pub fn spend(domain: Domain, class: usize, effort: u32) -> Interval {
    let now = sys::coarse_now().as_nanos() as u64;
    let burst_spent = SHARED.spent(now) + u64::from(effort);
    let doublings = if burst_spent <= BURST {
        SHARED.set_spent(now, burst_spent);
        0
    } else {
        let bucket = &CLASSES[domain as usize][class % SAMPLED_CLASSES];
        let spent = (bucket.spent(now) + u64::from(effort)).min(CLASS_FREE + CLASS_RAMP);
        bucket.set_spent(now, spent);
        (spent.saturating_sub(CLASS_FREE) * DOUBLINGS).div_ceil(CLASS_RAMP)
    };
    let by_effort = if doublings == 0 { 0 } else { (1 << class.max(3) << doublings).min(LONGEST_INTERVAL) };
    Interval::new(by_effort.max(interval_for_room()))
}

/// A slow leak never exhausts the budget, but its samples would fill the table.
fn interval_for_room() -> u64 {
    const BLOCKS_PER_DOUBLING: usize = 8192;
    let excess = state::current().sampled.live().checked_sub(Sampled::COMFORTABLE);
    excess.map_or(0, |excess| 256 << (excess / BLOCKS_PER_DOUBLING).min(16))
}

/// Forgives much of what start-up spent, so that the first epochs are seen finely.
pub fn replenish() {
    let now = sys::coarse_now().as_nanos() as u64;
    for bucket in CLASSES.iter().flatten() {
        bucket.set_spent(now, bucket.spent(now).min(CLASS_FREE + CLASS_RAMP / 2));
    }
}
