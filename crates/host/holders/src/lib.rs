//! Finds what keeps blocks of memory alive in a CPython process, from inside it.
//!
//! Describe the interpreter as a [`PythonRuntime`], and call [`scan_for_holders`] with groups of blocks
//! while holding the GIL. It gives a [`HolderAnswer`] for each group. On the way:
//!
//! 1. `roots` lists the modules and the variables of all threads, and `graph` follows their
//!    `references` breadth first. An object that is a block or points at one claims it in `targets`.
//! 2. If blocks are left, `tracked` lists the cycle collector's objects. An object is garbage if all
//!    its references come from other unreachable objects.
//! 3. `native` follows pointers out of extension objects, for the blocks that are still left.
//! 4. `answer` finds what most blocks of a group have in common, and `path` and `shape` describe it.
//!
//! No bytecode runs, no object is made and no reference count changes. So the GIL is never released,
//! the collector's counts stay as they are, and no page of a fork child is copied. The scan's tables
//! are mappings of its own, which are gone when it returns.

#![no_std]

mod answer;
mod arch;
mod budget;
mod classes;
mod dtype;
mod graph;
mod memory;
mod native;
mod object;
mod path;
mod references;
mod roots;
mod runtime;
mod shape;
mod table;
mod targets;
mod tracked;

pub use answer::HolderAnswer;
use budget::IncompleteScan;
use graph::{Graph, Reachability};

use leakscan_protocol::BlockGroup;
pub use runtime::{PythonRuntime, VisitObjects};
use tracked::Tracked;

/// Calls `reply` with the index and the answer of each group. Returns false if objects turned up
/// after the answers were given, so that only those that say "reachable" stand.
///
/// # Safety
/// `runtime` describes the interpreter, and the caller holds its GIL at a point where the cycle collector could run.
pub unsafe fn scan_for_holders(
    runtime: &PythonRuntime,
    groups: &[BlockGroup],
    reply: &mut dyn FnMut(usize, &HolderAnswer),
) -> bool {
    let mut replied = false;
    let mut scan = |tracked: Tracked| {
        // SAFETY: `tracked` exists only while every other thread is stopped.
        let Some(mut graph) = (unsafe { Graph::new(runtime, groups) }) else { return };
        search_graph(&mut graph, &tracked);
        for (index, group) in groups.iter().enumerate() {
            reply(index, &answer::answer_group(&mut graph, index, group));
        }
        replied = true;
    };
    // SAFETY: the caller's promise.
    let saw_all = memory::start_checked_reads() && unsafe { tracked::with_world_stopped(runtime, &mut scan) };
    if !replied {
        let answer = HolderAnswer::scan_not_started();
        (0..groups.len()).for_each(|index| reply(index, &answer));
    }
    saw_all || !replied
}

fn search_graph(graph: &mut Graph, tracked: &Tracked) {
    roots::add_named(graph);
    graph.follow_references();
    if graph.targets.are_all_owned() || graph.budget.incomplete_reason().is_some() {
        return;
    }
    tracked.each_object(graph, |graph, object, is_frozen| graph.add_unrooted(object, is_frozen));
    graph.follow_references();
    if !graph.runtime.is_only_interpreter {
        graph.budget.mark_incomplete(IncompleteScan::Interpreters);
    }
    graph.classify_unrooted();
    roots::add_unnamed(graph);
    let mut natives = native::NativeSearch::new(graph);
    // The first round may make more objects reachable.
    for status in
        [Reachability::Reachable, Reachability::Reachable, Reachability::Unexplained, Reachability::Garbage]
    {
        natives.follow_from(graph, status);
    }
    natives.drop_shared_claims(graph);
}
