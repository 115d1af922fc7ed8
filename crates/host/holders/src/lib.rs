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
mod shape;
mod table;
mod targets;
mod tracked;

use core::ffi::c_int;

pub use answer::Answer;
use graph::{Graph, Status};
use leakscan_cpython::Layout;
use leakscan_protocol::BlockGroup;
use tracked::Tracked;
pub use tracked::VisitObjects;

/// An interpreter, and the few of its functions that a scan calls.
pub struct Host {
    /// Its version's offsets.
    pub layout: &'static Layout,
    /// The address of `PyType_Type`.
    pub type_type: usize,
    /// The address of `PyCode_Type`.
    pub code_type: usize,
    /// The address of `sys.modules`.
    pub modules: usize,
    /// The calling thread's `PyInterpreterState`.
    pub interpreter: usize,
    /// Whether the process has no other interpreter, whose objects the scan would miss.
    pub is_only_interpreter: bool,
    /// Whether `malloc` is glibc's, whose blocks tell their size.
    pub has_glibc_heap: bool,
    /// `PyInterpreterState_ThreadHead`.
    pub first_thread: unsafe extern "C" fn(usize) -> usize,
    /// `PyThreadState_Next`.
    pub next_thread: unsafe extern "C" fn(usize) -> usize,
    /// `PyDict_Next`.
    pub dict_next: unsafe extern "C" fn(usize, *mut isize, *mut usize, *mut usize) -> c_int,
    /// `PyUnstable_GC_VisitObjects`, which free-threaded builds need.
    pub visit_objects: Option<VisitObjects>,
}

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
    graph.add_unrooted(tracked);
    graph.tell_garbage();
    roots::add_unnamed(graph);
    let mut natives = native::Search::new(graph);
    // The first round may make more objects reachable.
    for status in [Status::Reachable, Status::Reachable, Status::Unexplained, Status::Garbage] {
        natives.follow_from(graph, status);
    }
    natives.drop_shared_claims(graph);
}
