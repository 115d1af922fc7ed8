//! Keeps the time spent on sampling to a small share of the job's.
//!
//! Effort is time spent on candidates. An account turns it into debt, which time pays off, and each step of
//! debt halves the chances once more. So the chances settle where effort is spent as fast as it is paid off.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use leakscan_protocol::LARGE_BLOCK;

use crate::countdowns::{DOMAINS, Domain};

const MILLISECOND: u64 = 1_000_000;
/// The size classes that are at work share one part in this many of the time.
const TIME_PER_EFFORT: u64 = 200;
/// Up to this debt nothing is thinned.
const FREE_DEBT: u64 = 1200 * MILLISECOND;
const DEBT_PER_HALVING: u64 = 200 * MILLISECOND;

/// This much effort is free at first, so that small programs get exact figures. Sites whose blocks have been
/// short-lived may use only the first part.
const ALLOWANCE: u64 = 100 * MILLISECOND;
const ALLOWANCE_FOR_CHURN: u64 = 10 * MILLISECOND;
const TIME_PER_ALLOWANCE: u64 = 3000;

/// One sample stands for less than twice this many bytes, which keeps peaks sharp and large blocks exact,
const USUAL_SAMPLE_BITS: u32 = LARGE_BLOCK.ilog2();
/// unless that takes more than one part in this many of the time. The limit may then double this many times.
const TIME_PER_EFFORT_AT_LIMIT: u64 = 100;
const MAX_DOUBLINGS: u32 = 5;

/// A survivor is scarce if the search for it took this many times its own effort.
const SCARCE: u64 = 32;
/// Its class is then sampled more densely by this many doublings, so that a small leak in churn gets enough
/// samples. That lasts for twice as long as the search did, which a steady leak renews.
const LEAK_DOUBLINGS: u32 = 3;
const MOST_CREDIT: u64 = 800 * MILLISECOND;

/// Classes from this one up are never thinned, and share an account.
const LAST_CLASS: u32 = USUAL_SAMPLE_BITS + MAX_DOUBLINGS;
/// Allocators give no less than 16 bytes.
const FIRST_CLASS: u32 = 4;

/// The power of two at or below a size.
#[inline(always)]
pub(crate) fn class_of(size: usize) -> u32 {
    (size | 1 << FIRST_CLASS).ilog2()
}

/// The time at which it will have been paid off.
struct Debt(AtomicU64);

impl Debt {
    #[inline(always)]
    fn at(&self, now: u64) -> u64 {
        self.0.load(Relaxed).saturating_sub(now)
    }

    #[inline(always)]
    fn halvings(&self, now: u64) -> u32 {
        self.at(now).saturating_sub(FREE_DEBT).div_ceil(DEBT_PER_HALVING) as u32
    }

    /// More debt than gives `most_halvings` would only delay the recovery.
    #[inline(always)]
    fn add(&self, now: u64, more: u64, most_halvings: u32) {
        let limit = FREE_DEBT + u64::from(most_halvings) * DEBT_PER_HALVING;
        self.0.store(now + (self.at(now) + more).min(limit), Relaxed);
    }
}

struct ClassAccount {
    debt: Debt,
    /// The debt that was added since the class's last survivor.
    search: AtomicU64,
    /// The class is sampled more densely until it has added this much more debt.
    credit: AtomicU64,
}

/// The accounts of one process. Valid when zeroed. Racing updates may lose a little effort, which does no harm.
pub struct Budget {
    allowance: Debt,
    at_limit: Debt,
    classes: [[ClassAccount; LAST_CLASS as usize + 1]; DOMAINS],
    classes_at_work: AtomicU32,
    counted_at: AtomicU64,
}

/// How far one size class is thinned at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Thinning<'a> {
    budget: &'a Budget,
    account: &'a ClassAccount,
    now: u64,
    doublings: u32,
    /// The halvings that its debt asks for, less those doublings.
    pub wanted: u32,
    /// The most that keep a sample from standing for too many bytes.
    pub limit: u32,
}

impl Budget {
    #[inline(always)]
    pub(crate) fn thinning(&self, domain: Domain, size: usize, now: u64) -> Option<Thinning<'_>> {
        let class = class_of(size).min(LAST_CLASS);
        let account = self.classes.get(domain as usize)?.get(class as usize)?;
        let limit =
            (USUAL_SAMPLE_BITS + self.at_limit.halvings(now).min(MAX_DOUBLINGS)).saturating_sub(class);
        let doublings = if account.credit.load(Relaxed) > 0 { LEAK_DOUBLINGS } else { 0 };
        let wanted = account.debt.halvings(now).saturating_sub(doublings);
        Some(Thinning { budget: self, account, now, doublings, wanted, limit })
    }

    #[inline(always)]
    fn count_classes_at_work(&self, now: u64) -> u64 {
        if now.abs_diff(self.counted_at.load(Relaxed)) >= MILLISECOND {
            let count = self.classes.iter().flatten().filter(|class| class.debt.at(now) > 0).count();
            self.classes_at_work.store(count as u32, Relaxed);
            self.counted_at.store(now, Relaxed);
        }
        self.classes_at_work.load(Relaxed).max(1).into()
    }

    /// Forgives what start-up spent, so that the first epochs are sampled densely.
    pub fn forgive_debts(&self, now: u64) {
        self.classes.iter().flatten().for_each(|class| class.debt.add(now, 0, 0));
        self.at_limit.add(now, 0, 0);
    }
}

impl Thinning<'_> {
    /// Pays for a candidate. The class's debt stops growing at `most_halvings`.
    #[inline(always)]
    pub fn charge_effort(self, effort: u64, has_churned: bool, most_halvings: u32) {
        let Self { budget, account, now, doublings, .. } = self;
        let allowance = if has_churned { ALLOWANCE_FOR_CHURN } else { ALLOWANCE };
        let used = budget.allowance.at(now) + effort * TIME_PER_ALLOWANCE;
        if used <= allowance * TIME_PER_ALLOWANCE {
            return budget.allowance.0.store(now + used, Relaxed);
        }
        let debt = (effort * TIME_PER_EFFORT * budget.count_classes_at_work(now)) >> doublings;
        account.debt.add(now, debt, most_halvings + doublings);
        account.credit.store(account.credit.load(Relaxed).saturating_sub(debt), Relaxed);
        account.search.store(account.search.load(Relaxed).saturating_add(debt), Relaxed);
        if self.wanted > self.limit {
            budget.at_limit.add(now, effort * TIME_PER_EFFORT_AT_LIMIT, MAX_DOUBLINGS);
        }
    }

    /// Notes a candidate of a site that keeps its blocks.
    #[inline(always)]
    pub fn note_survivor(self, effort: u64) {
        let Self { budget, account, now, doublings, .. } = self;
        let search = account.search.load(Relaxed).min(MOST_CREDIT);
        account.search.store(0, Relaxed);
        if search << doublings >= SCARCE * effort * TIME_PER_EFFORT * budget.count_classes_at_work(now) {
            account.credit.store((account.credit.load(Relaxed) + 2 * search).min(MOST_CREDIT), Relaxed);
        }
    }
}
