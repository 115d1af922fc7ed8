//! Lists the objects that the cycle collector tracks, while no other thread runs Python.

use core::ffi::{c_int, c_void};

use crate::PythonRuntime;
use crate::budget::IncompleteScan;
use crate::graph::{Graph, MAX_OBJECTS};
use crate::memory::{WORD, is_plausible, read_unchecked, try_read, try_read_word};
use crate::object::Object;
use crate::table::MappedVec;

/// The heads of all generations lie within this many words of each other.
const HEADS_SPAN: usize = 24;
/// The list that `gc.freeze` fills comes after the three generations.
const PERMANENT: usize = 3;
/// The low bits of a link are flags.
const LINK: usize = !3;
const ATTEMPTS: usize = 4;

pub enum Tracked<'a> {
    /// With a GIL, they are in the collector's linked lists.
    Linked,
    /// None if there were too many.
    Listed(Option<&'a [usize]>),
}

/// Calls `scan` at most once. Returns whether it was shown all objects.
///
/// Without a GIL, the other threads are stopped only while `PyUnstable_GC_VisitObjects` runs, and its
/// callback is not told which object is the last. So the objects are visited more than once, and `scan`
/// runs inside the callback for the object that came last the time before.
///
/// # Safety
/// As for [`scan_for_holders`](crate::scan_for_holders).
pub unsafe fn with_world_stopped(runtime: &PythonRuntime, scan: &mut dyn FnMut(Tracked)) -> bool {
    struct Visit<'a> {
        objects: MappedVec<usize>,
        expected_last: usize,
        last: usize,
        has_scanned: bool,
        scan: &'a mut dyn FnMut(Tracked),
    }

    unsafe extern "C" fn add_object_callback(object: usize, visit: *mut c_void) -> c_int {
        // SAFETY: it is the one passed below.
        let visit = unsafe { &mut *visit.cast::<Visit>() };
        let is_full = visit.objects.push(object).is_none();
        visit.last = object;
        if is_full || object == visit.expected_last {
            (visit.scan)(Tracked::Listed((!is_full).then_some(&visit.objects)));
            (visit.has_scanned, visit.expected_last) = (true, object);
        }
        (!is_full).into()
    }

    if !runtime.layout.version.free_threaded {
        scan(Tracked::Linked);
        return true;
    }
    let (Some(visit_objects), Some(objects)) = (runtime.visit_objects, MappedVec::new(MAX_OBJECTS)) else {
        return false;
    };
    let mut visit = Visit { objects, expected_last: 0, last: 0, has_scanned: false, scan };
    for _ in 0..ATTEMPTS {
        visit.objects.clear();
        // SAFETY: the caller's promise, and the callback neither allocates objects nor frees any.
        unsafe { visit_objects(add_object_callback, (&raw mut visit).cast()) };
        if visit.has_scanned {
            return visit.last == visit.expected_last;
        }
        visit.expected_last = visit.last;
    }
    false
}

impl Tracked<'_> {
    /// Visits each object with whether it is frozen, for as long as the graph has time.
    pub fn each_object(&self, graph: &mut Graph, visit: impl Fn(&mut Graph, Object, bool)) {
        match self {
            Self::Listed(None) => graph.budget.mark_incomplete(IncompleteScan::Room),
            Self::Listed(Some(objects)) => {
                for &address in *objects {
                    // SAFETY: the interpreter listed it, and is still stopped.
                    let object = unsafe { Object::new(graph.runtime.layout, address) };
                    if graph.budget.spend_steps(1) {
                        visit(graph, object, object.count_and_frozen().1);
                    }
                }
            }
            Self::Linked => {
                if each_linked(graph, visit).is_none() {
                    graph.budget.mark_incomplete(IncompleteScan::Lists);
                }
            }
        }
    }
}

/// The offsets of the lists' heads change between patch releases. So one head is found by following the
/// links from `sys.modules` to the only entry that is not an object, and the other heads are searched for
/// near it.
fn each_linked(graph: &mut Graph, visit: impl Fn(&mut Graph, Object, bool)) -> Option<()> {
    let runtime = graph.runtime;
    let header = (2..=4).map(|words| words * WORD).find(|bytes| is_linked(runtime.modules - bytes))?;
    let is_object = |graph: &mut Graph, entry: usize| {
        // SAFETY: an entry is followed by an object, or by more of the collector's state.
        let class = unsafe { read_unchecked(entry + header + runtime.layout.object_type) };
        // SAFETY: the graph exists, so the world is stopped.
        graph.classes.contains_type(class)
            || unsafe { Object::from_untrusted_address(runtime, entry + header) }
                .map(|it| graph.classes.class_of(it))
                .is_some()
    };
    // SAFETY: only entries of the lists are passed, and the GIL keeps those whole.
    let next = |entry: usize| unsafe { read_unchecked::<usize>(entry) } & LINK;

    let mut some_head = runtime.modules - header;
    while is_object(graph, some_head) {
        some_head = next(some_head);
        // During a collection it may be in a list that has its head on the collector's stack.
        (graph.budget.spend_steps(1) && some_head != runtime.modules - header).then_some(())?;
    }
    let around = (0..2 * HEADS_SPAN).map(|index| some_head + index * WORD - HEADS_SPAN * WORD);
    let mut heads = [0; PERMANENT + 1];
    let found =
        around.filter(|&head| is_linked(head) && (next(head) == head || is_object(graph, next(head))));
    let count = heads.iter_mut().zip(found).map(|(slot, head)| *slot = head).count();
    (count >= PERMANENT && heads.contains(&some_head)).then_some(())?;

    for (generation, &head) in heads.iter().enumerate().take(count) {
        let mut entry = next(head);
        while entry != head && graph.budget.spend_steps(1) {
            // SAFETY: every entry but the head is followed by a tracked object.
            visit(graph, unsafe { Object::new(runtime.layout, entry + header) }, generation == PERMANENT);
            entry = next(entry);
        }
    }
    Some(())
}

/// Whether both neighbours of a supposed entry link back to it.
fn is_linked(entry: usize) -> bool {
    let links_back = |link: usize| try_read_word(link).is_some_and(|back| back & LINK == entry);
    matches!(try_read(entry, &mut [0; 2]), &[next, previous]
        if is_plausible(next & LINK) && links_back((next & LINK) + WORD) && links_back(previous & LINK))
}
