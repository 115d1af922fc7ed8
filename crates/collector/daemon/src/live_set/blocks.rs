//! The live set of an allocator's blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;
use leakscan_protocol::{BlockHome, Interval, LARGE_BLOCK};

use super::tally::{BLOCK_UNIT, Tallies, TallyId};
use super::{LiveBlock, Undo};
use crate::system::PAGE;
use crate::system::residency::{Residency, ScanRange};

/// The size and alignment of glibc's heaps for threads.
const ARENA_BYTES: u64 = 64 << 20;

/// A block that a host recorded.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// The size asked for.
    pub size: u64,
    /// What it was sampled at.
    pub interval: Interval,
    /// Where the allocator put it.
    pub home: BlockHome,
    /// Whether it carries a header of glibc's.
    pub has_header: bool,
    /// Its stack.
    pub tally: TallyId,
}

/// Sixteen bytes, as exact mode keeps millions.
#[derive(Clone, Copy)]
struct Block {
    /// At most [`LARGE_BLOCK`], which means that the size is in [`Large`].
    size: u32,
    tally: TallyId,
    born: u32,
    interval: Interval,
    home: BlockHome,
    has_header: bool,
}

#[derive(Clone, Copy)]
struct Large {
    size: u64,
    /// Taken to be all of it until the kernel has been asked.
    resident: u64,
}

impl Block {
    /// What the allocator adds to a block. pymalloc, jemalloc and mimalloc have no header, but
    /// round larger blocks to four sizes for each power of two.
    #[inline(always)]
    fn overhead(self, size: u64) -> u64 {
        match (self.home, self.has_header) {
            (BlockHome::OwnMapping, _) => (size + 24).next_multiple_of(PAGE) - size,
            (_, true) => (size + 8).next_multiple_of(16).max(32) - size,
            (_, false) if size <= 512 => size.max(1).next_multiple_of(16) - size,
            (_, false) => size.next_multiple_of((size.next_power_of_two() / 8).min(PAGE)) - size,
        }
    }
}

/// The blocks of one process.
#[derive(Default)]
pub struct Blocks {
    live: HashMap<u64, Block>,
    large: BTreeMap<u64, Large>,
    resized: Undo<Allocation>,
    arenas: BTreeSet<u64>,
    latest_arena: u64,
    overhead: i64,
    in_regions: i64,
}

impl Blocks {
    /// An empty set in the same arenas, for a fork child.
    pub fn for_fork_child(&self) -> Self {
        Self { arenas: self.arenas.clone(), ..Self::default() }
    }

    /// Adds a block. One that is still there was freed without passing through the hooks.
    #[inline(always)]
    pub fn allocate(&mut self, address: u64, allocation: Allocation, tallies: &mut Tallies) {
        let Allocation { size, interval, home, has_header, tally } = allocation;
        let clamped = size.min(LARGE_BLOCK as u64) as u32;
        let block = Block { size: clamped, tally, born: tallies.slice_number(), interval, home, has_header };
        if let Some(stale) = self.live.insert(address, block) {
            self.remove_from_sums(address, stale, tallies);
        }
        if size >= LARGE_BLOCK as u64 {
            self.large.insert(address, Large { size, resident: size });
        }
        self.add_to_sums(block, Large { size, resident: size }, 1, tallies);
        match home {
            BlockHome::Arena if self.latest_arena != address / ARENA_BYTES => {
                self.latest_arena = address / ARENA_BYTES;
                self.arenas.insert(self.latest_arena);
            }
            BlockHome::OwnMapping => self.forget_arenas(address..address + size),
            _ => {}
        }
    }

    /// Removes a block, if it is known, and gives it back.
    #[inline(always)]
    pub fn free(&mut self, address: u64, tallies: &mut Tallies) -> Option<Allocation> {
        let block = self.live.remove(&address)?;
        let Block { interval, home, has_header, tally, .. } = block;
        Some(Allocation {
            size: self.remove_from_sums(address, block, tallies),
            interval,
            home,
            has_header,
            tally,
        })
    }

    /// Removes a block that [`resize_failed`](Self::resize_failed) may put back.
    pub fn resize(&mut self, address: u64, tallies: &mut Tallies) {
        if let Some(allocation) = self.free(address, tallies) {
            self.resized.push(address, allocation);
        }
    }

    /// Puts back the block of a `realloc` that failed.
    pub fn resize_failed(&mut self, address: u64, tallies: &mut Tallies) {
        if let Some(&allocation) = self.resized.latest(address) {
            self.allocate(address, allocation, tallies);
        }
    }

    /// Takes a block out of the sums, and returns its size.
    #[inline(always)]
    fn remove_from_sums(&mut self, address: u64, block: Block, tallies: &mut Tallies) -> u64 {
        let size = u64::from(block.size);
        let large = if size == LARGE_BLOCK as u64 { self.large.remove(&address) } else { None };
        let extent = large.unwrap_or(Large { size, resident: size });
        self.add_to_sums(block, extent, -1, tallies);
        extent.size
    }

