//! Which blocks point at which.

use std::ops::Range;

use foldhash::HashMap;

use crate::arch::WORD;
use crate::budget::{Budget, Limit};
use crate::heap::{BlockId, Blocks};
use crate::process::{Process, Reader};

/// Larger blocks mostly hold numbers. They are read last, so that running out of time costs least.
const LARGE_BYTES: u64 = 1 << 20;
const INTERIOR: u32 = 1 << 31;
const REMOVED: u32 = u32::MAX;

/// A word of one block that points at another.
#[derive(Clone, Copy)]
pub struct Pointer {
    /// With [`INTERIOR`] if it points past the start.
    target: u32,
    word: u32,
}

impl Pointer {
    pub fn target(self) -> BlockId {
        self.target & !INTERIOR
    }

    pub fn is_interior(self) -> bool {
        self.target & INTERIOR != 0
    }

    /// Where it is in its block.
    pub fn offset(self) -> u64 {
        u64::from(self.word) * WORD
    }
}

pub struct Graph {
    pub blocks: Blocks,
    /// Why some pointers may be missing.
    pub gap: Option<Limit>,
    pointers: Vec<Pointer>,
    /// Where each small block's pointers end.
    ends: Vec<u32>,
    of_large: HashMap<BlockId, Range<usize>>,
}

impl Graph {
    pub fn read(process: &Process, blocks: Blocks, budget: &Budget) -> Self {
        let mut graph =
            Self { blocks, gap: None, pointers: Vec::new(), ends: Vec::new(), of_large: HashMap::default() };
        graph.gap = graph.read_blocks(process, budget).err();
        graph
    }

    fn read_blocks(&mut self, process: &Process, budget: &Budget) -> Result<(), Limit> {
        let (reader, mut large) = (&mut Reader::new(&process.memory, budget), Vec::new());
        self.ends.reserve_exact(self.blocks.count() as usize);
        for block in 0..self.blocks.count() {
            // Reading a file's or a device's mapping could have effects.
            let Range { start, end } = self.blocks.range(block);
            let is_foreign = start.is_multiple_of(process.memory.page)
                && !process.is_anonymous(start)
                && !process.is_anonymous(end - 1);
            match end - start > LARGE_BYTES {
                _ if is_foreign => {}
                true => large.push(block),
                false => self.read_block(block, process, reader, budget)?,
            }
            self.ends.push(u32::try_from(self.pointers.len()).map_err(|_| Limit::Room)?);
        }
        large.sort_by_key(|&block| self.blocks.size(block));
        for block in large {
            let first = self.pointers.len();
            self.read_block(block, process, reader, budget)?;
            self.of_large.insert(block, first..self.pointers.len());
        }
        Ok(())
    }

    fn read_block(
        &mut self,
        block: BlockId,
        process: &Process,
        reader: &mut Reader,
        budget: &Budget,
    ) -> Result<(), Limit> {
        let range = self.blocks.range(block);
        let limit = process.end_of_region(range.start).max(range.end);
        reader.for_each_word(range.clone(), limit, |address, word| {
            let Some(target) = self.blocks.at(word) else { return Ok(()) };
            let is_interior = word != self.blocks.start(target);
            if target != block || !is_interior {
                budget.take_bytes(size_of::<Pointer>())?;
                let word = u32::try_from((address - range.start) / WORD).unwrap_or(u32::MAX);
                self.pointers.push(Pointer { target: target | if is_interior { INTERIOR } else { 0 }, word });
            }
            Ok(())
        })
    }

    #[inline]
    pub fn pointers_in(&self, block: BlockId) -> impl Iterator<Item = Pointer> {
        self.pointers[self.places_of(block)].iter().copied().filter(|pointer| pointer.target != REMOVED)
    }

    /// The pointers of a block from the `first` on, each with the place of the next.
    #[inline]
    pub fn pointers_from(&self, block: BlockId, first: u32) -> impl Iterator<Item = (Pointer, u32)> {
        let rest = self.pointers[self.places_of(block)].get(first as usize..).unwrap_or_default();
        rest.iter().copied().zip(first + 1..).filter(|(pointer, _)| pointer.target != REMOVED)
    }

    pub fn remove_pointers(&mut self, source: BlockId, target: BlockId) {
        let places = self.places_of(source);
        self.pointers[places]
            .iter_mut()
            .filter(|pointer| pointer.target() == target)
            .for_each(|pointer| pointer.target = REMOVED);
    }

    #[inline]
    fn places_of(&self, block: BlockId) -> Range<usize> {
        let Some(&end) = self.ends.get(block as usize) else { return 0..0 };
        let small =
            block.checked_sub(1).map_or(0, |before| self.ends[before as usize]) as usize..end as usize;
        match small.is_empty() && self.blocks.size(block) > LARGE_BYTES {
            true => self.of_large.get(&block).cloned().unwrap_or(small),
            false => small,
        }
    }
}
