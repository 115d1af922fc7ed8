//! The live set of an allocator's blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;
use leakscan_protocol::{ARENA_BYTES, BlockHome, Chance, LARGE_BLOCK};

use super::tally::{HighPoint, Tallies, TallyId};
use super::unmeasured::{Pages, Unmeasured};
use super::{LiveBlock, Undo};
use crate::arch::page_size;
use crate::system::residency::{Residency, ScanRange};

/// A block that a host recorded.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// The size asked for.
    pub size: u64,
    /// Its chance of being recorded.
    pub chance: Chance,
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
    chance: Chance,
    home: BlockHome,
    has_header: bool,
}

#[derive(Clone, Copy)]
struct Large {
    size: u64,
    /// Taken to be all of it until the kernel has been asked.
    resident: u64,
    pages: Pages,
    /// The last high point before it was allocated.
    after: HighPoint,
}

impl Large {
    /// The bytes that a measurement has shown to be resident.
    fn known_resident(&self) -> u64 {
        if self.pages == Pages::Unknown { 0 } else { self.resident }
    }

    fn unmeasured_part(&self, block: Block) -> Option<Unmeasured> {
        let bytes = block.weigh(self.size - self.known_resident()) as u64;
        let needs_faults = block.home == BlockHome::OwnMapping || self.pages != Pages::Unknown;
        (self.pages != Pages::Settled && bytes > 0).then_some(Unmeasured { bytes, needs_faults })
    }

    /// Counts it by that resident part, and returns how much that adds inside the allocator's regions.
    fn set_resident(&mut self, block: Block, resident: u64, tallies: &mut Tallies) -> i64 {
        let gain = block.weigh(resident) - block.weigh(std::mem::replace(&mut self.resident, resident));
        if gain != 0 {
            tallies.correct(block.tally, self.after, |tally| tally.add_resident(gain));
        }
        if self.pages == Pages::Unknown && block.home == BlockHome::OwnMapping {
            tallies.fault_credit -= block.weigh(resident);
        }
        self.pages = self.pages.after_measurement(gain);
        if block.home == BlockHome::OwnMapping { 0 } else { gain }
    }
}

impl Block {
    /// That amount for all the blocks that this one stands for.
    #[inline(always)]
    fn weigh(self, amount: u64) -> i64 {
        (amount << self.chance.halvings()) as i64
    }

