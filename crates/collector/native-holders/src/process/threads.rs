//! Finds the threads by their descriptors, and the live part of each one's stack.

use std::ops::Range;

use super::unwind::{Frame, Unwinder, Walk};
use super::{Process, RangeSet, Reader};
use crate::ThreadPlace;
use crate::arch::{SAVED_REGISTERS, WORD, descriptor, untagged};
use crate::budget::{Budget, Limit};

/// Descriptors are sought behind guard pages, and in memory no larger than a usual stack.
const SEARCHED_BYTES: u64 = 8 << 20;
/// How far from the program's the main thread's other thread-local variables are taken to reach.
const LIBRARY_THREAD_LOCAL_BYTES: u64 = 64 << 10;
/// A descriptor lies at the top of its stack, but for padding and any variables above it.
const MAX_PADDING: u64 = 16 << 10;

/// What lies around a thread's descriptor.
pub struct ThreadAreas {
    pub descriptor: Range<u64>,
    pub program_locals: Range<u64>,
    /// Where they lie beneath the descriptor, it includes the stack, since only a walk tells where that ends.
    pub library_locals: Range<u64>,
    pub stack: Range<u64>,
}

#[derive(Default)]
pub struct Thread {
    pub descriptor: Range<u64>,
    /// The program's own thread-local variables.
    pub program_locals: Range<u64>,
    /// Those of its libraries.
    pub library_locals: Range<u64>,
    pub has_ended: bool,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// The live part of the stack above the frames.
    pub outer_stack: Range<u64>,
    /// The part of the stack that may or may not be live.
    pub doubtful_stack: Range<u64>,
    stack: Range<u64>,
}

pub struct Threads {
    pub all: Vec<Thread>,
    /// Registers that are known, though not which stack they belong to.
    pub stray_registers: Vec<u64>,
    /// How many of the program's pointers may be in registers that could not be read.
    pub unseen_registers: usize,
}

impl Threads {
    pub fn find(
        process: &Process,
        places: &[ThreadPlace],
        unclaimed: &mut RangeSet,
        budget: &Budget,
    ) -> Result<Self, Limit> {
        let mut all = Vec::new();
        for range in unclaimed.ranges().into_iter().chain(loaders_spare_room(process)) {
            if range.end - range.start <= SEARCHED_BYTES || process.follows_guard(range.start) {
                let found = find_descriptors(process, range.clone(), budget)?;
                all.extend(found.into_iter().filter_map(|address| read_thread(process, address, &range)));
            }
        }
        for thread in &all {
            for area in [&thread.stack, &thread.library_locals, &thread.program_locals, &thread.descriptor] {
                unclaimed.remove(area.clone());
            }
        }
        all.insert(
            0,
            Thread { stack: process.region_named("[stack]").unwrap_or_default(), ..Thread::default() },
        );

        let (mut unwinder, mut unseen_registers) = (Unwinder::new(process), 0);
        for thread in all.iter_mut().filter(|thread| !thread.has_ended && !thread.stack.is_empty()) {
            let place = places.iter().filter(|place| thread.stack.contains(&place.stack_pointer));
            let place = place.max_by_key(|place| place.registers.is_some());
            unseen_registers += thread.unwind(place, &mut unwinder, process, budget)?;
            budget.take_bytes(size_of_val(&thread.frames[..]))?;
        }
        let stray_registers =
            places.iter().filter_map(|place| place.registers).flatten().map(untagged).collect();
        Ok(Self { all, stray_registers, unseen_registers })
    }
}