    /// Adds a block to the sums, or with `sign` -1 takes exactly the same out again.
    #[inline(always)]
    fn add_to_sums(&mut self, block: Block, extent: Large, sign: i64, tallies: &mut Tallies) {
        let (mut bytes, mut overhead) = (extent.resident as i64, block.overhead(extent.size) as i64);
        let (mut units, is_new) = (BLOCK_UNIT, block.born == tallies.slice_number());
        let tally = tallies.get(block.tally);
        if block.interval != Interval::NONE && extent.size < LARGE_BLOCK as u64 {
            let size = extent.size.max(1) as f64;
            let chance = -(-size / block.interval.bytes().max(1) as f64).exp_m1();
            [bytes, overhead, units] =
                [bytes, overhead, units].map(|amount| (amount as f64 / chance + 0.5).min(1e13) as i64);
            let variance = ((size / chance).powi(2) * (1.0 - chance)).ceil() as u64;
            match (sign > 0, is_new) {
                (true, _) => tally.variance_added = tally.variance_added.saturating_add(variance),
                (false, true) => tally.variance_added = tally.variance_added.saturating_sub(variance),
                (false, false) => tally.variance_removed = tally.variance_removed.saturating_add(variance),
            }
        }
        tally.bytes += sign * bytes;
        tally.block_units += sign * units;
        tally.untouched += sign * (extent.size - extent.resident) as i64;
        self.overhead += sign * overhead;
        if block.home != BlockHome::OwnMapping {
            self.in_regions += sign * (bytes + overhead);
        }
    }

    pub(crate) fn count_live(&self) -> usize {
        self.live.len()
    }

    /// The tallies that may yet change through a block of this set.
    pub(crate) fn tallies_in_use(&self) -> impl Iterator<Item = TallyId> {
        self.live.values().map(|block| block.tally).chain(self.resized.all().map(|resized| resized.tally))
    }

    /// The block at that address.
    pub(crate) fn live_block(&self, address: u64) -> Option<LiveBlock> {
        self.live.get(&address).map(|block| self.to_live_block(address, block))
    }

    /// All blocks.
    pub(crate) fn live_blocks(&self) -> impl Iterator<Item = LiveBlock> {
        self.live.iter().map(|(address, block)| self.to_live_block(*address, block))
    }

    fn to_live_block(&self, address: u64, block: &Block) -> LiveBlock {
        let large = (block.size == LARGE_BLOCK as u32).then(|| self.large.get(&address)).flatten();
        let size = large.map_or(block.size.into(), |large| large.size);
        LiveBlock { address, size, born: block.born.into(), tally: block.tally }
    }

    /// The ranges to scan: all large blocks, or only those of this slice, not measured yet.
    pub(crate) fn ranges_to_scan(&self, all: bool, tallies: &Tallies) -> impl Iterator<Item = ScanRange> {
        let is_wanted = move |address: &u64| all || self.live[address].born == tallies.slice_number();
        self.large
            .iter()
            .filter(move |(address, _)| is_wanted(address))
            .map(|(address, large)| (*address..address + large.size).into())
    }

    /// Counts large blocks by their resident part: those that were [listed](Self::ranges_to_scan).
    pub(crate) fn apply_residency(&mut self, residency: &Residency, all: bool, tallies: &mut Tallies) {
        for (&address, large) in &mut self.large {
            let block = self.live[&address];
            if !all && block.born != tallies.slice_number() {
                continue;
            }
            let end = address + large.size;
            let whole_pages = address.next_multiple_of(PAGE)..end / PAGE * PAGE;
            let is_touched =
                residency.bytes_within(whole_pages.clone()) == whole_pages.end - whole_pages.start;
            // The pages at its ends may be resident for the sake of a header or a neighbour.
            let resident = if is_touched { large.size } else { residency.bytes_within(whole_pages) };
            let gain = resident as i64 - std::mem::replace(&mut large.resident, resident) as i64;
            let tally = tallies.get(block.tally);
            tally.bytes += gain;
            tally.untouched -= gain;
            if block.home != BlockHome::OwnMapping {
                self.in_regions += gain;
            }
        }
    }

    /// Something else was mapped there, so glibc has given those heaps up.
    pub(crate) fn forget_arenas(&mut self, range: Range<u64>) {
        let overlapped = range.start / ARENA_BYTES..range.end.div_ceil(ARENA_BYTES);
        while let Some(&arena) = self.arenas.range(overlapped.clone()).next() {
            self.arenas.remove(&arena);
            self.latest_arena = 0;
        }
    }

    /// glibc's heaps for threads.
    pub(crate) fn arena_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.arenas.iter().map(|arena| arena * ARENA_BYTES..(arena + 1) * ARENA_BYTES)
    }

    /// Headers and rounding of all live blocks.
    pub(crate) fn overhead(&self) -> u64 {
        self.overhead.max(0) as u64
    }

    /// Live bytes and their overhead inside the allocators' regions.
    pub(crate) fn in_regions(&self) -> i64 {
        self.in_regions
    }
}
