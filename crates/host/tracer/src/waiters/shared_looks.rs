//! Bounds the time that all of a process's pools spend on looks, and lets a pool's threads share their answers.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use leakscan_protocol::StackId;

/// Looks may take one part in this many of the time: usually, and while the pools' blocks survive.
const TIME_PER_LOOK: [u64; 2] = [400, 40];
/// Each of the two may first use this much at once.
const ALLOWANCE_NS: u64 = 25_000_000;
/// The higher share lasts this long after a survivor, so that it covers the move to the line that keeps blocks.
const AFTER_SURVIVOR_NS: u64 = 1_000_000_000;
const POOLS: usize = 32;

/// Valid when zeroed.
pub struct SharedLooks {
    /// When each account will be paid off. Racing updates may lose a look's cost, which does no harm.
    paid_until_ns: [AtomicU64; 2],
    leaks_until_ns: AtomicU64,
    latest: [LatestAnswer; POOLS],
}

/// The creator is stored XORed with the answer, so an entry that is half of one write and half of another
/// matches no pool.
struct LatestAnswer {
    creator_xor_answer: AtomicU64,
    /// Stored with release after the definition, so that whoever acquires it writes after that too.
    answer: AtomicU64,
}

impl SharedLooks {
    /// Whether a pool has lately made a block at a site that keeps them.
    pub fn may_leak(&self, is_survivor: bool, now_ns: u64) -> bool {
        let until_ns = self.leaks_until_ns.load(Relaxed);
        // It is written seldom, since all the threads read it.
        if is_survivor && until_ns < now_ns + AFTER_SURVIVOR_NS / 2 {
            self.leaks_until_ns.store(now_ns + AFTER_SURVIVOR_NS, Relaxed);
        }
        is_survivor || now_ns < until_ns
    }

    pub fn can_afford(&self, may_leak: bool, now_ns: u64) -> bool {
        let account = usize::from(may_leak);
        self.paid_until_ns[account].load(Relaxed) < now_ns + ALLOWANCE_NS * TIME_PER_LOOK[account]
    }

    pub fn charge(&self, may_leak: bool, now_ns: u64, cost_ns: u64) {
        let (paid_until, factor) =
            (&self.paid_until_ns[usize::from(may_leak)], TIME_PER_LOOK[usize::from(may_leak)]);
        paid_until.store(paid_until.load(Relaxed).max(now_ns) + factor * cost_ns, Relaxed);
    }

    /// The latest answer of any thread that was started from that stack.
    pub fn latest_answer(&self, creator: StackId) -> Option<StackId> {
        let entry = &self.latest[creator.0 as usize % POOLS];
        let answer = entry.answer.load(Acquire);
        (entry.creator_xor_answer.load(Relaxed) == creator.0 ^ answer).then_some(StackId(answer))
    }

    pub fn share_answer(&self, creator: StackId, answer: StackId) {
        let entry = &self.latest[creator.0 as usize % POOLS];
        entry.answer.store(answer.0, Release);
        entry.creator_xor_answer.store(creator.0 ^ answer.0, Relaxed);
    }
}
