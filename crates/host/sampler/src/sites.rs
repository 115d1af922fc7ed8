//! Which call stacks allocate blocks that survive.
//!
//! Each site has a score. A recorded block lowers it, and the release of that block raises it by a little
//! more. So the score climbs where nearly all blocks die, and the ceiling is so close to the threshold that a
//! few survivors bring a site back, however long it was harmless.
//!
//! Threads may race and sites may push each other out. A wrong score wastes or saves some time, and biases
//! nothing.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leakscan_table::{Place, Table};

// From the top, an entry holds a tag, one flag, a count of alarms and a signed score.
const TAG_SHIFT: u32 = 32;
const HAS_CHURNED: u64 = 1 << 23;
const SCORE_BITS: u32 = i16::BITS;
const SCORE_MASK: u64 = (1 << SCORE_BITS) - 1;
const MOST_ALARMS: u64 = (HAS_CHURNED >> SCORE_BITS) - 1;

const ALLOCATION: i32 = -7;
/// A site's score falls while more than one block in this many survives.
const RELEASE: i32 = 8;
/// A new site reaches this after this many recorded blocks have died.
const SHORT_LIVED: i32 = 2 * RELEASE;
const CEILING: i32 = SHORT_LIVED + RELEASE;
/// A site is taken to keep its blocks once this many have not died. Each such alarm raises the number by one,
/// which a leak keeps up with, and a site with a pool of blocks in use does not.
const FIRST_ALARM: u64 = 3;
/// It is far below the last alarm, so that a leaking site stays known as one when it frees a batch of blocks.
const FLOOR: i32 = (FIRST_ALARM + MOST_ALARMS + 256) as i32 * ALLOCATION;

/// What has become of a site's recorded blocks.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Fate {
    /// There were too few to tell.
    Unknown,
    /// Nearly all have died.
    ShortLived,
    /// They survive.
    Kept,
}

pub(crate) struct Site {
    pub index: SiteIndex,
    pub fate: Fate,
    /// Its blocks have been short-lived at some time.
    pub has_churned: bool,
}

/// A site's place in the table, to be kept with each of its recorded blocks.
#[derive(Clone, Copy, Default)]
pub struct SiteIndex(pub Place);

/// Valid when zeroed.
pub struct Sites(Table<AtomicU64, { 1 << Place::BITS }>);

#[inline(always)]
fn score_of(entry: u64) -> i32 {
    (entry as i16).into()
}

impl Sites {
    #[inline(always)]
    fn entry(&self, site: SiteIndex) -> &AtomicU64 {
        self.0.get(site.0)
    }

    /// Finds the site of a stack, by its hash, or adds it.
    #[inline(always)]
    pub(crate) fn find_site(&self, stack: u64) -> Site {
        let new = stack << TAG_SHIFT;
        let read = |entry: &AtomicU64| Some(entry.load(Relaxed)).filter(|it| (it ^ new) >> TAG_SHIFT == 0);
        let (place, entry) = self.0.find(stack, read).unwrap_or_else(|| {
            let (place, entry) = self.0.make_room(stack, |entry| entry.load(Relaxed) == 0);
            entry.store(new, Relaxed);
            (place, new)
        });
        let index = SiteIndex(place);
        Site { index, fate: self.judge_site(index, entry), has_churned: entry & HAS_CHURNED != 0 }
    }

    #[inline(always)]
    fn judge_site(&self, site: SiteIndex, entry: u64) -> Fate {
        let (score, alarms) = (score_of(entry), entry >> SCORE_BITS & MOST_ALARMS);
        let at_rest = if entry & HAS_CHURNED != 0 { CEILING } else { 0 };
        if score >= SHORT_LIVED {
            Fate::ShortLived
        } else if score <= at_rest + (FIRST_ALARM + alarms) as i32 * ALLOCATION {
            self.entry(site).store(entry + (u64::from(alarms < MOST_ALARMS) << SCORE_BITS), Relaxed);
            Fate::Kept
        } else {
            Fate::Unknown
        }
    }

    #[inline(always)]
    fn change_score(&self, site: SiteIndex, change: i32) {
        let entry = self.entry(site).load(Relaxed);
        let score = (score_of(entry) + change).clamp(FLOOR, CEILING);
        let has_churned = if score >= SHORT_LIVED { HAS_CHURNED } else { 0 };
        self.entry(site).store(entry & !SCORE_MASK | has_churned | score as u64 & SCORE_MASK, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn note_allocation(&self, site: SiteIndex) {
        self.change_score(site, ALLOCATION);
    }

    /// Notes that a recorded block of that site was freed.
    #[inline(always)]
    pub fn note_release(&self, site: SiteIndex) {
        self.change_score(site, RELEASE);
    }

    /// Notes that one is being resized, which shows neither that it dies nor that it stays.
    #[inline(always)]
    pub fn note_resize(&self, site: SiteIndex) {
        self.change_score(site, -ALLOCATION);
    }
}
