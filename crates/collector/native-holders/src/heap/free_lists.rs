//! Finds the freed chunks that glibc keeps marked as in use: those in threads' caches and in the fast bins.
//! They still hold the pointers of their last owner.

use foldhash::HashSet;

use super::chunks::{ALIGNMENT, Arenas, HEADER, MIN_CHUNK};
use super::{BlockId, Blocks};
use crate::arch::{WORD, untagged};
use crate::budget::{Budget, Limit};
use crate::process::{Process, Reader};

const FAST_BINS: usize = 10;
/// Where an arena has them since glibc 2.27, and before.
const FAST_BINS_OFFSETS: [u64; 2] = [16, 8];
const CACHE_BINS: usize = 64;
/// Since glibc 2.32 a link is mixed with its own address, shifted by this much.
const LINK_SHIFT: u32 = 12;

/// The layout of a thread's cache: a count for each bin, and then each bin's first block.
struct CacheLayout {
    block_bytes: u64,
    lists_offset: usize,
    /// None if the counts are of the room that is left.
    count_bytes: Option<usize>,
}

/// Those of glibc 2.26, 2.30 and 2.42.
const CACHES: [CacheLayout; 3] = [
    CacheLayout { block_bytes: 0x248, lists_offset: 64, count_bytes: Some(1) },
    CacheLayout { block_bytes: 0x288, lists_offset: 128, count_bytes: Some(2) },
    CacheLayout { block_bytes: 0x2f8, lists_offset: 152, count_bytes: None },
];

struct FreeLists<'a> {
    process: &'a Process,
    blocks: &'a Blocks,
    budget: &'a Budget<'a>,
    free: HashSet<BlockId>,
}

pub fn cached_chunks(
    process: &Process,
    arenas: &Arenas,
    blocks: &Blocks,
    budget: &Budget,
) -> Result<HashSet<BlockId>, Limit> {
    let mut lists = FreeLists { process, blocks, budget, free: HashSet::default() };
    let mut fast_bins: Vec<u64> =
        arenas.others.iter().flat_map(|arena| FAST_BINS_OFFSETS.map(|offset| arena + offset)).collect();
    // The main arena has no symbol, but its pointer to the top chunk follows its fast bins.
    for data in process.modules.iter().filter(|module| module.is_runtime()).flat_map(|module| &module.data) {
        Reader::new(&process.memory, budget).for_each_word(data.clone(), data.end, |address, word| {
            fast_bins.extend((Some(word) == arenas.main_top).then(|| address - FAST_BINS as u64 * WORD));
            Ok(())
        })?;
    }
    for heads in fast_bins.into_iter().filter_map(|address| process.memory.words::<FAST_BINS>(address)) {
        heads.into_iter().enumerate().try_for_each(|(bin, head)| lists.follow(head, bin, HEADER))?;
    }
    for block in 0..blocks.count() {
        if let Some(layout) = CACHES.iter().find(|layout| layout.block_bytes == blocks.size(block)) {
            budget.may_read()?;
            let heads = lists.read_cache(block, layout).unwrap_or_default();
            heads.into_iter().enumerate().try_for_each(|(bin, head)| lists.follow(head, bin, 0))?;
        }
    }
    Ok(lists.free)
}

impl FreeLists<'_> {
    /// The first block of each bin, if this block is a thread's cache.
    fn read_cache(&self, block: BlockId, layout: &CacheLayout) -> Option<Vec<u64>> {
        let bytes = self.process.memory.bytes(self.blocks.start(block), layout.block_bytes as usize);
        let (counts, lists) = bytes.split_at_checked(layout.lists_offset)?;
        let heads: Vec<u64> = lists
            .as_chunks()
            .0
            .iter()
            .take(CACHE_BINS)
            .map(|word| untagged(u64::from_ne_bytes(*word)))
            .collect();
        let fits = |(bin, &head): (usize, &u64)| {
            let is_counted =
                layout.count_bytes.map(|width| counts[bin * width..][..width].iter().any(|byte| *byte != 0));
            is_counted.is_none_or(|is_counted| is_counted == (head != 0))
                && (head == 0 || self.block_in_bin(head, bin).is_some())
        };
        // Another thread may have been between changing a list and its count.
        let misfits = heads.iter().enumerate().filter(|bin| !fits(*bin)).count();
        let used = heads.iter().filter(|head| **head != 0).count();
        (misfits == 0 || misfits == 1 && used > 2).then_some(heads)
    }

    /// A link points `offset` bytes before its block.
    fn follow(&mut self, head: u64, bin: usize, offset: u64) -> Result<(), Limit> {
        let mut next = self.block_in_bin(head.wrapping_add(offset), bin);
        while let Some(block) = next.filter(|&block| self.free.insert(block)) {
            self.budget.may_read()?;
            let address = self.blocks.start(block);
            let link = self.process.memory.word(address).unwrap_or(0);
            next = [link ^ (address >> LINK_SHIFT), link]
                .into_iter()
                .find_map(|link| self.block_in_bin(link.wrapping_add(offset), bin));
        }
        Ok(())
    }

    fn block_in_bin(&self, address: u64, bin: usize) -> Option<BlockId> {
        let size = MIN_CHUNK + bin as u64 * ALIGNMENT - WORD;
        self.blocks.starting_at(address).filter(|&block| self.blocks.size(block) == size)
    }
}
