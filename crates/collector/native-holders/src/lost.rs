//! Sorts the blocks that no root leads to into objects, each with one block at its top.
//!
//! Not every cycle is a leak's cause: the nodes of a `std::map` point back at it, and the parts of a library's
//! handle at the handle. Such an object has only lost its last pointer.

use foldhash::HashSet;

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
    // An object embeds the heads of its containers, and is what most of its parts point back at.
    cycle.sort_by_cached_key(|member| {
        let outgoing = graph.pointers_in(member.block).count();
        std::cmp::Reverse((
            member.to_start == 0,
            member.to_interior > 0,
            member.to_start,
            outgoing,
            graph.blocks.size(member.block),
        ))
    });
    let (first, read) = (cycle.first()?, &cycle[..cycle.len().min(MAX_READ)]);
    let is_shared_by_cycle = |member: &&Member| {
        let owners =
            (member.to_start > 0).then(|| namer.shared_count(graph.blocks.start(member.block))).flatten();
        owners.is_some_and(|owners| (1..=member.to_start).contains(&owners))
    };
    if let Some(shared) = read.iter().find(is_shared_by_cycle) {
        // Unless it came from make_shared, the count is in a small block of its own that points at the object.
        let object = namer
            .separate_object(graph.blocks.start(shared.block))
            .and_then(|object| graph.blocks.at(object));
        let object = object.filter(|object| cycle.iter().any(|member| member.block == *object));
        return Some((object.unwrap_or(shared.block), Hold::CountedCycle));
    }
    if first.to_start == 0 || cycle.len() == 1 {
        return Some((first.block, Hold::Members));
    }
    let has_count = |member: &&Member| {
        let bytes = (graph.blocks.size(member.block) as usize).min(COUNT_FIELDS * size_of::<u32>());
        let fields = process.memory.bytes(graph.blocks.start(member.block), bytes);
        fields.as_chunks().0.iter().any(|field| u32::from_ne_bytes(*field) == member.to_start)
    };
    let counted: Vec<_> = read.iter().filter(has_count).collect();
    let are_peers =
        cycle.iter().all(|member| graph.blocks.size(member.block) == graph.blocks.size(first.block));
    Some(match counted.first() {
        Some(top) if counted.len() * 2 >= read.len() => (top.block, Hold::CountedCycle),
        _ if are_peers => (first.block, Hold::Cycle),
        _ => (first.block, Hold::Members),
    })
}
