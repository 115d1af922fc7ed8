//! Finds what keeps blocks of memory alive in a CPython process, from inside a copy of it.
//!
//! Describe the interpreter as a [`PythonRuntime`], and have [`stop_and_copy`] choose the instant for the
//! copy. In the copy, call [`contain_faults`] and then [`answer_request`]. On the way to the answers:
//!
//! 1. `roots` lists the modules and the variables of all threads, and `graph` follows their
//!    `references` breadth first. An object that is a block or points at one claims it in `targets`.
//! 2. If blocks are left, `tracked` lists the cycle collector's objects. An object is garbage if all
//!    its references come from other unreachable objects.
//! 3. `native` follows pointers out of extension objects, for the blocks that are still left.
//! 4. `answer` finds what most blocks of a group have in common, and `path` and `shape` describe it.
//!
//! No bytecode runs, no object is made and no reference count changes. So the scan needs none of the locks
//! that the job's other threads held, and copies none of the job's pages. Its tables are mappings of its own,
//! which are gone when it returns.

#![no_std]

mod answer;
mod arch;
mod budget;
mod classes;
mod dtype;
mod faults;
mod graph;
mod known_types;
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
mod unreachable;

use core::ffi::CStr;
use core::time::Duration;

use answer::HolderAnswer;
use budget::IncompleteScan;
pub use faults::contain_faults;
use graph::Graph;
pub use known_types::KnownTypes;
use leakscan_protocol::{BlockGroup, HolderRequest, MAX_GROUPS};
use native::Distance;
pub use runtime::{PythonRuntime, VisitObjects};
pub use tracked::{Moment, Tracked, stop_and_copy};

/// Waits for that copy's turn, and answers for each group of blocks. `maps` lists the memory to be read, if
/// that is not this process's own.
///
/// # Safety
/// The process has one thread and has called [`contain_faults`]. `runtime` describes its interpreter.
pub unsafe fn answer_request(
    request: &HolderRequest,
    copy: u32,
    runtime: Option<&PythonRuntime>,
    tracked: Tracked,
    maps: Option<&CStr>,
) {
    faults::on_own_stack(|| {
        let mut groups = [BlockGroup::default(); MAX_GROUPS];
        let posted = loop {
            if let Some(posted) = request.await_turn(copy, Duration::from_secs(1)) {
                break posted;
            }
        };
        let count = groups.iter_mut().zip(posted).map(|(slot, group)| *slot = group).count();
        let unanswered = HolderAnswer::scan_not_started(runtime.is_some()).pack();
        (0..count).for_each(|index| request.write_answer(index, &unanswered));
        let Some(runtime) = runtime else { return };
        memory::with_areas(maps.unwrap_or(c"/proc/self/maps"), || {
            // SAFETY: the caller's promise.
            let Some(mut graph) = (unsafe { Graph::new(runtime, &groups[..count]) }) else { return };
            graph.try_step(|graph| search_graph(graph, &tracked));
            for (index, group) in groups[..count].iter().enumerate() {
                let answer = faults::try_step(|| answer::answer_group(&mut graph, index, group));
                request.write_answer(index, &answer.unwrap_or_else(HolderAnswer::scan_failed).pack());
            }
        });
    });
    drop(tracked);
    request.finish_turn(copy);
}

fn search_graph(graph: &mut Graph, tracked: &Tracked) {
    roots::add_named(graph);
    graph.follow_references();
    if graph.targets.are_all_owned() || graph.budget.is_cut_short() {
        return;
    }
    if tracked.moment == Moment::Busy && !graph.runtime.is_gil_free() {
        graph.budget.mark_incomplete(IncompleteScan::Busy);
    }
    graph.try_step(|graph| {
        tracked.each_object(graph, |graph, object, is_frozen| graph.add_unrooted(object, is_frozen))
    });
    graph.follow_references();
    if !graph.runtime.is_only_interpreter() {
        graph.budget.mark_incomplete(IncompleteScan::Interpreters);
    }
    graph.classify_unrooted();
    roots::add_unnamed(graph);
    native::follow_native_pointers(graph, Distance::Near);
    if graph.targets.claims().any(|claim| claim.is_none_or(|claim| graph.is_unexplained(claim.node))) {
        native::follow_native_pointers(graph, Distance::Far);
    }
}
