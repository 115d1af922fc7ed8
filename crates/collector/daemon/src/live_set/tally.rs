//! The running changes of each stack.

use leakscan_trace::{Change, SiteId};

/// Sampled blocks weigh fractions of a block.
pub(super) const BLOCK_UNIT: i64 = 256;

/// Names a tally within one process.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct TallyId(pub u32);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Tally {
    pub bytes: i64,
    pub block_units: i64,
    pub untouched: i64,
    pub variance_added: u64,
    pub variance_removed: u64,
    /// The part of the change that belongs to the site's `touched_later` twin.
    pub late_bytes: i64,
}

/// The changes since the last slice.
#[derive(Default)]
pub struct Tallies {
    tallies: Vec<Tally>,
    unused: Vec<TallyId>,
    slice: u32,
}

impl Tallies {
    /// A new, empty tally.
    pub fn add(&mut self) -> TallyId {
        self.unused.pop().unwrap_or_else(|| {
            self.tallies.push(Tally::default());
            TallyId(self.tallies.len() as u32 - 1)
        })
    }

    /// Gives up a tally that has no live memory and no change.
    pub(crate) fn recycle(&mut self, id: TallyId) {
        self.unused.push(id);
    }

    #[inline]
    pub(super) fn get(&mut self, id: TallyId) -> &mut Tally {
        &mut self.tallies[id.0 as usize]
    }

    /// How many slices have ended.
    #[inline]
    pub(super) fn slice_number(&self) -> u32 {
        self.slice
    }

    /// Ends the slice. `site` is asked only for tallies that changed, and whether for the `touched_later` site.
    pub fn take_changes(&mut self, mut site: impl FnMut(TallyId, bool) -> SiteId) -> Vec<Change> {
        self.slice = self.slice.wrapping_add(1);
        let mut changes = Vec::new();
        for (tally, id) in self.tallies.iter_mut().zip(0..) {
            let blocks = (tally.block_units + BLOCK_UNIT / 2).div_euclid(BLOCK_UNIT);
            let left = Tally { block_units: tally.block_units - blocks * BLOCK_UNIT, ..Tally::default() };
            let Tally { bytes, untouched, variance_added, variance_removed, late_bytes, .. } =
                std::mem::replace(tally, left);
            let change =
                Change { site: SiteId(0), bytes, blocks, untouched, variance_added, variance_removed };
            if change != Change::default() {
                changes.push(Change { site: site(TallyId(id), false), ..change });
            }
            if late_bytes != 0 {
                changes.push(Change {
                    site: site(TallyId(id), true),
                    bytes: late_bytes,
                    ..Change::default()
                });
            }
        }
        // Stacks that differ only within a line share a site.
        changes.sort_unstable_by_key(|change| change.site);
        changes.dedup_by(|twin, kept| {
            if twin.site == kept.site {
                kept.bytes += twin.bytes;
                kept.blocks += twin.blocks;
                kept.untouched += twin.untouched;
                kept.variance_added = kept.variance_added.saturating_add(twin.variance_added);
                kept.variance_removed = kept.variance_removed.saturating_add(twin.variance_removed);
            }
            twin.site == kept.site
        });
        changes.retain(|change| *change != Change { site: change.site, ..Change::default() });
        changes
    }
}
