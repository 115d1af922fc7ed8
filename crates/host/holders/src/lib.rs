//! Finds what keeps blocks of memory alive in a CPython process, from inside it.
//!
//! Describe the interpreter as a [`Host`], and call [`look`] with groups of blocks while holding the
//! GIL. It gives an [`Answer`] for each group. On the way:
//!
//! 1. `roots` lists the modules and the variables of all threads, and `graph` follows their
//!    `references` breadth first. An object that is a block or points at one claims it in `targets`.
//! 2. If blocks are left, `tracked` lists the cycle collector's objects. Those whose reference counts
//!    the others explain in full are garbage.
//! 3. `native` follows pointers out of extension objects, for the blocks that are still left.
//! 4. `answer` takes a vote in each group, and `path` and `shape` put the result into words.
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

pub use answer::Answer;
use budget::Shortfall;
use graph::{Graph, Status};

use leakscan_protocol::BlockGroup;
pub use runtime::{Host, VisitObjects};
use tracked::Tracked;

/// Calls `reply` with the index and the answer of each group. Returns false if objects turned up
/// after the answers were given, so that only those that say "reachable" stand.
///
/// # Safety
/// `host` is true, and the caller holds its GIL at a point where the cycle collector could run.
pub unsafe fn look(host: &Host, groups: &[BlockGroup], reply: &mut dyn FnMut(usize, &Answer)) -> bool {
    let mut replied = false;
    let mut scan = |tracked: Tracked| {
        // SAFETY: `tracked` exists only while every other thread is stopped.
        let Some(mut graph) = (unsafe { Graph::new(host, groups) }) else { return };
        search(&mut graph, &tracked);
        for (index, group) in groups.iter().enumerate() {
            reply(index, &answer::of_group(&mut graph, index, group));
        }
        replied = true;
    };
    // SAFETY: the caller's promise.
    let saw_all = memory::start_peeking() && unsafe { tracked::with_world_stopped(host, &mut scan) };
    if !replied {
        let answer = Answer::refusal();
        (0..groups.len()).for_each(|index| reply(index, &answer));
    }
    saw_all || !replied
}

fn search(graph: &mut Graph, tracked: &Tracked) {
    roots::add_named(graph);
    graph.expand();
    if graph.targets.are_all_owned() || graph.budget.shortfall().is_some() {
        return;
    }
    tracked.each(graph, |graph, object, is_frozen| graph.add_unrooted(object, is_frozen));
    graph.expand();
    if !graph.host.is_only_interpreter {
        graph.budget.fall_short(Shortfall::Interpreters);
    }
    graph.tell_garbage();
    roots::add_unnamed(graph);
    let mut natives = native::Search::new(graph);
    // The first round may make more objects reachable.
    for status in [Status::Reachable, Status::Reachable, Status::Unexplained, Status::Garbage] {
        natives.follow_from(graph, status);
    }
    natives.drop_shared_claims(graph);
}
