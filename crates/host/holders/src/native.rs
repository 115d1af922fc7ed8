//! Follows pointers from extension objects through blocks of the heap, as from a tensor to its storage.
//!
//! Nothing marks a word as a pointer, or a pointer as owning. So there are two searches. A near one, which
//! stays inside each block and shuns memory that many objects share, shows who holds a block. A far one goes
//! everywhere, and mostly shows only that an object may.

use leakscan_loader::page_size;

use crate::budget::IncompleteScan;
use crate::classes::{TypeKind, selected_words};
use crate::graph::{Graph, Reachability};
use crate::memory::{WORD, bytes_at, is_plausible, may_be_heap, try_read_word, words_at};
use crate::table::{AddressTable, NONE};
use crate::targets::{Claim, Ownership};

const MAX_BLOCKS: usize = 1 << 22;
/// A chain through PyTorch's own objects may be of any length, with at most this many other blocks between
/// two of them.
const TORCH_REACH: u8 = 2;
/// A block that more objects than this lead to is shared state of a library, so none of them owns it.
const MAX_OWNERS: u8 = 8;
const ALIGNMENT: usize = 16;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Distance {
    Near,
    Far,
}

impl Distance {
    /// How many blocks may lie between an object and what it owns. The far search counts only those whose
    /// size is unknown.
    fn reach(self) -> u8 {
        if self == Self::Near { 5 } else { 10 }
    }

    /// How much of a block is read, if its size is known and if not.
    fn words_read(self) -> (usize, usize) {
        if self == Self::Near { (256, 6) } else { (1 << 14, 16) }
    }
}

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
    /// Whether the way here has read past what is known to be one block, and so perhaps into Python's objects.
    is_guessed: bool,
}

pub struct NativeSearch {
    distance: Distance,
    /// Whether the wanted blocks may have come from an allocator whose blocks do not tell their size.
    has_other_allocator: bool,
    blocks: AddressTable<NativeBlock>,
    vtables: AddressTable<Library>,
    followed: u32,
}

/// Searches from all extension objects, for the blocks that nothing has claimed yet.
pub fn follow_native_pointers(graph: &mut Graph, distance: Distance) {
    let Some((blocks, vtables)) = AddressTable::new(MAX_BLOCKS).zip(AddressTable::new(MAX_BLOCKS)) else {
        return graph.budget.mark_incomplete(IncompleteScan::Room);
    };
    let has_other_allocator = !graph.runtime.has_glibc_heap || graph.targets.lacks_owner_of_mapping();
    let mut search = NativeSearch { distance, has_other_allocator, blocks, vtables, followed: 0 };
    (0..graph.nodes.len())
        .for_each(|at| graph.nodes.item_mut(at).into_iter().for_each(|it| it.is_searched = false));
    // The first round may make more objects reachable.
    for status in
        [Reachability::Reachable, Reachability::Reachable, Reachability::Unexplained, Reachability::Garbage]
    {
        search.follow_from(graph, status);
    }
    search.weaken_shared_claims(graph);
}

impl NativeSearch {
    /// Searches from the nodes with that status, breadth first.
    fn follow_from(&mut self, graph: &mut Graph, status: Reachability) {
        for owner in 0..graph.nodes.len() {
            let Some((object, node)) = graph.node_at(owner) else { break };
            if node.status != status || node.is_searched || !graph.budget.spend_steps(1) {
                continue;
            }
            graph.nodes.item_mut(owner).into_iter().for_each(|node| node.is_searched = true);
            let (reach, library) = (self.distance.reach(), Library::Unknown);
            let start =
                NativeBlock { owner, previous: NONE, reach, other_owners: 0, library, is_guessed: false };
            graph.try_step(|graph| {
                let class = graph.classes.class_of(object);
                if matches!(class.kind, TypeKind::Tensor | TypeKind::Other) {
                    selected_words(object, class.pointers)
                        .for_each(|word| self.visit_pointer(graph, word, start));
                }
            });
        }
        // The far search goes on to its end, to learn which of its blocks are shared.
        while (self.distance == Distance::Far || !graph.targets.are_all_owned())
            && graph.budget.spend_steps(32)
            && self.followed < self.blocks.len()
        {
            self.followed += 1;
            graph.try_step(|graph| _ = self.follow_block(graph, self.followed - 1));
        }
    }

