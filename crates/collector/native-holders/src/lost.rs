//! Sorts the blocks that no root leads to into objects, each with one block at its top.
//!
//! Not every cycle is a leak's cause: the nodes of a `std::map` point back at it, and the parts of a library's
//! handle at the handle. Such an object has only lost its last pointer.

use foldhash::{HashMap, HashSet};

use crate::Group;
use crate::budget::{Budget, Limit};
use crate::forest::{Forest, Hold};
use crate::graph::Graph;
use crate::heap::BlockId;
use crate::naming::Namer;
use crate::process::Process;

/// In a larger object, no cycle is sought.
const MAX_OBJECT_BLOCKS: usize = 1 << 18;
/// The blocks of a cycle that are read for reference counts.
const MAX_READ: usize = 64;
/// A reference count is among an object's first fields.
const COUNT_FIELDS: usize = 8;

/// A block of a cycle, and the pointers to it from the cycle.
#[derive(Clone, Copy, Default)]
struct Member {
    block: BlockId,
    to_start: u32,
    to_interior: u32,
}

pub fn add_lost_blocks(
    forest: &mut Forest,
    graph: &Graph,
    groups: &[Group],
    process: &Process,
    namer: &mut Namer,
    budget: &Budget,
) -> Result<(), Limit> {
    let known = groups.iter().flat_map(|group| group.live.iter().chain(&group.examined));
    let wanted: HashSet<BlockId> = known.filter_map(|&address| graph.blocks.at(address)).collect();
    // What finishes last in a depth-first search has no pointer to it, but from its own cycle.
    for block in finishing_order(forest, graph, budget)?.into_iter().rev() {
        if forest.hold(block) != Hold::Unreached {
            continue;
        }
        let object = forest.grow(graph, Hold::Nothing, [block], [], budget)?;
        if object.len() > MAX_OBJECT_BLOCKS || !object.iter().any(|block| wanted.contains(block)) {
            continue;
        }
        let cycle = cycle_through(block, object, graph);
        if let Some((top, hold)) = judge_cycle(cycle, graph, process, namer) {
            forest.undo();
            forest.grow(graph, hold, [top], [], budget)?;
        }
    }
    Ok(())
}

fn finishing_order(forest: &Forest, graph: &Graph, budget: &Budget) -> Result<Vec<BlockId>, Limit> {
    let mut is_new: Vec<bool> =
        (0..graph.blocks.count()).map(|block| forest.hold(block) == Hold::Unreached).collect();
    let (mut order, mut stack) = (Vec::new(), Vec::new());
    for first in 0..graph.blocks.count() {
        stack.extend(std::mem::take(&mut is_new[first as usize]).then_some((first, 0)));
        while let Some((block, place)) = stack.pop() {
            budget.step()?;
            let mut rest = graph.pointers_from(block, place);
            match rest.find(|(pointer, _)| std::mem::take(&mut is_new[pointer.target() as usize])) {
                Some((pointer, place)) => stack.extend([(block, place), (pointer.target(), 0)]),
                None => order.push(block),
            }
        }
    }
    Ok(order)
}

/// The blocks of an object that lead back to its first. Empty if none does.
fn cycle_through(first: BlockId, object: &[BlockId], graph: &Graph) -> Vec<Member> {
    let pointers =
        || object.iter().flat_map(|&source| graph.pointers_in(source).map(move |pointer| (pointer, source)));
    if !pointers().any(|(pointer, _)| pointer.target() == first) {
        return Vec::new();
    }
    let mut backwards: Vec<_> = pointers().collect();
    backwards.sort_unstable_by_key(|(pointer, source)| (pointer.target(), *source));
    let (mut cycle, mut seen) =
        (vec![Member { block: first, ..Member::default() }], HashSet::from_iter([first]));
    let mut index = 0;
    while let Some(&Member { block, .. }) = cycle.get(index) {
        let start = backwards.partition_point(|(pointer, _)| pointer.target() < block);
        for &(pointer, source) in
            backwards[start..].iter().take_while(|(pointer, _)| pointer.target() == block)
        {
            cycle[index].to_start += u32::from(!pointer.is_interior());
            cycle[index].to_interior += u32::from(pointer.is_interior());
            cycle.extend(seen.insert(source).then_some(Member { block: source, ..Member::default() }));
        }
        index += 1;
    }
    cycle
}

