//! How the collector asks a host who holds some blocks, and how a copy of the host answers.
//!
//! The collector sets what is [`Wanted`]. The host then copies itself, writes an
//! [`Event::Snapshot`](crate::Event::Snapshot) and goes on. Copies are numbered from 1. When its turn comes, a
//! copy reads the blocks and writes a [`PackedAnswer`] for each group. It sleeps until it is dismissed, so that
//! the collector can read its memory too.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;

use leakscan_kinds::Named;

use crate::atomic::{AtomicU32, AtomicU64};
use crate::{FixedText, HolderState, futex};

/// What `ps` calls a copy.
pub const COPY_NAME: &CStr = c"leakscan-copy";
/// The most dimensions of an array that are reported.
pub const MAX_DIMENSIONS: usize = 8;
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
    /// Whether it came from `mmap`, so that an allocator which the shim does not see may have divided it.
    pub is_mapping: bool,
}

/// Oldest first.
pub type BlockGroup = [RequestedBlock; BLOCKS_PER_GROUP];

/// What the collector wants of a host. The values are ones that a stray write is unlikely to leave.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(u32)]
pub enum Wanted {
    /// Nothing.
    Nothing = 0,
    /// A copy, made while no Python object is being changed.
    QuietCopy = 0x5c0f_1e01,
    /// A copy, made in the next hook.
    AnyCopy = 0x5c0f_1e02,
    /// That it reap the copies which have ended.
    Reaping = 0x5c0f_1e03,
}

/// The part of a channel through which the collector requests a look.
#[repr(C)]
pub struct HolderRequest {
    /// A [`Wanted`]. It guards no data.
    wanted: AtomicU32,
    /// The collector's pid, if the host's namespace has it.
    pub collector_pid: AtomicU32,
    /// The number of the latest copy. The host raises it before it makes one.
    pub copies: AtomicU32,
    /// Copies up to this number are to exit.
    pub dismissed: AtomicU32,
    /// Where the host describes its Python, or 0 while it has none that can be scanned.
    pub runtime: AtomicU64,
    /// The copy that is to scan. Stored with release after the blocks, and read with acquire.
    turn: AtomicU32,
    /// The copy that has scanned. Stored with release after the answers, and read with acquire.
    answered: AtomicU32,
    blocks: [[[AtomicU64; 3]; BLOCKS_PER_GROUP]; MAX_GROUPS],
    answers: [UnsafeCell<PackedAnswer>; MAX_GROUPS],
}

// SAFETY: `turn` and `answered` hand the answers back and forth, and any bytes are a valid answer.
unsafe impl Sync for HolderRequest {}

impl HolderRequest {
    /// What the collector wants now.
    #[inline(always)]
    pub fn wanted(&self) -> Wanted {
        let word = self.wanted.load(Relaxed);
        let known = [Wanted::QuietCopy, Wanted::AnyCopy, Wanted::Reaping];
        known.into_iter().find(|wanted| *wanted as u32 == word).unwrap_or(Wanted::Nothing)
    }

    /// Replaces it.
    pub fn want(&self, wanted: Wanted) {
        self.wanted.store(wanted as u32, Relaxed);
    }

    /// Replaces it if it is `from`, and returns whether it was.
    pub fn change_wanted(&self, from: Wanted, to: Wanted) -> bool {
        self.wanted.compare_exchange(from as u32, to as u32, Relaxed, Relaxed).is_ok()
    }

    /// Has that copy scan for these blocks.
    pub fn post(&self, copy: u32, mut groups: impl Iterator<Item = BlockGroup>) {
        for slots in &self.blocks {
            for ([address, size, is_mapping], block) in slots.iter().zip(groups.next().unwrap_or_default()) {
                address.store(block.address, Relaxed);
                size.store(block.size, Relaxed);
                is_mapping.store(block.is_mapping.into(), Relaxed);
            }
        }
        self.answered.store(0, Relaxed);
        self.turn.store(copy, Release);
        futex::wake(&self.turn);
    }

    /// Waits a while for that copy's turn, and gives the groups if it has come.
    pub fn await_turn(&self, copy: u32, timeout: Duration) -> Option<impl Iterator<Item = BlockGroup>> {
        let block = |[address, size, is_mapping]: &[AtomicU64; 3]| RequestedBlock {
            address: address.load(Relaxed),
            size: size.load(Relaxed),
            is_mapping: is_mapping.load(Relaxed) != 0,
        };
        let groups = self.blocks.iter().map(move |slots| slots.each_ref().map(block));
        await_value(&self.turn, copy, timeout).then(|| groups.take_while(|group| group[0].size != 0))
    }

    /// Stores an answer. Only for the copy whose turn it is.
    pub fn write_answer(&self, group: usize, answer: &PackedAnswer) {
        // SAFETY: nobody else uses the slot during the turn.
        self.answers.get(group).into_iter().for_each(|slot| unsafe { slot.get().write(*answer) });
    }

    /// Ends that copy's turn.
    pub fn finish_turn(&self, copy: u32) {
        self.answered.store(copy, Release);
        futex::wake(&self.answered);
    }

    /// Waits a while for the end of that copy's turn, and gives the answers by group if it has come.
    pub fn await_answers(&self, copy: u32, timeout: Duration) -> Option<impl Iterator<Item = PackedAnswer>> {
        // SAFETY: any bytes are a valid answer, even those of a host that writes here by mistake.
        let answers = self.answers.iter().map(|slot| unsafe { slot.get().read_volatile() });
        await_value(&self.answered, copy, timeout).then_some(answers)
    }
}

fn await_value(word: &AtomicU32, value: u32, timeout: Duration) -> bool {
    let seen = word.load(Acquire);
    if seen != value {
        futex::wait(word, seen, timeout);
    }
    word.load(Acquire) == value
}

/// What holds a group of blocks. Any bytes are a valid value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PackedAnswer {
    /// One more than the [`HolderState`], or 0 for none.
    pub state: u8,
    /// A bit for each block of the group that this answer is true of.
    pub agreeing: u8,
    /// Nonzero if no Python object is known to own the blocks, so that native code may.
    pub may_be_native: u8,
    /// How many of the dimensions are in use.
    pub rank: u8,
    /// The container's length.
    pub length: u64,
    /// Those of the objects, if they have an element type.
    pub dimensions: [u64; MAX_DIMENSIONS],
    /// Packed [`HolderTexts`].
    pub texts: FixedText<2048>,
}

impl PackedAnswer {
    /// What keeps the blocks.
    pub fn state(&self) -> Option<HolderState> {
        HolderState::ALL.get(usize::from(self.state).checked_sub(1)?).copied()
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
