//! The memory that a process had before it was attached.
//!
//! Its blocks were never recorded, so it is what the kernel charges beyond those that were. It shrinks as it is
//! given back or reused, and never grows: what rises above its lowest level has another cause.

use leakscan_trace::{Change, KernelFigures, MemoryKind, ProcessSlice, Site};

use crate::interner::Interner;

/// The job runs on while it is measured, so a fall counts only once this many readings show it.
const READINGS: usize = 3;

#[derive(Default)]
pub struct EarlierMemory {
    /// The recorded bytes.
    live: i64,
    /// None before the first reading.
    level: Option<Level>,
}

#[derive(Clone, Copy)]
struct Level {
    bytes: i64,
    /// What the latest readings left unexplained.
    unexplained: [i64; READINGS],
    /// What the allocator's regions held beside the recorded blocks, when that was all earlier memory.
    in_regions: i64,
}

impl EarlierMemory {
    /// Adds its change to the process's slice, and takes it out of what the slice calls freed but resident.
    pub fn add_to_slice(&mut self, slice: &mut ProcessSlice, interner: &mut Interner) {
        let is_counted = |change: &&Change| interner.memory_of(change.site) != MemoryKind::Registered;
        self.live += slice.changes.iter().filter(is_counted).map(|change| change.bytes).sum::<i64>();
        let Some(kernel) = &mut slice.kernel else { return };
        let before = self.level.map(|level| level.bytes);
        let bytes = self.apply_reading(kernel) - before.unwrap_or(0);
        if bytes != 0 {
            let site = interner.intern_site(Site { memory: MemoryKind::Earlier, ..Site::default() }, None);
            slice.changes.push(Change { site, bytes, blocks: before.is_none().into(), ..Change::default() });
        }
    }

    /// Returns its size.
    fn apply_reading(&mut self, kernel: &mut KernelFigures) -> i64 {
        let now = (kernel.charged as i64 - kernel.overhead as i64 - kernel.copied - self.live).max(0);
        let first = Level { bytes: now, unexplained: [now; _], in_regions: 0 };
        let level = self.level.get_or_insert(first);
        level.unexplained.rotate_right(1);
        level.unexplained[0] = now;
        level.bytes = level.bytes.min(level.unexplained.into_iter().fold(0, i64::max));
        if now <= level.bytes {
            level.in_regions = kernel.freed_resident;
        }
        kernel.freed_resident = (kernel.freed_resident - level.in_regions).min(now - level.bytes).max(0);
        level.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each reading of (charged, recorded, in regions), the earlier memory and what is freed but resident.
    fn follow(readings: &[(u64, i64, i64)]) -> Vec<(i64, i64)> {
        let mut earlier = EarlierMemory::default();
        let apply = |&(charged, live, freed_resident): &(u64, i64, i64)| {
            let mut kernel = KernelFigures { charged, freed_resident, ..KernelFigures::default() };
            earlier.live = live;
            (earlier.apply_reading(&mut kernel), kernel.freed_resident)
        };
        readings.iter().map(apply).collect()
    }

    #[test]
    fn it_shrinks_when_it_is_reused_and_holes_are_only_what_came_on_top() {
        let (reused, with_holes) = ((100, 30, 50), (120, 30, 70));
        let followed = follow(&[(100, 0, 80), reused, reused, reused, with_holes]);
        assert_eq!(followed, [(100, 0), (100, 0), (100, 0), (70, 0), (70, 20)]);
    }

    #[test]
    fn neither_one_low_reading_nor_an_arena_that_comes_into_view_changes_it() {
        assert_eq!(follow(&[(100, 0, 10), (100, 60, 10), (100, 0, 10), (100, 0, 74)]), [(100, 0); 4]);
    }
}
