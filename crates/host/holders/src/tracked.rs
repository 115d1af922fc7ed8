//! Lists the objects that the cycle collector tracks.

use core::ffi::{c_int, c_void};

use crate::budget::IncompleteScan;
use crate::graph::{Graph, MAX_OBJECTS};
use crate::memory::{WORD, bytes_at, read_unchecked};
use crate::object::Object;
use crate::table::MappedVec;
use crate::{PythonRuntime, faults};

/// The heads of all generations lie within this many bytes of each other.
const HEADS_SPAN: usize = 24 * WORD;
/// Less than a word, in Debian's build of 3.13.
const HEAD_ALIGNMENT: usize = 4;
/// The list that `gc.freeze` fills comes after the three generations.
const PERMANENT: usize = 3;
/// The low bits of a link are flags.
const LINK: usize = !3;

/// What Python was doing when its memory was copied.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Moment {
    /// No object was being changed.
    Quiet,
    /// Anything.
    Busy,
}

/// The way to a copy's objects.
pub struct Tracked {
    pub(crate) moment: Moment,
    /// With a GIL there is no need for this, since they are in the collector's linked lists.
    list: Option<MappedVec<usize>>,
}

/// Calls `is_copy` once, which copies the process and says on which side it has returned. Gives the objects
/// in the copy, and none in the original.
///
/// Without a GIL, the other threads are stopped only while `PyUnstable_GC_VisitObjects` runs. So the copy is
/// made in its first callback. The original ends the visit there, and the copy goes on to list the objects.
///
/// # Safety
/// `runtime` describes the interpreter. At a quiet moment, the caller holds its GIL at a point where the cycle
/// collector could run. No other thread is in this function.
pub unsafe fn stop_and_copy(
    runtime: Option<&PythonRuntime>,
    moment: Moment,
    is_copy: &mut dyn FnMut() -> bool,
) -> Option<Tracked> {
    struct Visit<'a> {
        is_copy: Option<&'a mut dyn FnMut() -> bool>,
        in_copy: Option<Tracked>,
    }

    unsafe extern "C" fn add_object_callback(object: usize, visit: *mut c_void) -> c_int {
        // SAFETY: it is the one passed below.
        let visit = unsafe { &mut *visit.cast::<Visit>() };
        if visit.is_copy.take().is_some_and(|is_copy| is_copy()) {
            visit.in_copy = Some(Tracked { moment: Moment::Quiet, list: MappedVec::new(MAX_OBJECTS) });
        }
        let Some(Tracked { list, .. }) = &mut visit.in_copy else { return 0 };
        list.take_if(|list| list.push(object).is_none());
        list.is_some().into()
    }

    let stops_world =
        |runtime: &&PythonRuntime| runtime.layout.version.free_threaded && moment == Moment::Quiet;
    let Some(visit_objects) = runtime.filter(stops_world).and_then(|runtime| runtime.visit_objects) else {
        return is_copy().then(|| Tracked::at(moment));
    };
    let mut visit = Visit { is_copy: Some(is_copy), in_copy: None };
    // In the copy, the call may hang as it wakes the threads that are not there.
    // SAFETY: the caller's promise, and the callback neither allocates objects nor frees any.
    faults::try_step(|| unsafe { visit_objects(add_object_callback, (&raw mut visit).cast()) });
    visit.in_copy
}

impl Tracked {
    /// Without a list, for memory that was read at such a moment.
    pub fn at(moment: Moment) -> Self {
        Self { moment, list: None }
    }

    /// Visits each object with whether it is frozen, for as long as the graph has time.
    pub(crate) fn each_object(&self, graph: &mut Graph, visit: impl Fn(&mut Graph, Object, bool)) {
        if let Some(list) = &self.list {
            for &address in list.iter() {
                // SAFETY: the interpreter listed it, and is still stopped.
                let object = unsafe { Object::new(graph.runtime.layout, address) };
                if graph.budget.spend_steps(1) {
                    visit(graph, object, object.count_and_frozen().1);
                }
            }
        } else if graph.runtime.layout.version.free_threaded || each_linked(graph, visit).is_none() {
            graph.budget.mark_incomplete(IncompleteScan::Lists);
        }
    }
}

/// The offsets of the lists' heads change between patch releases. So one head is found by following the
/// links from `sys.modules` to the only entry that is not an object, and the other heads are searched for
/// near it.
fn each_linked(graph: &mut Graph, visit: impl Fn(&mut Graph, Object, bool)) -> Option<()> {
    let runtime = graph.runtime;
    let header = (2..=4).map(|words| words * WORD).find(|bytes| is_linked(runtime.modules() - bytes))?;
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

    let mut some_head = runtime.modules() - header;
    while is_object(graph, some_head) {
        some_head = next(some_head);
        // During a collection it may be in a list that has its head on the collector's stack.
        (graph.budget.spend_steps(1) && some_head != runtime.modules() - header).then_some(())?;
    }
    let around = (some_head - HEADS_SPAN..some_head + HEADS_SPAN).step_by(HEAD_ALIGNMENT);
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
    let link_at = |address: usize| Some(usize::from_ne_bytes(*bytes_at(address, WORD).first_chunk()?) & LINK);
    let from_next = link_at(entry).and_then(|next| link_at(next.wrapping_add(WORD)));
    from_next == Some(entry) && link_at(entry + WORD).and_then(link_at) == Some(entry)
}