impl Thread {
    /// Returns how many registers may hold a pointer of the program's that is nowhere else.
    fn unwind(
        &mut self,
        place: Option<&ThreadPlace>,
        unwinder: &mut Unwinder,
        process: &Process,
        budget: &Budget,
    ) -> Result<usize, Limit> {
        let stack = self.stack.clone();
        // A place without registers was read from the running process, which may have moved on.
        let is_exact = place.is_some_and(|place| place.registers.is_some());
        let known = place
            .map(|place| unwinder.walk_from(place, stack.clone()))
            .filter(|walk| is_exact || walk.is_complete);
        let unseen = match &known {
            Some(_) if is_exact => 0,
            Some(walk) => unseen_registers(walk, process),
            None => SAVED_REGISTERS.len(),
        };
        let walk = match known {
            Some(walk) => walk,
            None => unwinder.guess_frames(stack.clone(), budget)?.unwrap_or_default(),
        };
        let bottom = place.filter(|_| is_exact).map_or(stack.end, |place| place.stack_pointer);
        let bottom = walk.frames.first().map_or(bottom, |frame| frame.range.start);
        let above = walk.frames.last().map_or(bottom, |frame| frame.range.end)..stack.end;
        let are_locals_above = walk.is_complete && self.library_locals.is_empty();
        *(if are_locals_above { &mut self.library_locals } else { &mut self.outer_stack }) = above;
        self.doubtful_stack = stack.start..if is_exact { stack.start } else { bottom };
        self.frames = walk.frames;
        Ok(unseen)
    }
}

/// A register's value belongs to the innermost frame that uses it, and is on the stack for all others.
fn unseen_registers(walk: &Walk, process: &Process) -> usize {
    let is_runtime = |frame: &Frame| {
        process.module_at(frame.instruction).is_some_and(|index| process.modules[index].is_runtime())
    };
    let user = |index: usize| walk.frames.iter().find(|frame| frame.saved_at[index].is_some());
    (0..SAVED_REGISTERS.len()).filter(|&index| !user(index).is_some_and(is_runtime)).count()
}

/// The loader allocates first from the rest of its own last page. A large page has room there for the main
/// thread's descriptor.
fn loaders_spare_room(process: &Process) -> Option<Range<u64>> {
    let end = process.modules.iter().find(|module| module.file_name.starts_with("ld-"))?.data.last()?.end;
    Some(end..end.next_multiple_of(process.memory.page)).filter(|_| !process.is_anonymous(end))
}

fn find_descriptors(process: &Process, range: Range<u64>, budget: &Budget) -> Result<Vec<u64>, Limit> {
    let mut found = Vec::new();
    Reader::new(&process.memory, budget).for_each_word(range.clone(), range.end, |address, word| {
        if let Some(descriptor) = descriptor::shown_by(process, address, word) {
            budget.take_bytes(size_of::<Thread>())?;
            found.push(descriptor);
        }
        Ok(())
    })?;
    Ok(found)
}

fn read_thread(process: &Process, address: u64, within: &Range<u64>) -> Option<Thread> {
    let bytes =
        process.memory.bytes(address, within.end.checked_sub(address)?.min(descriptor::BYTES) as usize);
    let words: Vec<u64> = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let thread_id = *words.get((descriptor::THREAD_ID / WORD) as usize)? as i32;
    // Where the descriptor has the start and the size of its stack depends on glibc's version.
    let most_above = MAX_PADDING.saturating_add(descriptor::locals_above(process));
    let block = words.windows(2).find_map(|pair| {
        let (start, end) = (pair[0], pair[0].checked_add(pair[1])?);
        let is_stack = (1..address).contains(&start)
            && start.is_multiple_of(process.memory.page)
            && end.checked_sub(address)? < most_above;
        is_stack.then_some(start..end)
    });
    // The main thread's descriptor is not on its stack, and counts as a thread without one.
    let reach = LIBRARY_THREAD_LOCAL_BYTES.saturating_add(process.program_thread_local_bytes());
    let Range { start, end } =
        block.clone().unwrap_or(address.saturating_sub(reach)..address.saturating_add(reach));
    let areas = descriptor::areas(process, address, start.max(within.start)..end.min(within.end));
    let stack = if block.is_some() { areas.stack } else { 0..0 };
    Some(Thread {
        descriptor: areas.descriptor,
        program_locals: areas.program_locals,
        library_locals: if areas.library_locals == stack { 0..0 } else { areas.library_locals },
        has_ended: thread_id <= 0 && block.is_some(),
        stack,
        ..Thread::default()
    })
}
