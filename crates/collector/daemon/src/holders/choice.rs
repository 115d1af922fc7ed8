//! Which blocks a host is asked about.

use foldhash::HashMap;
use leakscan_protocol::{BLOCKS_PER_GROUP, BlockGroup, RequestedBlock};
use leakscan_trace::SiteId;

use crate::host::Image;
use crate::live_set::LiveBlock;

const MAX_LIVE: usize = 1 << 15;

/// Some of one site's blocks, oldest first.
pub struct ScanGroup {
    pub site: SiteId,
    pub blocks: Vec<LiveBlock>,
    /// The addresses of all its blocks in the live set, or of a fair part of very many.
    pub live: Vec<u64>,
    is_mapping: bool,
}

impl ScanGroup {
    pub fn requested_blocks(&self) -> BlockGroup {
        let asked = |block: &LiveBlock| RequestedBlock {
            address: block.address,
            size: block.size,
            is_mapping: self.is_mapping,
        };
        std::array::from_fn(|index| self.blocks.get(index).map(asked).unwrap_or_default())
    }

    /// A bit for each block.
    pub fn all_blocks(&self) -> u8 {
        ((1u32 << self.blocks.len()) - 1) as u8
    }

    /// A bit for each block that has not been freed since it was chosen.
    pub fn still_live(&self, image: &Image) -> u8 {
        let is_live = |block: &LiveBlock| {
            [image.blocks.live_block(block.address), image.mappings.live_block(block.address)]
                .contains(&Some(*block))
        };
        self.blocks
            .iter()
            .enumerate()
            .filter(|(_, block)| is_live(block))
            .fold(0, |set, (index, _)| set | 1 << index)
    }
}

/// A group for each of those sites that has blocks.
pub fn choose_groups(image: &Image, sites: Vec<SiteId>) -> Vec<ScanGroup> {
    let mut blocks: HashMap<_, Vec<_>> = sites.iter().map(|site| (*site, Vec::new())).collect();
    for block in image.blocks.live_blocks().chain(image.mappings.live_blocks()).filter(|block| block.size > 0)
    {
        if let Some(found) = image.owned_site(block.tally).and_then(|site| blocks.get_mut(&site)) {
            found.push(block);
        }
    }
    let group = |site| {
        let all = blocks.remove(&site)?;
        let live = all.iter().step_by(all.len() / MAX_LIVE + 1).map(|block| block.address).collect();
        let blocks = sample_across_ages(all);
        let is_mapping = image.mappings.live_block(blocks.first()?.address) == Some(blocks[0]);
        Some(ScanGroup { site, blocks, live, is_mapping })
    };
    sites.into_iter().filter_map(group).collect()
}

/// Blocks of all ages but the youngest, which may be in use rather than kept. Each age counts
/// alike, so that a large batch from start-up cannot outvote what was added since.
fn sample_across_ages(mut blocks: Vec<LiveBlock>) -> Vec<LiveBlock> {
    // A site's bytes are in its large blocks.
    let largest = blocks.iter().map(|block| block.size).max().unwrap_or(0);
    let (large, all) = blocks.iter().fold((0, 0), |(large, all), block| {
        (large + if block.size >= largest / 16 { block.size } else { 0 }, all + block.size)
    });
    blocks.retain(|block| block.size >= largest / 16 || large < all / 2);
    blocks.sort_unstable_by_key(|block| (block.born, block.address));
    let mut ages: Vec<_> = blocks.chunk_by(|a, b| a.born == b.born).collect();
    ages.truncate(ages.len().saturating_sub(1).max(1));
    let picked = ages.len().min(BLOCKS_PER_GROUP);
    let mut chosen = Vec::new();
    for index in 0..picked {
        let age = ages[(2 * index + 1) * ages.len() / (2 * picked)];
        let share = ((BLOCKS_PER_GROUP - chosen.len()) / (picked - index)).min(age.len());
        chosen.extend((0..share).map(|nth| age[(2 * nth + 1) * age.len() / (2 * share)]));
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::live_set::TallyId;

    fn ages_chosen(counts: &[u64]) -> Vec<u64> {
        let blocks = counts.iter().zip(0..).flat_map(|(&count, born)| {
            (0..count).map(move |n| LiveBlock { address: born << 32 | n, size: 64, born, tally: TallyId(0) })
        });
        sample_across_ages(blocks.collect()).iter().map(|block| block.born).collect()
    }

    #[test]
    fn the_batch_in_flight_is_left_out_unless_there_is_no_other() {
        assert_eq!(ages_chosen(&[1, 1, 500]), [0, 1]);
        assert_eq!(ages_chosen(&[3]), [0, 0, 0]);
        assert!(ages_chosen(&[]).is_empty());
    }

    #[test]
    fn start_up_does_not_outvote_the_epochs() {
        assert_eq!(ages_chosen(&[10_000, 5, 5, 5, 5, 5]), [0, 1, 2, 2, 3, 3, 4, 4]);
    }
}