    /// `block` says how the word was reached.
    fn visit_pointer(&mut self, graph: &mut Graph, address: usize, block: NativeBlock) {
        let (target, ownership) = match (self.distance, block.library) {
            (Distance::Far, _) => (graph.targets.pointed_into(address), Ownership::Distant(block.previous)),
            (_, Library::Autograd) => (graph.targets.starting_near(address), Ownership::SavedByAutograd),
            _ => (graph.targets.starting_near(address), Ownership::LeadsTo(block.previous)),
        };
        if let Some(target) = target {
            graph.targets.add_claim(target, Claim { node: block.owner, ownership }, NONE);
        }
        if !is_plausible(address) {
            return;
        }
        if let Some(position) = graph.nodes.position_of(address) {
            // Deeper in, a pointer to an object is as likely to be a registry's as an owner's.
            let may_own = self.distance == Distance::Near
                && (block.reach >= self.distance.reach() - 1 || block.library != Library::Unknown);
            match graph.find_unexplained(address) {
                Some(_) if may_own => graph.attach_to_parent(position, block.owner),
                Some(_) if position != block.owner && !block.is_guessed => graph
                    .nodes
                    .item_mut(position)
                    .into_iter()
                    .for_each(|node| node.has_native_referrer = true),
                _ => {}
            }
        } else if let Some(known) = self.blocks.position_of(address).and_then(|at| self.blocks.item_mut(at)) {
            known.other_owners = known.other_owners.saturating_add((known.owner != block.owner).into());
        } else if block.reach > 0
            && (address.is_multiple_of(ALIGNMENT) || self.has_other_allocator)
            && may_be_heap(address)
            && self.blocks.insert(address, block).is_none()
        {
            graph.budget.mark_incomplete(IncompleteScan::Room);
        }
    }

    fn follow_block(&mut self, graph: &mut Graph, position: u32) -> Option<()> {
        let ((address, block), (most, guess)) = (self.blocks.at(position)?, self.distance.words_read());
        let sized = glibc_block(address, most).filter(|_| graph.runtime.has_glibc_heap);
        let contents = sized.or_else(|| self.has_other_allocator.then(|| words_at(address, guess)))?;
        let own = library_of_vtable(*contents.first()?, &mut self.vtables);
        let reach = match (self.distance, own, sized) {
            (Distance::Far, _, Some(_)) => block.reach,
            (Distance::Far, _, None) | (_, Library::Unknown, Some(_)) => block.reach - 1,
            (_, _, Some(_)) | (_, Library::Torch, None) => TORCH_REACH,
            // What was read may belong to the block's neighbour. Only tensors and storages are known to be
            // long enough.
            (.., None) => return None,
        };
        let library = own.max(block.library);
        self.blocks.item_mut(position)?.library = library;
        let is_guessed = block.is_guessed || sized.is_none() && graph.runtime.has_glibc_heap;
        let next = NativeBlock { previous: position, reach, other_owners: 0, library, is_guessed, ..block };
        contents.iter().for_each(|word| self.visit_pointer(graph, *word, next));
        graph.budget.spend_steps(contents.len() as u32 / 4).then_some(())
    }

    fn weaken_shared_claims(&self, graph: &mut Graph) {
        let is_shared = |last: u32, length: usize| {
            let way =
                core::iter::successors(self.blocks.at(last), |(_, block)| self.blocks.at(block.previous));
            // Any number of tensors may be views of one storage, and each of them keeps it.
            way.take(length)
                .any(|(_, block)| block.other_owners > MAX_OWNERS && block.library == Library::Unknown)
        };
        graph.targets.revise_claims(|claim| match (self.distance, claim.ownership) {
            (Distance::Near, Ownership::LeadsTo(last)) if is_shared(last, self.distance.reach().into()) => {
                None
            }
            (Distance::Far, Ownership::Distant(last)) if is_shared(last, usize::MAX) => {
                Some(Claim { ownership: Ownership::Shared, ..claim })
            }
            _ => Some(claim),
        });
    }
}

/// The first words of the block at that address, if its header and the next one's say that it is in use.
fn glibc_block(address: usize, most: usize) -> Option<&'static [usize]> {
    const PREVIOUS_IN_USE: usize = 1;
    const IS_MMAPPED: usize = 2;
    const FLAGS: usize = 7;
    let size_in = |header: usize| {
        Some(header & !FLAGS).filter(|size| size.is_multiple_of(ALIGNMENT) && *size < 1 << 40)
    };
    let header = try_read_word(address - WORD).filter(|_| address.is_multiple_of(ALIGNMENT))?;
    let words = size_in(header).filter(|size| *size >= 32)? / WORD - 1;
    let is_in_use = match header & IS_MMAPPED {
        0 => {
            let next = try_read_word(address + words * WORD)?;
            next & PREVIOUS_IN_USE != 0 && size_in(next).is_some()
        }
        _ => (address - 2 * WORD).is_multiple_of(page_size()),
    };
    is_in_use.then(|| words_at(address, words.min(most)))
}

/// Which library a C++ object belongs to, judged by the name in its run-time type information.
fn library_of_vtable(vtable: usize, known: &mut AddressTable<Library>) -> Library {
    if !is_plausible(vtable) || may_be_heap(vtable) {
        return Library::Unknown;
    }
    if let Some((_, library)) = known.position_of(vtable).and_then(|position| known.at(position)) {
        return library;
    }
    let name =
        try_read_word(vtable - WORD).and_then(|information| try_read_word(information.wrapping_add(WORD)));
    let name = name.and_then(|name| bytes_at(name, 128).split(|byte| *byte == 0).next()).unwrap_or_default();
    let mentions = |part: &[u8]| name.windows(part.len()).any(|window| window == part);
    let library = match () {
        () if mentions(b"N5torch8autograd") => Library::Autograd,
        () if mentions(b"TensorImplE") || mentions(b"StorageImplE") => Library::Torch,
        () => Library::Unknown,
    };
    known.insert(vtable, library);
    library
}
