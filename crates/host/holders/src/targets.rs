//! The blocks that a scan looks for, and the best claim on each.

use leakscan_protocol::{BLOCKS_PER_GROUP, BlockGroup};

use crate::table::{Array, NONE, scatter};

/// An owner's pointer is at most this far into its block, past a header or padding for alignment.
/// Pointers further in are too likely to be left over from an earlier use of the address.
const NEAR_START: usize = 128;
const FILTER_BITS: u32 = 15;

/// How an object has a block. A lesser one is the better claim.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Tie {
    /// It lies in the block.
    Is,
    /// One of its fields points at the block.
    PointsAt,
    /// It is an array that shows the block, which belongs to its base.
    Shows,
    /// The native block at this position, which it leads to, points at the block.
    LeadsTo(u32),
    /// Likewise, through PyTorch's record of a computation.
    Saved,
}

#[derive(Clone, Copy)]
pub struct Claim {
    pub node: u32,
    pub tie: Tie,
}

#[derive(Clone, Copy)]
struct Target {
    start: usize,
    end: usize,
    /// Its group and its place in that.
    position: usize,
    claim: Option<Claim>,
}

pub struct Targets {
    /// By address.
    targets: Array<Target>,
    /// Whether some block begins in or just before a stretch of addresses with this hash.
    filter: Array<bool>,
}

fn stretch(address: usize) -> usize {
    scatter(address / NEAR_START, FILTER_BITS)
}

impl Targets {
    pub fn new(groups: &[BlockGroup]) -> Option<Self> {
        let mut targets = Array::new(groups.len() * BLOCKS_PER_GROUP)?;
        let mut filter = Array::filled(1 << FILTER_BITS, false)?;
        for (position, block) in groups.iter().flatten().enumerate().filter(|(_, block)| block.size != 0) {
            let (start, end) = (block.address as usize, block.address.saturating_add(block.size) as usize);
            targets.push(Target { start, end, position, claim: None });
            filter[stretch(start)] = true;
            filter[stretch(start.wrapping_add(NEAR_START))] = true;
        }
        targets.sort_unstable_by_key(|target| target.start);
        Some(Self { targets, filter })
    }

    /// The block that begins at or just before the address.
    #[inline(always)]
    pub fn near(&self, address: usize) -> Option<usize> {
        if !self.filter[stretch(address)] {
            return None;
        }
        self.around(address).filter(|&index| address - self.targets[index].start <= NEAR_START)
    }

    /// The block that the address lies in.
    pub fn around(&self, address: usize) -> Option<usize> {
        let index = self.targets.partition_point(|target| target.start <= address).checked_sub(1)?;
        (address < self.targets.get(index)?.end).then_some(index)
    }

    /// Keeps the better claim. Of two equal ones that is the earlier, unless it came from the new
    /// claimant's `parent`, as a `memoryview`'s does.
    pub fn claim(&mut self, index: usize, new: Claim, parent: u32) {
        let Some(Target { claim, .. }) = self.targets.get_mut(index) else { return };
        let yields = |old: Claim| match (old.tie, new.tie) {
            (_, Tie::LeadsTo(_) | Tie::Saved) => false,
            (old_tie, new_tie) => new_tie < old_tie || new_tie == old_tie && old.node == parent,
        };
        if new.node != NONE && claim.is_none_or(yields) {
            *claim = Some(new);
        }
    }

    pub fn are_all_owned(&self) -> bool {
        self.targets.iter().all(|target| target.claim.is_some())
    }

    pub fn drop_claims(&mut self, mut is_void: impl FnMut(Claim) -> bool) {
        self.targets.iter_mut().for_each(|target| _ = target.claim.take_if(|claim| is_void(*claim)));
    }

    pub fn claims_of(&self, group: usize) -> [Option<Claim>; BLOCKS_PER_GROUP] {
        let mut claims = [None; _];
        for target in self.targets.iter().filter(|target| target.position / BLOCKS_PER_GROUP == group) {
            claims[target.position % BLOCKS_PER_GROUP] = target.claim;
        }
        claims
    }
}
