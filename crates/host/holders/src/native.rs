//! Follows pointers from extension objects through blocks of the heap, as from a tensor to its storage.
//!
//! Nothing marks a word as a pointer, or a pointer as owning. So the search is short, stays inside
//! each block, and does not count a way through memory that many objects share.

use crate::arch::PAGE;
use crate::budget::Shortfall;
use crate::classes::{Kind, words};
use crate::graph::{Graph, Status};
use crate::memory::{WORD, is_plausible, peek, peek_word};
use crate::table::{NONE, Table};
use crate::targets::{Claim, Tie};

const MAX_BLOCKS: usize = 1 << 19;
/// How many blocks may lie between an object and what it owns.
const REACH: u8 = 5;
/// PyTorch's objects link up without limit, with at most this many other blocks between two.
const TORCH_REACH: u8 = 2;
/// A block that more objects than this lead to is the library's and not theirs.
const MAX_SHARERS: u8 = 8;
const WORDS_READ: usize = 256;
/// What is read of a tensor or storage whose block's size is unknown.
const BLIND_WORDS: usize = 6;
/// A read costs about as much as following this many references.
const READ_STEPS: u32 = 32;
const ALIGNMENT: usize = 16;

/// Whose C++ class a block holds.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Library {
    Unknown,
    Torch,
    Autograd,
}

#[derive(Clone, Copy)]
struct Block {
    /// The node that first led here, and the block before this one.
    owner: u32,
    previous: u32,
    reach: u8,
    sharers: u8,
    /// The greatest on the way here.
    library: Library,
}

pub struct Search {
    tables: Option<(Table<Block>, Table<Library>)>,
    followed: u32,
}

impl Search {
    pub fn new(graph: &mut Graph) -> Self {
        let tables = Table::new(MAX_BLOCKS).zip(Table::new(MAX_BLOCKS));
        if tables.is_none() {
            graph.budget.fall_short(Shortfall::Room);
        }
        Self { tables, followed: 0 }
    }

    /// Searches from the nodes with that status, breadth first.
    pub fn follow_from(&mut self, graph: &mut Graph, status: Status) {
        for owner in 0..graph.nodes.len() {
            let Some((object, node)) = graph.node(owner) else { break };
            if node.status != status || node.is_searched || !graph.budget.spend(1) {
                continue;
            }
            graph.nodes.item(owner).into_iter().for_each(|node| node.is_searched = true);
            let class = graph.classes.of(object);
            if matches!(class.kind, Kind::Tensor | Kind::Other) {
                let start =
                    Block { owner, previous: NONE, reach: REACH, sharers: 0, library: Library::Unknown };
                words(object, class.pointers).for_each(|address| self.meet(graph, address, start));
            }
        }
        while !graph.targets.are_all_owned()
            && graph.budget.spend(READ_STEPS)
            && self.follow_next(graph).is_some()
        {}
    }

    fn meet(&mut self, graph: &mut Graph, address: usize, block: Block) {
        let Some((blocks, _)) = self.tables.as_mut().filter(|_| is_plausible(address)) else { return };
        if let Some(position) = graph.nodes.find(address) {
            // Deeper in, a pointer to an object is as likely to be a registry's as an owner's.
            let may_own = block.reach >= REACH - 1 || block.library != Library::Unknown;
            if may_own && graph.loose(address).is_some() {
                graph.adopt_by(position, block.owner);
            }
        } else if let Some(known) = blocks.find(address).and_then(|position| blocks.item(position)) {
            known.sharers = known.sharers.saturating_add((known.owner != block.owner).into());
        } else if block.reach > 0
            && address.is_multiple_of(ALIGNMENT)
            && blocks.insert(address, block).is_none()
        {
            graph.budget.fall_short(Shortfall::Room);
        }
    }

