//! The blocks that a scan looks for, and the best claim on each.

use leakscan_loader::untagged;
use leakscan_protocol::{BLOCKS_PER_GROUP, BlockGroup};

use crate::table::{MappedVec, NONE, hash_address};

/// An owner's pointer is at most this far into its block, past a header or padding for alignment.
/// Pointers further in are too likely to be left over from an earlier use of the address.
const NEAR_START: usize = 128;
const FILTER_BITS: u32 = 15;

/// How an object owns a block. Earlier variants are stronger claims.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Ownership {
    /// It lies in the block.
    IsBlock,
    /// One of its fields points at the block.
    PointsAt,
    /// It is a NumPy view into the block, which belongs to its base array.
    IsView,
    /// It leads, through native blocks, to one that points at the block. This is the position of that last
    /// one.
    LeadsTo(u32),
    /// Likewise, through PyTorch's autograd graph.
    SavedByAutograd,
    /// Like `LeadsTo`, but by a way so long or uncertain that it shows little by itself.
    Distant(u32),
    /// Likewise, and through a block that many objects lead to.
    Shared,
}

impl Ownership {
    pub fn is_doubtful(self) -> bool {
        matches!(self, Self::Distant(_) | Self::Shared)
    }
}

#[derive(Clone, Copy)]
pub struct Claim {
    pub node: u32,
    pub ownership: Ownership,
}

#[derive(Clone, Copy)]
struct TargetBlock {
    start: usize,
    end: usize,
    is_mapping: bool,
    /// Its group and its place in that.
    position: usize,
    claim: Option<Claim>,
}

pub struct Targets {
    /// By address.
    targets: MappedVec<TargetBlock>,
    /// Whether some block begins in or just before a stretch of addresses with this hash.
    filter: MappedVec<bool>,
    has_mappings: bool,
}

fn filter_index(address: usize) -> usize {
    hash_address(address / NEAR_START, FILTER_BITS)
}

impl Targets {
    pub fn new(groups: &[BlockGroup]) -> Option<Self> {
        let mut targets = MappedVec::new(groups.len() * BLOCKS_PER_GROUP)?;
        let mut filter = MappedVec::filled_with(1 << FILTER_BITS, false)?;
        for (position, block) in groups.iter().flatten().enumerate().filter(|(_, block)| block.size != 0) {
            let (start, end) = (block.address as usize, block.address.saturating_add(block.size) as usize);
            targets.push(TargetBlock { start, end, is_mapping: block.is_mapping, position, claim: None });
            filter[filter_index(start)] = true;
            filter[filter_index(start.wrapping_add(NEAR_START))] = true;
        }
        targets.sort_unstable_by_key(|target| target.start);
        Some(Self { has_mappings: targets.iter().any(|target| target.is_mapping), targets, filter })
    }

    /// The block that begins at or just before the address.
    #[inline(always)]
    pub fn starting_near(&self, address: usize) -> Option<usize> {
        let address = untagged(address);
        if !self.filter[filter_index(address)] {
            return None;
        }
        self.containing_address(address).filter(|&index| address - self.targets[index].start <= NEAR_START)
    }

    /// The same, or else the mapping that the address lies in, of which an allocator may have handed out a part.
    #[inline(always)]
    pub fn pointed_into(&self, address: usize) -> Option<usize> {
        let is_mapping = |index: &usize| self.targets[*index].is_mapping;
        self.starting_near(address)
            .or_else(|| self.has_mappings.then(|| self.containing_address(address))?.filter(is_mapping))
    }

    /// The block that the address lies in.
    pub fn containing_address(&self, address: usize) -> Option<usize> {
        let address = untagged(address);
        let index = self.targets.partition_point(|target| target.start <= address).checked_sub(1)?;
        (address < self.targets.get(index)?.end).then_some(index)
    }

    /// Keeps the stronger claim on a block. Of two equal ones it keeps the earlier, unless that came from
    /// the new claimant's `parent`, as when a `memoryview` leads to its buffer.
    pub fn add_claim(&mut self, index: usize, new: Claim, parent: u32) {
        let Some(TargetBlock { claim, .. }) = self.targets.get_mut(index) else { return };
        let yields = |old: Claim| match (old.ownership, new.ownership) {
            (_, new_kind) if new_kind > Ownership::IsView => false,
            (old_kind, new_kind) => new_kind < old_kind || new_kind == old_kind && old.node == parent,
        };
        if new.node != NONE && claim.is_none_or(yields) {
            *claim = Some(new);
        }
    }

    pub fn claims(&self) -> impl Iterator<Item = Option<Claim>> {
        self.targets.iter().map(|target| target.claim)
    }

    pub fn are_all_owned(&self) -> bool {
        self.claims().all(|claim| claim.is_some())
    }

    pub fn lacks_owner_of_mapping(&self) -> bool {
        self.targets.iter().any(|target| target.is_mapping && target.claim.is_none())
    }

    pub fn revise_claims(&mut self, mut revise: impl FnMut(Claim) -> Option<Claim>) {
        self.targets.iter_mut().for_each(|target| target.claim = target.claim.and_then(&mut revise));
    }

    pub fn claims_of(&self, group: usize) -> [Option<Claim>; BLOCKS_PER_GROUP] {
        let mut claims = [None; _];
        for target in self.targets.iter().filter(|target| target.position / BLOCKS_PER_GROUP == group) {
            claims[target.position % BLOCKS_PER_GROUP] = target.claim;
        }
        claims
    }
}