    /// What the allocator adds to a block. pymalloc, jemalloc and mimalloc have no header, but
    /// round larger blocks to four sizes for each power of two.
    #[inline(always)]
    fn overhead(self, size: u64) -> u64 {
        match (self.home, self.has_header) {
            (BlockHome::OwnMapping, _) => (size + 24).next_multiple_of(page_size()) - size,
            (_, true) => (size + 8).next_multiple_of(16).max(32) - size,
            (_, false) if size <= 512 => size.max(1).next_multiple_of(16) - size,
            (_, false) => size.next_multiple_of((size.next_power_of_two() / 8).min(page_size())) - size,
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
        let Allocation { size, chance, home, has_header, tally } = allocation;
        // No sampler lets one block stand for so much, and the sums must not overflow on a corrupt event.
        let chance = if size.saturating_mul(chance.weight()) >> 40 == 0 { chance } else { Chance::CERTAIN };
        let clamped = size.min(LARGE_BLOCK as u64) as u32;
        let block = Block { size: clamped, tally, born: tallies.slice_number(), chance, home, has_header };
        if let Some(stale) = self.live.insert(address, block) {
            self.remove_from_sums(address, stale, tallies);
        }
        if size >= LARGE_BLOCK as u64 {
            let large = Large { size, resident: size, pages: Pages::Unknown, after: tallies.high_point() };
            self.large.insert(address, large);
        }
        self.add_to_sums(block, size, size, 1, tallies);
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
        let Block { chance, home, has_header, tally, .. } = block;
        Some(Allocation {
            size: self.remove_from_sums(address, block, tallies),
            chance,
            home,
            has_header,
            tally,
        })
    }

    /// Removes a block that [`resize_failed`](Self::resize_failed) may put back.
    pub fn resize(&mut self, address: u64, tallies: &mut Tallies) {
        if let Some(block) = self.live.get(&address).filter(|block| block.size == LARGE_BLOCK as u32) {
            tallies.fault_credit += block.weigh(self.large.get(&address).map_or(0, Large::known_resident));
        }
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
        let large =
            if size == LARGE_BLOCK as u64 { self.remove_large(address, block, tallies) } else { None };
        let (size, resident) = large.map_or((size, size), |large| (large.size, large.resident));
        self.add_to_sums(block, size, resident, -1, tallies);
        size
    }

    #[inline(never)]
    fn remove_large(&mut self, address: u64, block: Block, tallies: &mut Tallies) -> Option<Large> {
        let large = self.large.remove(&address)?;
        if let Some(part) = large.unmeasured_part(block) {
            let counted = block.weigh(large.resident - large.known_resident()) as u64;
            tallies.note_unmeasured(block.tally, large.after, part, counted);
        }
        Some(large)
    }

    /// Adds a block to the sums, or with `sign` -1 takes exactly the same out again.
    #[inline(always)]
    fn add_to_sums(&mut self, block: Block, size: u64, resident: u64, sign: i64, tallies: &mut Tallies) {
        let (bytes, overhead) = (block.weigh(resident), block.weigh(block.overhead(size)));
        let is_new = block.born == tallies.slice_number();
        let tally = tallies.get(block.tally);
        if block.chance != Chance::CERTAIN {
            let variance = block.chance.variance(size);
            match (sign > 0, is_new) {
                (true, _) => tally.variance_added = tally.variance_added.saturating_add(variance),
                (false, true) => tally.variance_added = tally.variance_added.saturating_sub(variance),
                (false, false) => tally.variance_removed = tally.variance_removed.saturating_add(variance),
            }
        }
        tally.bytes += sign * bytes;
        tally.blocks += sign * block.weigh(1);
        tally.untouched += sign * block.weigh(size - resident);
        tallies.shift_level(block.tally, sign * bytes);
        if sign > 0 {
            tallies.allocated.add(block.tally, bytes as u64);
        }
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
            let end = address + large.size;
            if !all && block.born != tallies.slice_number() || !residency.has_seen(address..end) {
                continue;
            }
            let whole_pages = address.next_multiple_of(page_size())..end / page_size() * page_size();
            let is_touched =
                residency.bytes_within(whole_pages.clone()) == whole_pages.end - whole_pages.start;
            // The pages at its ends may be resident for the sake of a header or a neighbour.
            let resident = if is_touched { large.size } else { residency.bytes_within(whole_pages) };
            let is_new = large.pages == Pages::Unknown;
            self.in_regions += large.set_resident(block, resident, tallies);
            // glibc wrote a header on the first page. Without that, the block has been freed since the
            // ring was read, and may well have been touched before.
            let is_gone =
                block.home == BlockHome::OwnMapping && residency.bytes_within(address..address + 1) == 0;
            if is_new && is_gone {
                let part =
                    Unmeasured { bytes: block.weigh(large.size - resident) as u64, needs_faults: true };
                tallies.note_unmeasured(block.tally, large.after, part, 0);
                large.pages = Pages::Settled;
            }
        }
    }

    /// The large blocks that may have more resident than is known, by their addresses.
    pub(super) fn unmeasured_parts(&self) -> impl Iterator<Item = (u64, Unmeasured)> {
        (self.large.iter())
            .filter_map(|(address, large)| Some((*address, large.unmeasured_part(self.live[address])?)))
    }

    /// Counts that much of a block's unmeasured part as resident, for good.
    pub(super) fn assume_touched(&mut self, address: u64, bytes: u64, tallies: &mut Tallies) {
        if let Some(large) = self.large.get_mut(&address) {
            let block = self.live[&address];
            let resident = large.known_resident() + bytes / block.chance.weight();
            self.in_regions += large.set_resident(block, resident, tallies);
            large.pages = Pages::Settled;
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