/// The block that stands for a cycle, and whether the cycle is what keeps it.
fn judge_cycle(
    mut cycle: Vec<Member>,
    graph: &Graph,
    process: &Process,
    namer: &mut Namer,
) -> Option<(BlockId, Hold)> {
    let mut of_size = HashMap::<u64, usize>::default();
    cycle.iter().for_each(|member| *of_size.entry(graph.blocks.size(member.block)).or_default() += 1);
    // An object embeds the heads of its containers, is what most of its parts point back at, and is unlike them.
    cycle.sort_by_cached_key(|member| {
        let outgoing = graph.pointers_in(member.block).count();
        std::cmp::Reverse((
            member.to_start == 0,
            member.to_interior > 0,
            member.to_start,
            std::cmp::Reverse(of_size[&graph.blocks.size(member.block)]),
            outgoing,
            graph.blocks.size(member.block),
        ))
    });
    let (first, read) = (cycle.first()?, &cycle[..cycle.len().min(MAX_READ)]);
    let mut shared_by_cycle = |member: &Member| {
        let start = graph.blocks.start(member.block);
        let owners = (member.to_start > 0).then(|| namer.shared_count(start))??;
        // Unless it came from make_shared, the count is in a small block of its own that points at the object.
        let object = namer.separate_object(start).and_then(|object| graph.blocks.at(object));
        let object = object.filter(|object| cycle.iter().any(|member| member.block == *object));
        (1..=member.to_start).contains(&owners).then_some((owners, object.unwrap_or(member.block)))
    };
    let shared = read.iter().rev().filter_map(&mut shared_by_cycle);
    if let Some((_, object)) = shared.max_by_key(|&(owners, object)| (owners, graph.blocks.size(object))) {
        return Some((object, Hold::CountedCycle));
    }
    if first.to_start == 0 || cycle.len() == 1 {
        return Some((first.block, Hold::Members));
    }
    let are_peers = cycle.iter().all(|member| graph.blocks.are_alike(member.block, first.block));
    Some(match counted_member(read, graph, process) {
        Some(top) => (top, Hold::CountedCycle),
        None if are_peers => (first.block, Hold::Cycle),
        None => (first.block, Hold::Members),
    })
}

/// The first block that has its reference count, if the cycle seems to be of counted objects. Small numbers are
/// everywhere, so half of the blocks must have theirs in the same field, among them the one most pointed at.
fn counted_member(cycle: &[Member], graph: &Graph, process: &Process) -> Option<BlockId> {
    let read = |member: &Member| {
        let bytes = (graph.blocks.size(member.block) as usize).min(COUNT_FIELDS * size_of::<u32>());
        process.memory.bytes(graph.blocks.start(member.block), bytes)
    };
    let (fields, most) =
        (cycle.iter().map(read).collect::<Vec<_>>(), cycle.iter().map(|it| it.to_start).max()?);
    (0..COUNT_FIELDS).find_map(|field| {
        let has_count = |(member, bytes): &(&Member, &Vec<u8>)| {
            member.to_start > 0 && bytes.as_chunks().0.get(field) == Some(&member.to_start.to_ne_bytes())
        };
        let counted: Vec<_> = cycle.iter().zip(&fields).filter(has_count).map(|(member, _)| member).collect();
        let top = counted.iter().find(|member| member.to_start == most)?;
        (counted.len() >= cycle.len().div_ceil(2).max(2)).then_some(top.block)
    })
}
