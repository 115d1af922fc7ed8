//! Finds what keeps blocks of memory alive in a C or C++ process, from outside it.
//!
//! Give [`scan`] a process that stands still, such as a copy-on-write copy of a host, and groups of its
//! blocks. It returns an [`Answer`] for each group. On the way:
//!
//! 1. `process` finds the modules and the threads, and `heap` the blocks that are in use.
//! 2. `graph` takes every word of a block that could point at another for a pointer.
//! 3. `roots` lists such words in globals, frames, registers and thread-locals, and `forest` follows them.
//! 4. `lost` sorts what is left into objects that have lost their last pointer, and cycles.
//! 5. `naming` puts paths into words, `answer` finds what most blocks of a group have in common, and
//!    `owners` finds the groups whose blocks are members of another group's.
//!
//! Nothing that is read is trusted: every walk is bounded, and every table is charged to a budget.

#![forbid(unsafe_code)]

mod answer;
mod arch;
mod budget;
mod forest;
mod graph;
mod heap;
mod lost;
mod naming;
mod owners;
mod process;
mod roots;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use leakscan_trace::Holder;

pub use arch::SAVED_REGISTERS;
use budget::{Budget, Limit};
use forest::Forest;
use graph::Graph;
use naming::Namer;
use process::{Process, Threads};
use roots::Roots;

/// A path may pass a `weak_ptr`, then its control block, and then another `weak_ptr`.
const WEAK_POINTER_ROUNDS: usize = 4;

/// What to scan, and what is known of it.
pub struct Request<'a> {
    /// The process's folder in `/proc`.
    pub folder: &'a std::path::Path,
    /// The blocks whose holders are wanted.
    pub groups: &'a [Group],
    /// Where the threads were, for those of which that is known.
    pub threads: &'a [ThreadPlace],
    /// leakscan's own memory. A module that has some of it is leakscan's too.
    pub own_memory: &'a [Range<u64>],
    /// How to tell where blocks are.
    pub heap: Heap<'a>,
    /// The program's own mappings, which count as blocks.
    pub mappings: &'a [Range<u64>],
    /// How long the scan may take.
    pub time_limit: Duration,
    /// How much memory its tables may take.
    pub max_bytes: usize,
    /// Ends the scan early.
    pub is_cancelled: &'a AtomicBool,
}

/// Where the bounds of the heap's blocks come from.
#[derive(Clone, Copy)]
pub enum Heap<'a> {
    /// From the headers of glibc's `malloc`.
    Glibc,
    /// Another allocator, of which every block is listed.
    All(&'a [Range<u64>]),
    /// Another allocator, of which only these blocks are known.
    Sampled(&'a [Range<u64>]),
}

/// The blocks of one call stack.
#[derive(Clone, Debug, Default)]
pub struct Group {
    /// The addresses of up to eight, which the answer describes.
    pub examined: Vec<u64>,
    /// The addresses of all that are known.
    pub live: Vec<u64>,
}

/// Where a thread was when the process was copied.
#[derive(Clone, Copy, Debug)]
pub struct ThreadPlace {
    /// Its next instruction.
    pub instruction: u64,
    /// Its stack pointer.
    pub stack_pointer: u64,
    /// The registers that calls preserve, in the order of [`SAVED_REGISTERS`], if they are known.
    pub registers: Option<[u64; SAVED_REGISTERS.len()]>,
}

/// What holds a group's blocks.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// Its state is None if the scan could not tell, and its note then says why.
    pub holder: Holder,
    /// A bit for each examined block that it describes.
    pub agreeing: u8,
    /// The group whose blocks have these as members.
    pub owner: Option<usize>,
    /// Whether its path leads through words of unknown type to another module's classes, as a stale word's may.
    pub strays: bool,
}

/// What the steps of a scan have found.
struct Scan<'a> {
    process: &'a Process,
    threads: &'a Threads,
    budget: &'a Budget<'a>,
    graph: &'a Graph,
    roots: &'a Roots,
    forest: &'a Forest,
}

/// One answer for each group.
pub fn scan(request: &Request) -> Vec<Answer> {
    try_scan(request).unwrap_or_else(|limit| vec![answer::cannot_tell(limit.note()); request.groups.len()])
}

fn try_scan(request: &Request) -> Result<Vec<Answer>, Limit> {
    let budget = &Budget::new(request);
    let (process, mut unclaimed) =
        Process::open(request.folder, request.own_memory).ok_or(Limit::Unreadable)?;
    let (process, blocks) = (&process, heap::find_blocks(&process, request, &mut unclaimed, budget)?);
    let threads = &Threads::find(process, request.threads, &mut unclaimed, budget)?;
    // Another allocator's own memory is full of pointers that hold nothing.
    let unknown = matches!(request.heap, Heap::Glibc).then(|| unclaimed.ranges());
    let mut roots = Roots::find(process, threads, &unknown.unwrap_or_default(), &blocks, budget)?;
    let mut graph = Graph::read(process, blocks, budget);
    if matches!(request.heap, Heap::Sampled(_)) {
        graph.gap.get_or_insert(Limit::OtherAllocator);
    }

    let mut namer = Namer::new(process, budget.deadline());
    let mut rounds_left = WEAK_POINTER_ROUNDS;
    loop {
        let mut forest = Forest::from_roots(&graph, &roots, budget)?;
        if graph.gap.is_none() {
            lost::add_lost_blocks(&mut forest, &graph, request.groups, process, &mut namer, budget)?;
        }
        let scan = Scan { process, threads, budget, graph: &graph, roots: &roots, forest: &forest };
        let examined = request.groups.iter().map(|group| answer::examine(&scan, &mut namer, group));
        let examined = examined.collect::<Result<Vec<_>, _>>()?;
        let weak: Vec<_> = examined.iter().flatten().filter_map(|block| block.weak_pointer()).collect();
        if weak.is_empty() || rounds_left == 0 {
            let groups = request.groups.iter().zip(&examined);
            let mut answers: Vec<_> =
                groups.map(|(group, blocks)| answer::of_group(&scan, group, blocks)).collect();
            owners::link(&scan, request.groups, &examined, &mut answers);
            return process.is_still_readable().then_some(answers).ok_or(Limit::Unreadable);
        }
        // A weak_ptr keeps no object alive, so look for another way to it.
        for (source, target) in weak {
            match source {
                Some(source) => graph.remove_pointers(source, target),
                None => roots.remove_pointers(graph.blocks.range(target)),
            }
        }
        rounds_left -= 1;
    }
}
