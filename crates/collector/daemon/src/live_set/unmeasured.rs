//! Large blocks and mappings whose pages can no longer be looked at, because they were freed or their
//! process died. The kernel's counters then decide how much of them counts as memory.

/// Page faults up to this much are explained by a process's other work.
const STRAY_BYTES: u64 = 4 << 20;

/// What the kernel's counters allow. None where they say nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct TouchLimits {
    /// The most memory that was touched for the first time during the slice.
    pub newly_touched: Option<u64>,
    /// The most live memory that the process has ever held.
    pub most_held: Option<u64>,
}

/// Bytes that may or may not have been touched.
#[derive(Clone, Copy, Debug)]
pub struct Unmeasured {
    pub bytes: u64,
    /// False where an allocator may have reused pages that were resident already.
    pub needs_faults: bool,
}

/// Cuts the amounts down to `budget` in all.
///
/// A block is nearly always touched either in full or not at all. So amounts that fit are kept whole,
/// largest first, and only what is then left of the budget is divided among the others.
pub fn fit_to_budget<'a>(amounts: impl Iterator<Item = &'a mut u64>, budget: u64) {
    let mut amounts: Vec<_> = amounts.collect();
    amounts.sort_unstable_by(|a, b| b.cmp(a));
    let mut left = budget;
    amounts.retain(|amount| {
        // Neither the counters nor the sampled live bytes are exact.
        let fits = **amount <= left.saturating_add(left / 16);
        left = left.saturating_sub(if fits { **amount } else { 0 });
        !fits
    });
    let wanted: u128 = amounts.iter().map(|amount| u128::from(**amount)).sum();
    let left = u128::from(if left < STRAY_BYTES { 0 } else { left });
    amounts.into_iter().for_each(|amount| *amount = (u128::from(*amount) * left / wanted) as u64);
}

/// Cuts the amounts that need page faults down to the memory that faults brought in.
pub fn fit_to_faults<'a>(amounts: impl Iterator<Item = &'a mut Unmeasured>, faulted: u64) {
    fit_to_budget(amounts.filter(|amount| amount.needs_faults).map(|amount| &mut amount.bytes), faulted);
}

/// What is known of the pages of one large block or mapping.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Pages {
    /// They have never been measured.
    Unknown,
    /// They were measured once, or grew at the last measurement, so more may be resident by now.
    Filling,
    /// They have stopped growing.
    Settled,
}

impl Pages {
    pub fn after_measurement(self, gain: i64) -> Self {
        if self == Self::Unknown || gain > 0 { Self::Filling } else { Self::Settled }
    }
}
