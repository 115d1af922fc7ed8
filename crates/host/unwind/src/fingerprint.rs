//! Recognizes a stack that was walked before, without unwinding it.
//!
//! A walk's result depends only on where it starts and on the stack slots that it reads. So a hash of those
//! slots and their values, the fingerprint, stands for the whole stack. Which slots to read is remembered in a
//! trie: each node lists the next few, and the hash so far leads to the next node.
//!
//! Threads share the trie and may tear its nodes. That only costs a walk, since the slots' positions are part
//! of the hash: a fingerprint that was read with wrong ones equals none that a walk gave.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::arch::SHIM_USES_FP;
use crate::memory::{LiveStack, ReadMemory};

const SET_BITS: u32 = 14;
/// A node's slots come in groups of this many, which fill a word.
const GROUP: usize = 4;
const NODE_GROUPS: usize = 7;
const NODE_SLOTS: usize = NODE_GROUPS * GROUP;
/// Deeper stacks, as in imports, rarely repeat and would push out those that do.
pub(crate) const MAX_SLOTS: usize = 10 * NODE_SLOTS;
/// Set in the tag of the node with a stack's outermost slot.
const IS_LAST: u64 = 1;

/// Stands for one native stack, in whichever thread. It holds until a library is unloaded.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Fingerprint(pub u64);

/// A slot's distance from the [`origin`], in words. Never zero.
pub(crate) type SlotOffset = u16;

/// An address below every slot. A saved frame pointer can be the very word that the stack pointer points at.
#[inline(always)]
pub(crate) fn origin(sp: u64) -> u64 {
    sp.wrapping_sub(if SHIM_USES_FP { 8 } else { 0 })
}

#[repr(C, align(64))]
struct Node {
    tag: AtomicU64,
    /// Innermost first, up to a zero. The last group is filled up with its last slot.
    groups: [AtomicU64; NODE_GROUPS],
}

/// The slots of the stacks that were remembered. Valid when zeroed.
pub struct SlotTrie([[Node; 2]; 1 << SET_BITS]);

impl Node {
    fn offsets(&self) -> impl Iterator<Item = SlotOffset> {
        self.groups.iter().flat_map(|group| unpack(group.load(Relaxed)))
    }
}

impl SlotTrie {
    #[inline(always)]
    fn set_for(&self, hash: u64) -> Option<&[Node; 2]> {
        self.0.get((hash >> (u64::BITS - SET_BITS)) as usize)
    }

    /// The node that follows that hash, and whether it is the last.
    #[inline(always)]
    fn find_node(&self, hash: u64) -> Option<(&Node, bool)> {
        self.set_for(hash)?.iter().find_map(|node| {
            let tag = node.tag.load(Relaxed);
            (tag | IS_LAST == hash | IS_LAST).then_some((node, tag & IS_LAST != 0))
        })
    }

    /// Reads the slots that remembered stacks with this start had.
    #[inline(always)]
    pub(crate) fn read_stack(&self, start: u64, stack: &mut LiveStack) -> Option<Fingerprint> {
        let mut hash = start;
        for _ in 0..MAX_SLOTS {
            let (node, is_last) = self.find_node(hash)?;
            hash = extend_hash(hash, node.groups.iter().map(|group| group.load(Relaxed)), stack)?;
            if is_last {
                return Some(Fingerprint(hash));
            }
        }
        None
    }

    /// Remembers the slots of a complete walk, innermost first.
    pub(crate) fn add_stack(
        &self,
        start: u64,
        mut offsets: &[SlotOffset],
        stack: &mut LiveStack,
    ) -> Option<Fingerprint> {
        let mut hash = start;
        while !offsets.is_empty() {
            let known = self.find_node(hash).map(|(node, _)| node);
            // A node that other stacks pass through is cut where this one leaves them.
            let shared =
                known.map_or(0, |node| node.offsets().zip(offsets).take_while(|(a, b)| a == *b).count());
            let length = if shared == 0 { offsets.len().min(NODE_SLOTS) } else { shared };
            let (own, rest) = offsets.split_at_checked(length)?;
            let mut groups = [0; NODE_GROUPS];
            groups.iter_mut().zip(own.chunks(GROUP)).for_each(|(group, offsets)| *group = pack(offsets));

            let node = known.or_else(|| self.node_to_replace(hash, start))?;
            node.groups.iter().zip(groups).for_each(|(stored, group)| stored.store(group, Relaxed));
            node.tag.store(hash & !IS_LAST | u64::from(rest.is_empty()), Relaxed);
            (hash, offsets) = (extend_hash(hash, groups.into_iter(), stack)?, rest);
        }
        Some(Fingerprint(hash))
    }

    fn node_to_replace(&self, hash: u64, start: u64) -> Option<&Node> {
        let [first, second] = self.set_for(hash)?;
        let (first_tag, second_tag) = (first.tag.load(Relaxed), second.tag.load(Relaxed));
        // The choice changes with each replacement, so two nodes that are in use come to rest side by side.
        let takes_second = second_tag == 0 || mix(first_tag ^ start, second_tag ^ hash) >> 63 == 0;
        Some(if first_tag != 0 && takes_second { second } else { first })
    }
}

fn pack(offsets: &[SlotOffset]) -> u64 {
    let filled = offsets.iter().chain(offsets.last().into_iter().cycle()).take(GROUP);
    filled.zip((0..).step_by(16)).fold(0, |group, (offset, shift)| group | u64::from(*offset) << shift)
}

#[inline(always)]
fn unpack(group: u64) -> [SlotOffset; GROUP] {
    [group as u16, (group >> 16) as u16, (group >> 32) as u16, (group >> 48) as u16]
}

#[inline(always)]
pub(crate) fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x2d35_8dcc_aa6c_78a5) * u128::from(b ^ 0x8bb8_4b93_962e_acc9);
    product as u64 ^ (product >> 64) as u64
}

/// Adds those slots and their values to a hash. No load or product waits for another.
#[inline(always)]
fn extend_hash(hash: u64, groups: impl Iterator<Item = u64>, stack: &mut LiveStack) -> Option<u64> {
    let mut sum = 0u64;
    for group in groups.take_while(|group| *group != 0) {
        let mut read = |offset: SlotOffset| stack.read(origin(stack.sp()) + 8 * u64::from(offset));
        let [a, b, c, d] = unpack(group);
        let position = group.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        sum = sum
            .wrapping_add(mix(read(a)? ^ position, read(b)?))
            .wrapping_add(mix(read(c)? ^ !position, read(d)?));
    }
    Some(mix(hash, sum))
}
