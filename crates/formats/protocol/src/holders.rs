//! How the collector asks a host who holds some blocks, and how the host answers.
//!
//! The collector sets [`HolderRequest::wanted`]. At a safe moment the host takes that and waits at an
//! [`Event::ScanStarting`](crate::Event::ScanStarting), during which the blocks are posted. The host then
//! writes an [`Event::Holder`](crate::Event::Holder) for each group, and an
//! [`Event::ScanFinished`](crate::Event::ScanFinished).

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::FixedText;

/// The most groups in one request. A group's blocks come from one site.
pub const MAX_GROUPS: usize = 48;
/// An answer has one bit of a byte for each block of its group.
pub const BLOCKS_PER_GROUP: usize = 8;
/// The length of a container that has none.
pub const UNKNOWN_LENGTH: u64 = u64::MAX;

/// A block whose holder is wanted. A size of zero marks an unused place in a group.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct RequestedBlock {
    /// Its address.
    pub address: u64,
    /// How many bytes.
    pub size: u64,
}

/// Oldest first.
pub type BlockGroup = [RequestedBlock; BLOCKS_PER_GROUP];

/// The part of a channel through which the collector requests a scan.
#[repr(C)]
pub struct HolderRequest {
    /// Nonzero while the collector wants a scan. It guards no data.
    pub wanted: AtomicU32,
    /// Stored with release after the blocks, and taken with acquire.
    groups: AtomicU32,
    blocks: [[[AtomicU64; 2]; BLOCKS_PER_GROUP]; MAX_GROUPS],
}

impl HolderRequest {
    /// Replaces the blocks.
    pub fn post(&self, groups: impl Iterator<Item = BlockGroup>) {
        let mut count = 0;
        for (slots, group) in self.blocks.iter().zip(groups) {
            for ([address, size], block) in slots.iter().zip(group) {
                address.store(block.address, Relaxed);
                size.store(block.size, Relaxed);
            }
            count += 1;
        }
        self.groups.store(count, Release);
    }

    /// The groups that were posted since the last call.
    pub fn take(&self) -> impl Iterator<Item = BlockGroup> {
        let block = |[address, size]: &[AtomicU64; 2]| RequestedBlock {
            address: address.load(Relaxed),
            size: size.load(Relaxed),
        };
        self.blocks
            .iter()
            .take(self.groups.swap(0, Acquire) as usize)
            .map(move |slots| slots.each_ref().map(block))
    }
}

/// The texts of an answer. An empty one is absent.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct HolderTexts<'a> {
    /// The chain of references to the container, as Python code would spell it.
    pub path: &'a [u8],
    /// The container's type.
    pub container: &'a [u8],
    /// The type of the objects that have the blocks.
    pub object: &'a [u8],
    /// Their element type, if they are arrays.
    pub dtype: &'a [u8],
    /// What else there is to say.
    pub note: &'a [u8],
}

impl<'a> HolderTexts<'a> {
    /// Joins them and the types of a cycle, each followed by a NUL.
    pub fn pack(&self, cycle: &[&[u8]]) -> FixedText<2048> {
        const NAME_BYTES: usize = 100;
        let names = [self.container, self.object, self.dtype].into_iter().chain(cycle.iter().copied());
        let mut packed = FixedText::EMPTY;
        for text in
            [self.path, self.note].into_iter().chain(names.map(|name| name.get(..NAME_BYTES).unwrap_or(name)))
        {
            packed.push(text.split(|byte| *byte == 0).next().unwrap_or_default());
            packed.push(&[0]);
        }
        packed
    }

    /// Undoes [`pack`](Self::pack).
    pub fn unpack(packed: &'a [u8]) -> (Self, impl Iterator<Item = &'a [u8]>) {
        let mut texts = packed.split(|byte| *byte == 0);
        let [path, note, container, object, dtype] =
            core::array::from_fn(|_| texts.next().unwrap_or_default());
        (Self { path, container, object, dtype, note }, texts.filter(|name| !name.is_empty()))
    }
}
