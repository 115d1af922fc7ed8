//! Recognizes a stack that was walked before, without unwinding it.
//!
//! A walk's result depends only on where it starts and on the stack slots that it reads. So a hash of those
//! slots and their values, the fingerprint, stands for the whole stack. Which slots to read is remembered in a
//! trie: each node lists the next few, and a hash of what has been read leads to the next node. After a full node
//! only its last slots lead on, so stacks that differ further in share their outer nodes.
//!
//! Threads share the trie and may tear its nodes. That only costs a walk, since the slots' positions are part
//! of the hash: a fingerprint that was read with wrong ones equals none that a walk gave.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leakscan_table::{Place, Table, mix, mix_keyed};

use crate::memory::{LiveStack, load_word};

const NODES: usize = 1 << 15;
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

/// A slot's distance from the [`origin`], in words. From one to [`MAX_OFFSET`], which is the stack's last word.
pub(crate) type SlotOffset = u16;
/// It leaves an offset's top bit free, so that one subtraction checks a whole group.
const MAX_OFFSET: SlotOffset = SlotOffset::MAX / 2;

#[inline(always)]
fn origin(stack: &LiveStack) -> u64 {
    (stack.last_word() & !7).wrapping_sub(8 * u64::from(MAX_OFFSET))
}

/// None for an address that is too far from the top of the stack, or is no slot.
#[inline(always)]
pub(crate) fn offset_of(address: u64, stack: &LiveStack) -> Option<SlotOffset> {
    let distance = address.wrapping_sub(origin(stack));
    let is_near = (8..=8 * u64::from(MAX_OFFSET)).contains(&distance) && distance.is_multiple_of(8);
    is_near.then_some((distance / 8) as SlotOffset)
}

#[repr(C, align(64))]
struct Node {
    tag: AtomicU64,
    /// Innermost first, up to a zero. The last group is filled up with its last slot.
    groups: [AtomicU64; NODE_GROUPS],
}

/// The slots of the stacks that were remembered. Valid when zeroed.
pub struct SlotTrie(Table<Node, NODES>);

/// The places of a stack's first nodes. As a guess at those of another stack, any value is valid.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub struct TriePath(pub u64);

impl TriePath {
    const NODES: u32 = u64::BITS / Place::BITS;

    #[inline(always)]
    fn place(self, depth: u32) -> Place {
        self.0.unbounded_shr(depth * Place::BITS) as Place
    }

    #[inline(always)]
    fn with_place(self, depth: u32, place: Place) -> Self {
        Self(self.0 | u64::from(place).unbounded_shl(depth * Place::BITS))
    }
}

impl Node {
    /// If it is the node that follows that key, whether it is the last.
    #[inline(always)]
    fn follows(&self, key: u64) -> Option<bool> {
        let tag = self.tag.load(Relaxed);
        (tag | IS_LAST == key | IS_LAST).then_some(tag & IS_LAST != 0)
    }

    #[inline(always)]
    fn groups(&self) -> impl Iterator<Item = u64> {
        self.groups.iter().map(|group| group.load(Relaxed))
    }

    /// How many of its slots are the first ones of those groups too.
    fn count_shared(&self, groups: [u64; NODE_GROUPS]) -> usize {
        let difference =
            self.groups().zip(groups).map(|(own, other)| own ^ other).enumerate().find(|it| it.1 != 0);
        difference.map_or(NODE_SLOTS, |(index, bits)| {
            index * GROUP + (bits.trailing_zeros() / SlotOffset::BITS) as usize
        })
    }
}

impl SlotTrie {
    /// Begins to load those nodes.
    #[inline(always)]
    pub fn prefetch(&self, path: TriePath) {
        (0..TriePath::NODES).for_each(|depth| self.0.prefetch(path.place(depth)));
    }

    /// Reads the slots that remembered stacks with this start had.
    #[inline(always)]
    pub(crate) fn read_stack(
        &self,
        start: u64,
        guess: TriePath,
        stack: &LiveStack,
    ) -> Option<(Fingerprint, TriePath)> {
        let (mut reading, mut path) = (Reading { key: start, sum: start }, TriePath::default());
        for depth in 0..MAX_SLOTS as u32 {
            let key = reading.key;
            let (place, is_last) =
                self.0.find_from_guess(guess.place(depth), key, |node| node.follows(key))?;
            reading = reading.add_node(self.0.get(place).groups(), stack)?;
            path = path.with_place(depth, place);
            if is_last {
                return Some((Fingerprint(reading.sum), path));
            }
        }
        None
    }

