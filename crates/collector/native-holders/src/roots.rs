//! The pointers that are not in any block.

use std::ops::Range;

use crate::budget::{Budget, Limit};
use crate::heap::Blocks;
use crate::process::{Frame, Process, Reader, Threads};

/// Where some roots are. Modules, threads and frames are given by their places in their lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Globals {
        module: usize,
    },
    ProgramThreadLocals {
        thread: usize,
    },
    Frame {
        thread: usize,
        frame: usize,
    },
    /// The live part of a stack that could not be divided into frames, or a register.
    Stack,
    /// The libraries' thread-local variables, and the thread's descriptor.
    Thread {
        has_ended: bool,
    },
    /// Memory that may be dead or free.
    Doubtful,
}

#[derive(Clone, Copy, Debug)]
pub struct Root {
    /// None for a register.
    pub address: Option<u64>,
    pub value: u64,
}

/// The best explanation for a block comes first: a stack has many stale copies of what globals hold, and an
/// inner frame has copies of what an outer one holds.
pub struct Roots(pub Vec<(Origin, Vec<Root>)>);

struct Gatherer<'a> {
    reader: Reader<'a>,
    blocks: &'a Blocks,
    budget: &'a Budget<'a>,
    roots: Roots,
}

impl Roots {
    /// `unknown` is the memory that nothing has explained.
    pub fn find(
        process: &Process,
        threads: &Threads,
        unknown: &[Range<u64>],
        blocks: &Blocks,
        budget: &Budget,
    ) -> Result<Self, Limit> {
        let mut all = Gatherer {
            reader: Reader::new(&process.memory, budget),
            blocks,
            budget,
            roots: Self(Vec::new()),
        };
        let mut modules: Vec<_> =
            process.modules.iter().enumerate().filter(|(_, module)| !module.is_own).collect();
        modules.sort_by_key(|(_, module)| (!module.is_program, module.is_runtime()));
        for (module, found) in modules {
            all.add(Origin::Globals { module }, &found.data, None, [])?;
        }
        let running = || threads.all.iter().enumerate().filter(|(_, thread)| !thread.has_ended);
        for (thread, found) in running() {
            all.add(Origin::ProgramThreadLocals { thread }, [&found.program_locals], None, [])?;
        }
        let is_own = |frame: &Frame| {
            process.module_at(frame.instruction).is_some_and(|index| process.modules[index].is_own)
        };
        let frames = || {
            running().flat_map(|(thread, found)| {
                found
                    .frames
                    .iter()
                    .enumerate()
                    .rev()
                    .map(move |(frame, found)| (Origin::Frame { thread, frame }, found))
            })
        };
        for (origin, frame) in frames().filter(|(_, frame)| !is_own(frame)) {
            let used = frame
                .registers
                .iter()
                .zip(frame.saved_at)
                .filter_map(|(value, saved_at)| saved_at.and(*value));
            all.add(origin, [&frame.range], Some(frame), used)?;
        }
        // A function that never returns need not save the registers that it uses.
        for (origin, frame) in frames().filter(|(_, frame)| !is_own(frame)) {
            all.add(origin, [], None, frame.registers.into_iter().flatten())?;
        }
        all.add(Origin::Stack, running().map(|(_, thread)| &thread.outer_stack), None, [])?;
        for thread in &threads.all {
            all.add(
                Origin::Thread { has_ended: thread.has_ended },
                [&thread.library_locals, &thread.descriptor],
                None,
                [],
            )?;
        }
        let own_frames = frames().filter(|(_, frame)| is_own(frame)).map(|(_, frame)| &frame.range);
        let stacks = running().map(|(_, thread)| &thread.doubtful_stack).chain(own_frames);
        all.add(Origin::Doubtful, stacks.chain(unknown), None, threads.stray_registers.iter().copied())?;
        Ok(all.roots)
    }

    /// The first origin that points at a block, and its pointers to it, those to the start first.
    pub fn pointing_at(&self, block: Range<u64>) -> Option<(Origin, Vec<Root>)> {
        self.0.iter().find_map(|(origin, roots)| {
            let mut found: Vec<_> =
                roots.iter().copied().filter(|root| block.contains(&root.value)).collect();
            found.sort_by_key(|root| root.value != block.start);
            (!found.is_empty()).then_some((*origin, found))
        })
    }

    /// Removes the pointers that [`Self::pointing_at`] gives.
    pub fn remove_pointers(&mut self, block: Range<u64>) {
        let points_at = |root: &Root| block.contains(&root.value);
        if let Some((_, roots)) = self.0.iter_mut().find(|(_, roots)| roots.iter().any(points_at)) {
            roots.retain(|root| !points_at(root));
        }
    }
}

impl Gatherer<'_> {
    /// Leaves out the words in which `frame` has saved its caller's registers.
    fn add<'r>(
        &mut self,
        origin: Origin,
        ranges: impl IntoIterator<Item = &'r Range<u64>>,
        frame: Option<&Frame>,
        registers: impl IntoIterator<Item = u64>,
    ) -> Result<(), Limit> {
        let mut roots = Vec::new();
        let mut add = |address: Option<u64>, value| {
            let is_saved = address.is_some() && frame.is_some_and(|frame| frame.saved_at.contains(&address));
            if self.blocks.at(value).is_some() && !is_saved {
                self.budget.take_bytes(size_of::<Root>())?;
                roots.push(Root { address, value });
            }
            Ok(())
        };
        for range in ranges {
            self.reader.for_each_word(range.clone(), range.end, |address, word| add(Some(address), word))?;
        }
        registers.into_iter().try_for_each(|value| add(None, value))?;
        self.roots.0.extend((!roots.is_empty()).then_some((origin, roots)));
        Ok(())
    }
}
