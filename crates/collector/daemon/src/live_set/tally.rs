//! The running changes of each stack, now and at the slice's high point.
//!
//! A new high point only raises a counter. A tally is copied when it first changes after that, so one
//! without a current copy is still as it was at the high point.

use leakscan_protocol::MemoryKind;
use leakscan_trace::{Change, SiteId};

use super::Allocated;
use super::unmeasured::Unmeasured;

/// Names a tally within one process.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct TallyId(pub u32);

/// How one stack's live memory has changed since the last slice.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Tally {
    pub bytes: i64,
    pub blocks: i64,
    pub untouched: i64,
    pub variance_added: u64,
    pub variance_removed: u64,
    /// The part of the change that belongs to the stack's `touched_later` site.
    pub late_bytes: i64,
}

impl Tally {
    pub fn all_bytes(&self) -> i64 {
        self.bytes + self.late_bytes
    }

    pub fn variance(&self) -> f64 {
        self.variance_added as f64 + self.variance_removed as f64
    }

    /// Counts reserved bytes as resident, or the other way round if `gain` is negative.
    pub fn add_resident(&mut self, gain: i64) {
        self.bytes += gain;
        self.untouched -= gain;
    }

    /// Appends its changes. `site` is told whether the `touched_later` site is wanted.
    pub fn push_changes(&self, changes: &mut Vec<Change>, mut site: impl FnMut(bool) -> SiteId) {
        let Self { bytes, blocks, untouched, variance_added, variance_removed, late_bytes } = *self;
        let change = Change { site: SiteId(0), bytes, blocks, untouched, variance_added, variance_removed };
        if change != Change::default() {
            changes.push(Change { site: site(false), ..change });
        }
        if late_bytes != 0 {
            changes.push(Change { site: site(true), bytes: late_bytes, ..Change::default() });
        }
    }
}

/// A tally as it was at a high point.
#[derive(Clone, Copy, Default)]
pub(super) struct PeakTally {
    pub tally: Tally,
    /// Bytes of blocks that were freed later, unmeasured. The tally has them as untouched. The second
    /// amount needs page faults to be resident, and the first does not.
    pub unmeasured: [u64; 2],
}

/// Numbers the high points of a process. Each slice begins with one.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct HighPoint(u64);

struct Slot {
    tally: Tally,
    /// The high point that its copy belongs to. None if it has not changed in this slice.
    copied_at: Option<HighPoint>,
    memory: MemoryKind,
}

impl Slot {
    /// Threads' stacks are reserved and barely touched, and registered memory is counted elsewhere.
    #[inline(always)]
    fn can_make_peak(&self) -> bool {
        !matches!(self.memory, MemoryKind::ThreadStack | MemoryKind::Registered)
    }
}

/// The changes since the last slice.
#[derive(Default)]
pub struct Tallies {
    slots: Vec<Slot>,
    /// By tally, and apart from the slots so that those stay small.
    copies: Vec<PeakTally>,
    /// Those that were changed in this slice. They are few of all.
    changed: Vec<TallyId>,
    unused: Vec<TallyId>,
    slice: u32,
    /// The change in live bytes, taking all that was never measured as resident, and its highest value.
    level: i64,
    highest_level: i64,
    high_point: HighPoint,
    pub(super) high_point_ns: u64,
    /// When the events that are being applied were read.
    pub(crate) now_ns: u64,
    /// Live bytes after the last slice, without CUDA's, which the kernel may not count as resident.
    pub(super) resident_before: i64,
    /// Resident bytes that `realloc` and `mremap` moved without a page fault, less those that
    /// measurements have found new faults for.
    pub(super) fault_credit: i64,
    pub(crate) allocated: Allocated,
}

impl Tallies {
    /// A new, empty tally.
    pub fn add(&mut self, memory: MemoryKind) -> TallyId {
        if let Some(id) = self.unused.pop() {
            self.slots[id.0 as usize].memory = memory;
            return id;
        }
        self.slots.push(Slot { tally: Tally::default(), copied_at: None, memory });
        self.copies.push(PeakTally::default());
        TallyId(self.slots.len() as u32 - 1)
    }

    /// Gives up a tally that has no live memory and no change.
    pub(crate) fn recycle(&mut self, id: TallyId) {
        self.unused.push(id);
    }

    /// The tally, for a change that happens now.
    #[inline(always)]
    pub(super) fn get(&mut self, id: TallyId) -> &mut Tally {
        let slot = &mut self.slots[id.0 as usize];
        if slot.copied_at != Some(self.high_point) {
            if slot.copied_at.replace(self.high_point).is_none() {
                self.changed.push(id);
            }
            self.copies[id.0 as usize] = PeakTally { tally: slot.tally, unmeasured: [0; 2] };
        }
        &mut slot.tally
    }