    /// Remembers the slots of a complete walk, innermost first.
    pub(crate) fn add_stack(
        &self,
        start: u64,
        mut offsets: &[SlotOffset],
        stack: &LiveStack,
    ) -> Option<Fingerprint> {
        let mut reading = Reading { key: start, sum: start };
        while !offsets.is_empty() {
            let key = reading.key;
            let known = self.0.find(key, |node| node.follows(key)).map(|(place, _)| self.0.get(place));
            let (mut length, mut groups) = (offsets.len().min(NODE_SLOTS), pack(offsets));
            // A node that other stacks pass through is cut where this one leaves them.
            if let Some(shared) =
                known.map(|node| node.count_shared(groups)).filter(|it| (1..length).contains(it))
            {
                (length, groups) = (shared, pack(offsets.get(..shared)?));
            }
            let rest = offsets.get(length..)?;

            let node = known.unwrap_or_else(|| self.0.make_room(key, |node| node.tag.load(Relaxed) == 0).1);
            node.groups.iter().zip(groups).for_each(|(stored, group)| stored.store(group, Relaxed));
            node.tag.store(key & !IS_LAST | u64::from(rest.is_empty()), Relaxed);
            (reading, offsets) = (reading.add_node(groups.into_iter(), stack)?, rest);
        }
        Some(Fingerprint(reading.sum))
    }
}

/// The groups of a node that begins with those slots.
fn pack(offsets: &[SlotOffset]) -> [u64; NODE_GROUPS] {
    let join = |group: [SlotOffset; GROUP]| {
        group.iter().rfold(0, |word, offset| word << SlotOffset::BITS | u64::from(*offset))
    };
    let (whole, rest) = offsets.as_chunks::<GROUP>();
    let filled = rest.last().map(|last| core::array::from_fn(|index| *rest.get(index).unwrap_or(last)));
    let mut groups = whole.iter().copied().chain(filled).map(join);
    core::array::from_fn(|_| groups.next().unwrap_or(0))
}

/// Hashes of the slots that have been read, and of their values.
#[derive(Clone, Copy)]
struct Reading {
    /// Of those that lead to the next node.
    key: u64,
    /// Of all.
    sum: u64,
}

impl Reading {
    /// Reads a node's slots. No load or product waits for another.
    #[inline(always)]
    fn add_node(self, groups: impl Iterator<Item = u64>, stack: &LiveStack) -> Option<Self> {
        const EACH: u64 = u64::MAX / SlotOffset::MAX as u64;
        let words_above_sp = (stack.last_word() & !7).checked_sub(stack.sp())? / 8;
        let first_offsets = u64::from(MAX_OFFSET).saturating_sub(words_above_sp).max(1) * EACH;
        let (origin, mut sum, mut last, mut count) = (origin(stack), 0u64, 0, 0);
        for group in groups.take_while(|group| *group != 0) {
            if (group | group.wrapping_sub(first_offsets)) & (u64::from(!MAX_OFFSET) * EACH) != 0 {
                return None;
            }
            // SAFETY: no offset is below the first or above the last, so the slot lies between the stack pointer
            // and the top of the stack.
            let read = |index: u32| unsafe {
                let offset = (group >> (index * SlotOffset::BITS)) as SlotOffset;
                load_word(origin.wrapping_add(8 * u64::from(offset)))
            };
            let position = group.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            last = mix_keyed(read(0) ^ position, read(1))
                .wrapping_add(mix_keyed(read(2).wrapping_sub(position), read(3)));
            (sum, count) = (sum.wrapping_add(last), count + 1);
        }
        let key = if count == NODE_GROUPS { last } else { mix(self.key, sum) };
        Some(Self { key, sum: self.sum.wrapping_add(sum) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StackBounds;

    #[test]
    fn a_node_of_a_deeper_stack_reads_nothing_below_the_stack_pointer() {
        let words = [0u64; 8];
        let (sp, high) = (words.as_ptr_range().start as u64, words.as_ptr_range().end as u64);
        let first = MAX_OFFSET + 1 - words.len() as SlotOffset;
        let is_read = |offsets: [SlotOffset; GROUP]| {
            let stack = LiveStack::new(sp, StackBounds { low: sp, high });
            stack
                .and_then(|it| Reading { key: 0, sum: 0 }.add_node(pack(&offsets).into_iter(), &it))
                .is_some()
        };
        assert!(is_read([first, first, MAX_OFFSET, first]));
        for beyond in [0, 1, first - 1, MAX_OFFSET + 1, SlotOffset::MAX] {
            for place in 0..GROUP {
                assert!(!is_read(core::array::from_fn(|index| if index == place { beyond } else { first })));
            }
        }
    }
}
