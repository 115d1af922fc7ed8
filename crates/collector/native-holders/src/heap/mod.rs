//! Finds the blocks that are in use.

mod blocks;
mod chunks;
mod free_lists;

pub use blocks::{BlockId, Blocks};

use crate::budget::{Budget, Limit};
use crate::process::{Process, RangeSet};
use crate::{Heap, Request};

/// Takes the memory that it has explained out of `unclaimed`.
pub fn find_blocks(
    process: &Process,
    request: &Request,
    unclaimed: &mut RangeSet,
    budget: &Budget,
) -> Result<Blocks, Limit> {
    let mut blocks = Blocks::new(matches!(request.heap, Heap::Glibc));
    let arenas = match request.heap {
        Heap::Glibc => Some(chunks::walk_heaps(process, request.groups, unclaimed, &mut blocks, budget)?),
        Heap::All(listed) | Heap::Sampled(listed) => {
            listed.iter().try_for_each(|range| blocks.add(range.clone(), budget))?;
            None
        }
    };
    for mapping in request.mappings {
        blocks.add(mapping.clone(), budget)?;
        unclaimed.remove(mapping.clone());
    }
    if arenas.is_some() {
        chunks::find_mapped_chunks(process, unclaimed, &mut blocks, budget)?;
    }
    blocks.sort();
    if let Some(arenas) = arenas {
        let free = free_lists::cached_chunks(process, &arenas, &blocks, budget)?;
        blocks.remove(&free);
    }
    Ok(blocks)
}