    /// None when no block is waiting.
    fn follow_next(&mut self, graph: &mut Graph) -> Option<()> {
        let (position, (blocks, vtables)) = (self.followed, self.tables.as_mut()?);
        let (address, block) = blocks.at(position)?;
        self.followed += 1;
        let mut buffer = [0; WORDS_READ];
        let contents = match graph.host.has_glibc_heap {
            true => glibc_block(address, &mut buffer).unwrap_or_default(),
            false => peek(address, &mut buffer[..BLIND_WORDS]),
        };
        let own = contents.first().map_or(Library::Unknown, |vtable| library(*vtable, vtables));
        // Any other block may be shorter than what was read, and the rest its neighbour's.
        if !graph.host.has_glibc_heap && own != Library::Torch {
            return Some(());
        }
        let (library, reach) =
            (own.max(block.library), if own == Library::Unknown { block.reach - 1 } else { TORCH_REACH });
        blocks.item(position)?.library = library;
        let tie = if library == Library::Autograd { Tie::Saved } else { Tie::LeadsTo(position) };
        for &word in contents {
            if let Some(target) = graph.targets.near(word) {
                graph.targets.claim(target, Claim { node: block.owner, tie }, NONE);
            }
            self.meet(graph, word, Block { previous: position, reach, sharers: 0, library, ..block });
        }
        Some(())
    }

    pub fn drop_shared_claims(&self, graph: &mut Graph) {
        let Some((blocks, _)) = &self.tables else { return };
        graph.targets.drop_claims(|claim| {
            let Tie::LeadsTo(last) = claim.tie else { return false };
            let way = core::iter::successors(blocks.at(last), |(_, block)| blocks.at(block.previous));
            // Any number of tensors may be views of one storage, and each of them keeps it.
            way.take(REACH.into())
                .any(|(_, block)| block.sharers > MAX_SHARERS && block.library == Library::Unknown)
        });
    }
}

/// The start of the block at that address, if its header and the next one's say that it is in use.
fn glibc_block(address: usize, buffer: &mut [usize]) -> Option<&[usize]> {
    const PREVIOUS_IN_USE: usize = 1;
    const IS_MMAPPED: usize = 2;
    const FLAGS: usize = 7;
    let size_in = |header: usize| {
        Some(header & !FLAGS).filter(|size| size.is_multiple_of(ALIGNMENT) && *size < 1 << 40)
    };
    let (&header, rest) = peek(address - WORD, buffer).split_first()?;
    let words = size_in(header).filter(|size| *size >= 32)? / WORD - 1;
    let is_in_use = match header & IS_MMAPPED {
        0 => {
            let next = rest.get(words).copied().or_else(|| peek_word(address + words * WORD))?;
            next & PREVIOUS_IN_USE != 0 && size_in(next).is_some()
        }
        _ => (address - 2 * WORD).is_multiple_of(PAGE),
    };
    is_in_use.then(|| rest.get(..words).unwrap_or(rest))
}

/// Goes by the class's name in its run-time type information.
fn library(vtable: usize, known: &mut Table<Library>) -> Library {
    if !is_plausible(vtable) {
        return Library::Unknown;
    }
    if let Some((_, library)) = known.find(vtable).and_then(|position| known.at(position)) {
        return library;
    }
    let mut buffer = [0; 16];
    let information = peek_word(vtable - WORD).filter(|address| is_plausible(*address));
    let name = information.and_then(|address| peek_word(address + WORD));
    let words = name.map_or(&[][..], |name| peek(name, &mut buffer));
    let mut bytes = [0; 16 * WORD];
    bytes
        .iter_mut()
        .zip(words.iter().flat_map(|word| word.to_ne_bytes()))
        .for_each(|(slot, byte)| *slot = byte);
    let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    let mentions = |part: &[u8]| name.windows(part.len()).any(|window| window == part);
    let library = match () {
        () if mentions(b"N5torch8autograd") => Library::Autograd,
        () if mentions(b"TensorImplE") || mentions(b"StorageImplE") => Library::Torch,
        () => Library::Unknown,
    };
    known.insert(vtable, library);
    library
}
