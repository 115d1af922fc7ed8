//! The table of blocks, which says what a word points at.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use crate::arch::{ADDRESS_BITS, WORD};
use crate::budget::{Budget, Limit};

/// A block's place in the table.
pub type BlockId = u32;

/// What one block costs in all of the scan's tables together.
const BYTES_PER_BLOCK: usize = 40;
const SIZE_BITS: u32 = u64::BITS - (ADDRESS_BITS - WORD.ilog2());
/// The size that stands for any greater one.
const LARGE: u64 = (1 << SIZE_BITS) - 1;

pub struct Blocks {
    /// The start and the size of each, both in words, in one word. Sorted, once all are there.
    packed: Vec<u64>,
    large_ends: HashMap<u64, u64>,
    /// Each run of blocks without a wide gap, and its first block. Most words lie in none.
    runs: Vec<(Range<u64>, usize)>,
    has_headers: bool,
    /// The addresses of blocks' last words that may be base classes.
    last_bases: HashSet<u64>,
}

impl Blocks {
    pub fn new(has_headers: bool) -> Self {
        let (packed, large_ends, runs, last_bases) = Default::default();
        Self { packed, large_ends, runs, has_headers, last_bases }
    }

    /// Lets pointers to the last word of a block count, since an interface class may be no more than that word.
    pub fn add_last_base(&mut self, address: u64, budget: &Budget) -> Result<(), Limit> {
        budget.take_bytes(2 * size_of::<u64>())?;
        self.last_bases.insert(address);
        Ok(())
    }

    pub fn add(&mut self, range: Range<u64>, budget: &Budget) -> Result<(), Limit> {
        if range.is_empty() || range.end >> ADDRESS_BITS != 0 || !range.start.is_multiple_of(WORD) {
            return Ok(());
        }
        budget.take_bytes(BYTES_PER_BLOCK)?;
        let words = (range.end - range.start).div_ceil(WORD).min(LARGE);
        self.large_ends.extend((words == LARGE).then_some((range.start, range.end)));
        self.packed.push((range.start / WORD) << SIZE_BITS | words);
        Ok(())
    }

    pub fn sort(&mut self) {
        const WIDE_GAP: u64 = 1 << 20;
        /// Keeps a search within a few cache lines.
        const BLOCKS_PER_RUN: usize = 512;
        self.packed.sort_unstable();
        self.runs.clear();
        for index in 0..self.packed.len() {
            let range = self.range(index as BlockId);
            match self.runs.last_mut() {
                Some((run, first)) if range.start < run.end + WIDE_GAP && index - *first < BLOCKS_PER_RUN => {
                    run.end = run.end.max(range.end)
                }
                _ => self.runs.push((range, index)),
            }
        }
    }

    pub fn remove(&mut self, blocks: &HashSet<BlockId>) {
        let mut ids = 0..;
        self.packed.retain(|_| ids.next().is_some_and(|id| !blocks.contains(&id)));
        self.sort();
    }

    pub fn count(&self) -> BlockId {
        self.packed.len() as BlockId
    }

    #[inline]
    pub fn range(&self, block: BlockId) -> Range<u64> {
        let packed = self.packed[block as usize];
        let start = (packed >> SIZE_BITS) * WORD;
        match packed & LARGE {
            LARGE => start..self.large_ends.get(&start).copied().unwrap_or(start),
            words => start..start + words * WORD,
        }
    }

    #[inline]
    pub fn start(&self, block: BlockId) -> u64 {
        (self.packed[block as usize] >> SIZE_BITS) * WORD
    }

    #[inline]
    pub fn size(&self, block: BlockId) -> u64 {
        let range = self.range(block);
        range.end - range.start
    }

    /// Whether `malloc` could have given both for the same request. It does not split off a tiny remainder.
    pub fn are_alike(&self, a: BlockId, b: BlockId) -> bool {
        self.size(a).abs_diff(self.size(b)) <= 2 * WORD
    }

    /// The block that a pointer with this value points at.
    #[inline]
    pub fn at(&self, address: u64) -> Option<BlockId> {
        if !(self.runs.first()?.0.start..self.runs.last()?.0.end).contains(&address) {
            return None;
        }
        let index = self.runs.partition_point(|(run, _)| run.start <= address) - 1;
        let (run, first) = &self.runs[index];
        if address >= run.end {
            return None;
        }
        let end = self.runs.get(index + 1).map_or(self.packed.len(), |(_, next)| *next);
        let before = self.packed[*first..end].partition_point(|packed| packed >> SIZE_BITS <= address / WORD);
        let block = (first + before - 1) as BlockId;
        // A block's last word is also the start of the next chunk's header, which `malloc` itself points at.
        let shared = if self.has_headers { WORD } else { 0 };
        let end = self.range(block).end;
        (address + shared < end || address < end && self.last_bases.contains(&address)).then_some(block)
    }

    pub fn starting_at(&self, address: u64) -> Option<BlockId> {
        self.at(address).filter(|&block| self.start(block) == address)
    }
}
