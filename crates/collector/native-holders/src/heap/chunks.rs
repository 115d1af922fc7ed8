//! Walks the chunks of glibc's `malloc`. Another thread may have been halfway through changing them, so a
//! header that makes no sense ends a walk. What lies behind it stays unclaimed, and its words count as
//! doubtful roots.

use std::ops::Range;

use super::Blocks;
use crate::Group;
use crate::arch::WORD;
use crate::budget::{Budget, Limit};
use crate::process::{Process, RangeSet, Reader};

/// The previous chunk's size, if that is free, and then the chunk's own size and flags.
pub const HEADER: u64 = 2 * WORD;
pub const MIN_CHUNK: u64 = 4 * WORD;
pub const ALIGNMENT: u64 = 2 * WORD;
const PREVIOUS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const FLAGS: u64 = 7;
/// The size and the alignment of the heaps of threads' arenas.
const HEAP_BYTES: u64 = 64 << 20;
/// The size of an arena since glibc 2.27, since 2.23, and before.
const ARENA_SIZES: [u64; 3] = [2200, 2192, 2184];

/// Where the lists of cached chunks begin.
#[derive(Default)]
pub struct Arenas {
    /// The last chunk of the main heap, which the main arena points at.
    pub main_top: Option<u64>,
    /// The other arenas.
    pub others: Vec<u64>,
}

/// Adds the chunks that their neighbours take to be in use.
pub fn walk_heaps(
    process: &Process,
    groups: &[Group],
    unclaimed: &mut RangeSet,
    blocks: &mut Blocks,
    budget: &Budget,
) -> Result<Arenas, Limit> {
    let (mut arenas, mut reader) = (Arenas::default(), Reader::new(&process.memory, budget));
    let mut walk = |heap: Range<u64>, unclaimed: &mut RangeSet| {
        let (end, top) = walk_chunks(process, &mut reader, heap.clone(), blocks, budget)?;
        unclaimed.remove(heap.start..end);
        Ok(top)
    };
    // The heap may share its first page, or its whole region, with the program's zeroed data.
    let main = process.region_named("[heap]").and_then(|heap| unclaimed.range_at(heap.end - 1));
    let main_end = main.as_ref().map(|heap| heap.end);
    if let Some(heap) = main {
        arenas.main_top = walk(heap.start.next_multiple_of(process.memory.page)..heap.end, unclaimed)?;
    }
    for range in unclaimed.ranges() {
        for start in (range.start.next_multiple_of(HEAP_BYTES)..range.end).step_by(HEAP_BYTES as usize) {
            budget.may_read()?;
            let Some((arena, chunks)) = thread_heap(process, start, range.end) else { continue };
            arenas.others.extend((arena / HEAP_BYTES == start / HEAP_BYTES).then_some(arena));
            unclaimed.remove(start..chunks.start);
            walk(chunks, unclaimed)?;
        }
    }

    // A block that is known to be live is a sure place from which to go on after a break.
    let mut known: Vec<u64> = groups.iter().flat_map(|group| &group.live).copied().collect();
    known.retain(|&address| address.is_multiple_of(ALIGNMENT) && unclaimed.range_at(address).is_some());
    known.sort_unstable();
    for chunk in known.into_iter().map(|address| address.wrapping_sub(HEADER)) {
        let Some(range) = unclaimed.range_at(chunk) else { continue };
        let is_heap = Some(range.end) == main_end
            || thread_heap(process, chunk / HEAP_BYTES * HEAP_BYTES, range.end).is_some();
        if is_heap {
            let top = walk(chunk..range.end, unclaimed)?;
            arenas.main_top = arenas.main_top.or(top.filter(|_| Some(range.end) == main_end));
        }
    }
    Ok(arenas)
}

/// The arena and the chunks of the heap that begins at that address, if one does.
fn thread_heap(process: &Process, start: u64, limit: u64) -> Option<(u64, Range<u64>)> {
    let [arena, _previous, size, writable] =
        process.is_anonymous(start).then(|| process.memory.words(start))??;
    // An arena directly follows the header of its first heap.
    let header = arena % HEAP_BYTES;
    let is_heap = (4 * WORD..=8 * WORD).contains(&header)
        && size.is_multiple_of(process.memory.page)
        && (1..=writable).contains(&size)
        && writable <= HEAP_BYTES
        && start + size <= limit;
    if !is_heap {
        return None;
    }
    let is_first_chunk = |chunk: &u64| {
        let head = process.memory.word(chunk + WORD).unwrap_or(0);
        head & (PREVIOUS_IN_USE | IS_MAPPED) == PREVIOUS_IN_USE && (MIN_CHUNK..size).contains(&head)
    };
    let first = match arena == start + header {
        true => ARENA_SIZES
            .map(|bytes| (arena + bytes).next_multiple_of(ALIGNMENT))
            .into_iter()
            .find(is_first_chunk),
        false => Some(start + header),
    };
    Some((arena, first.unwrap_or(start + header)..start + size))
}

/// Returns how far the walk came, and the top chunk if it came to the end.
fn walk_chunks(
    process: &Process,
    reader: &mut Reader,
    heap: Range<u64>,
    blocks: &mut Blocks,
    budget: &Budget,
) -> Result<(u64, Option<u64>), Limit> {
    let mut chunk = heap.start;
    while chunk + HEADER < heap.end {
        let head = reader.word(chunk + WORD, heap.end)?;
        let size = head & !FLAGS;
        if head & IS_MAPPED != 0
            || size < HEADER
            || !size.is_multiple_of(ALIGNMENT)
            || size > heap.end - chunk
        {
            return Ok((chunk, None));
        }
        let next = chunk + size;
        if next == heap.end {
            return Ok((next, Some(chunk)));
        }
        let last_word = reader.word(next, heap.end)?;
        if size >= MIN_CHUNK && reader.word(next + WORD, heap.end)? & PREVIOUS_IN_USE != 0 {
            blocks.add(chunk + HEADER..next + WORD, budget)?;
            if process.module_at(last_word).is_some() && !process.is_code(last_word) {
                blocks.add_last_base(next, budget)?;
            }
        }
        chunk = next;
    }
    Ok((heap.end, None))
}

/// Adds the large blocks that have mappings of their own. The kernel merges neighbouring ones.
pub fn find_mapped_chunks(
    process: &Process,
    unclaimed: &mut RangeSet,
    blocks: &mut Blocks,
    budget: &Budget,
) -> Result<(), Limit> {
    let (memory, page) = (&process.memory, process.memory.page);
    for range in unclaimed.ranges() {
        let mut start = range.start;
        for part in memory.written_parts(range.clone(), budget)? {
            start = start.max(part.start).next_multiple_of(page);
            while start < part.end {
                budget.may_read()?;
                let [padding, head] = memory.words(start).unwrap_or_default();
                let size = head & !FLAGS;
                let is_chunk =
                    padding == 0 && head % page == IS_MAPPED && (page..=range.end - start).contains(&size);
                if is_chunk {
                    blocks.add(start + HEADER..start + size, budget)?;
                    unclaimed.remove(start..start + size);
                }
                start += if is_chunk { size } else { page };
            }
        }
    }
    Ok(())
}
