//! Follows pointers from extension objects through blocks of the heap, as from a tensor to its storage.
//!
//! Nothing marks a word as a pointer, or a pointer as owning. So the search is short, stays inside
//! each block, and does not count a way through memory that many objects share.

use crate::arch::PAGE;
use crate::budget::IncompleteScan;
use crate::classes::{TypeKind, selected_words};
use crate::graph::{Graph, Reachability};
use crate::memory::{WORD, is_plausible, try_read, try_read_word};
use crate::table::{AddressTable, NONE};
use crate::targets::{Claim, Ownership};

const MAX_BLOCKS: usize = 1 << 19;
/// How many blocks may lie between an object and what it owns.
const REACH: u8 = 5;
/// A chain through PyTorch's own objects may be of any length, with at most this many other blocks between
/// two of them.
const TORCH_REACH: u8 = 2;
/// A block that more objects than this lead to is shared state of a library, so none of them owns it.
const MAX_OWNERS: u8 = 8;
const WORDS_READ: usize = 256;
/// What is read of a tensor or storage whose block's size is unknown.
const UNSIZED_BLOCK_WORDS: usize = 6;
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
struct NativeBlock {
    /// The node that first led here, and the block before this one.
    owner: u32,
    previous: u32,
    reach: u8,
    other_owners: u8,
    /// The most specific library of any block on the way here.
    library: Library,
}

pub struct NativeSearch {
    tables: Option<(AddressTable<NativeBlock>, AddressTable<Library>)>,
    followed: u32,
}

impl NativeSearch {
    pub fn new(graph: &mut Graph) -> Self {
        let tables = AddressTable::new(MAX_BLOCKS).zip(AddressTable::new(MAX_BLOCKS));
        if tables.is_none() {
            graph.budget.mark_incomplete(IncompleteScan::Room);
        }
        Self { tables, followed: 0 }
    }

    /// Searches from the nodes with that status, breadth first.
    pub fn follow_from(&mut self, graph: &mut Graph, status: Reachability) {
        for owner in 0..graph.nodes.len() {
            let Some((object, node)) = graph.node_at(owner) else { break };
            if node.status != status || node.is_searched || !graph.budget.spend_steps(1) {
                continue;
            }
            graph.nodes.item_mut(owner).into_iter().for_each(|node| node.is_searched = true);
            let class = graph.classes.class_of(object);
            if matches!(class.kind, TypeKind::Tensor | TypeKind::Other) {
                let start = NativeBlock {
                    owner,
                    previous: NONE,
                    reach: REACH,
                    other_owners: 0,
                    library: Library::Unknown,
                };
                selected_words(object, class.pointers)
                    .for_each(|address| self.visit_pointer(graph, address, start));
            }
        }
        while !graph.targets.are_all_owned()
            && graph.budget.spend_steps(READ_STEPS)
            && self.follow_next(graph).is_some()
        {}
    }

    fn visit_pointer(&mut self, graph: &mut Graph, address: usize, block: NativeBlock) {
        let Some((blocks, _)) = self.tables.as_mut().filter(|_| is_plausible(address)) else { return };
        if let Some(position) = graph.nodes.position_of(address) {
            // Deeper in, a pointer to an object is as likely to be a registry's as an owner's.
            let may_own = block.reach >= REACH - 1 || block.library != Library::Unknown;
            if may_own && graph.find_unexplained(address).is_some() {
                graph.attach_to_parent(position, block.owner);
            }
        } else if let Some(known) = blocks.position_of(address).and_then(|position| blocks.item_mut(position))
        {
            known.other_owners = known.other_owners.saturating_add((known.owner != block.owner).into());
        } else if block.reach > 0
            && address.is_multiple_of(ALIGNMENT)
            && blocks.insert(address, block).is_none()
        {
            graph.budget.mark_incomplete(IncompleteScan::Room);
        }
    }

    /// None when no block is waiting.
    fn follow_next(&mut self, graph: &mut Graph) -> Option<()> {
        let (position, (blocks, vtables)) = (self.followed, self.tables.as_mut()?);
        let (address, block) = blocks.at(position)?;
        self.followed += 1;
        let mut buffer = [0; WORDS_READ];
        let contents = match graph.runtime.has_glibc_heap {
            true => glibc_block(address, &mut buffer).unwrap_or_default(),
            false => try_read(address, &mut buffer[..UNSIZED_BLOCK_WORDS]),
        };
        let own = contents.first().map_or(Library::Unknown, |vtable| library_of_vtable(*vtable, vtables));
        // Without glibc's headers a block's size is unknown, so what was read may belong to its neighbour.
        // Only tensors and storages are known to be long enough.
        if !graph.runtime.has_glibc_heap && own != Library::Torch {
            return Some(());
        }
        let (library, reach) =
            (own.max(block.library), if own == Library::Unknown { block.reach - 1 } else { TORCH_REACH });
        blocks.item_mut(position)?.library = library;
        let ownership = if library == Library::Autograd {
            Ownership::SavedByAutograd
        } else {
            Ownership::LeadsTo(position)
        };
        for &word in contents {
            if let Some(target) = graph.targets.starting_near(word) {
                graph.targets.add_claim(target, Claim { node: block.owner, ownership }, NONE);
            }
            self.visit_pointer(
                graph,
                word,
                NativeBlock { previous: position, reach, other_owners: 0, library, ..block },
            );
        }
        Some(())
    }

    pub fn drop_shared_claims(&self, graph: &mut Graph) {
        let Some((blocks, _)) = &self.tables else { return };
        graph.targets.drop_claims(|claim| {
            let Ownership::LeadsTo(last) = claim.ownership else { return false };
            let way = core::iter::successors(blocks.at(last), |(_, block)| blocks.at(block.previous));
            // Any number of tensors may be views of one storage, and each of them keeps it.
            way.take(REACH.into())
                .any(|(_, block)| block.other_owners > MAX_OWNERS && block.library == Library::Unknown)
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
    let (&header, rest) = try_read(address - WORD, buffer).split_first()?;
    let words = size_in(header).filter(|size| *size >= 32)? / WORD - 1;
    let is_in_use = match header & IS_MMAPPED {
        0 => {
            let next = rest.get(words).copied().or_else(|| try_read_word(address + words * WORD))?;
            next & PREVIOUS_IN_USE != 0 && size_in(next).is_some()
        }
        _ => (address - 2 * WORD).is_multiple_of(PAGE),
    };
    is_in_use.then(|| rest.get(..words).unwrap_or(rest))
}

/// Which library a C++ object belongs to, judged by the name in its run-time type information.
fn library_of_vtable(vtable: usize, known: &mut AddressTable<Library>) -> Library {
    if !is_plausible(vtable) {
        return Library::Unknown;
    }
    if let Some((_, library)) = known.position_of(vtable).and_then(|position| known.at(position)) {
        return library;
    }
    let mut buffer = [0; 16];
    let information = try_read_word(vtable - WORD).filter(|address| is_plausible(*address));
    let name = information.and_then(|address| try_read_word(address + WORD));
    let words = name.map_or(&[][..], |name| try_read(name, &mut buffer));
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