    /// Follows an allocation or a release. To be called after the tally itself has been changed.
    #[inline(always)]
    pub(super) fn shift_level(&mut self, id: TallyId, bytes: i64) {
        if self.slots[id.0 as usize].can_make_peak() {
            self.level += bytes;
            if self.level > self.highest_level {
                self.begin_high_point();
            }
        }
    }

    #[inline(always)]
    fn begin_high_point(&mut self) {
        (self.highest_level, self.high_point_ns) = (self.level, self.now_ns);
        self.high_point.0 += 1;
    }

    /// The latest high point. A block that is allocated now is part of later ones only.
    pub(super) fn high_point(&self) -> HighPoint {
        self.high_point
    }

    /// Corrects a tally for what was learned about a block that was allocated after the high point
    /// `after`. The correction also holds for the latest high point if the block is part of that.
    pub(super) fn correct(&mut self, id: TallyId, after: HighPoint, correction: impl Fn(&mut Tally)) {
        correction(self.get(id));
        if after < self.high_point {
            correction(&mut self.copies[id.0 as usize].tally);
        }
    }

    /// Notes that such a block is gone with some of it unmeasured, of which `counted` bytes are in the
    /// tally.
    pub(super) fn note_unmeasured(&mut self, id: TallyId, after: HighPoint, part: Unmeasured, counted: u64) {
        self.get(id);
        if after < self.high_point && self.can_make_peak(id) {
            let copy = &mut self.copies[id.0 as usize];
            copy.tally.add_resident(-(counted as i64));
            let amount = &mut copy.unmeasured[usize::from(part.needs_faults)];
            *amount = amount.saturating_add(part.bytes);
        }
    }

    pub(super) fn can_make_peak(&self, id: TallyId) -> bool {
        self.slots[id.0 as usize].can_make_peak()
    }

    /// Each changed tally that adds to the process's total: as it was at the high point, and as it is now.
    pub(super) fn at_high_point(&self) -> impl Iterator<Item = (TallyId, PeakTally, &Tally)> {
        let changed = self.changed.iter().map(|id| (*id, &self.slots[id.0 as usize]));
        changed.filter(|(_, slot)| slot.memory != MemoryKind::Registered).map(|(id, slot)| {
            let then = match slot.copied_at == Some(self.high_point) {
                true => self.copies[id.0 as usize],
                false => PeakTally { tally: slot.tally, unmeasured: [0; 2] },
            };
            (id, then, &slot.tally)
        })
    }

    /// The memory that page faults brought in, less what measurements have explained.
    pub(crate) fn unexplained_faults(&self, newly_touched: u64) -> u64 {
        newly_touched.saturating_add_signed(self.fault_credit)
    }

    /// How many slices have ended.
    #[inline]
    pub(super) fn slice_number(&self) -> u32 {
        self.slice
    }

    /// Ends the slice. `site` is asked only for tallies that changed, and told whether the
    /// `touched_later` site is wanted.
    pub fn take_changes(&mut self, mut site: impl FnMut(TallyId, bool) -> SiteId) -> Vec<Change> {
        (self.slice, self.level, self.fault_credit) = (self.slice.wrapping_add(1), 0, 0);
        self.begin_high_point();
        let mut changes = Vec::new();
        // Stacks that were defined one after another are alike, which makes their sites quick to add.
        self.changed.sort_unstable_by_key(|id| id.0);
        for id in self.changed.drain(..) {
            let Slot { tally, memory, copied_at } = &mut self.slots[id.0 as usize];
            tally.push_changes(&mut changes, |late| site(id, late));
            if !matches!(memory, MemoryKind::Pinned | MemoryKind::Registered) {
                self.resident_before += tally.all_bytes();
            }
            (*tally, *copied_at) = (Tally::default(), None);
        }
        merge_by_site(changes)
    }
}

/// One change for each site, in the order of their ids.
pub(crate) fn merge_by_site(mut changes: Vec<Change>) -> Vec<Change> {
    // Stacks that differ only within a line share a site.
    changes.sort_unstable_by_key(|change| change.site);
    changes.dedup_by(|other, kept| {
        if other.site == kept.site {
            kept.bytes += other.bytes;
            kept.blocks += other.blocks;
            kept.untouched += other.untouched;
            kept.variance_added = kept.variance_added.saturating_add(other.variance_added);
            kept.variance_removed = kept.variance_removed.saturating_add(other.variance_removed);
        }
        other.site == kept.site
    });
    changes.retain(|change| *change != Change { site: change.site, ..Change::default() });
    changes
}
