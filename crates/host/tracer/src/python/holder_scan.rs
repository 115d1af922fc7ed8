//! Finds a safe moment for the scan that the collector wants, and runs it. Only with `--holders`.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_holders::{Host, VisitObjects};
use leakscan_protocol::{BlockGroup, MAX_GROUPS};
use leakscan_unwind::ModuleInfo;

use super::interpreter::{self, Interpreter};
use super::{injection, teardown};
use crate::modules::UNWINDER;
use crate::stacks::Walk;
use crate::{real, session, state, sys, thread};

/// Of `interp` in a `PyThreadState`, after its two links.
const INTERPRETER_OFFSET: usize = 16;

/// `_PyEval_AddPendingCall`, from 3.12.
type AddPendingCall =
    unsafe extern "C" fn(usize, extern "C" fn(*mut c_void) -> c_int, *mut c_void, c_int) -> c_int;

/// Valid when zeroed. It publishes no data.
pub struct Holders {
    is_queued: AtomicBool,
}

#[inline(always)]
fn is_wanted() -> bool {
    session::question().is_some_and(|question| question.wanted.load(Relaxed) != 0) && injection::is_allowed()
}

/// Called inside a hook, with the calling thread's state.
#[inline(always)]
pub fn request(python: &Interpreter, state: usize) {
    if is_wanted() {
        queue(python, state);
    }
}

/// Called when a marker has been served, by a thread that may or may not hold the GIL.
pub fn after_marker() {
    let Some(python) = interpreter::get().filter(|python| is_wanted() && python.stays_loaded()) else {
        return;
    };
    // SAFETY: it is loaded.
    let Some(state) = (unsafe { teardown::living_thread(python) }) else { return };
    let may_be_called_back = calls_any_thread(python) || sys::is_main_thread();
    // SAFETY: it needs no GIL.
    if may_be_called_back || unsafe { (python.api.holds_gil)() } != 0 || !was_called_by_python(python) {
        return queue(python, state);
    }
    // SAFETY: the caller let go of the GIL only for this call, and is about to take it again.
    unsafe {
        let before = (python.api.take_gil)();
        look_if_wanted();
        (python.api.restore_gil)(before);
    }
}

/// Whether `print` or `ctypes` made this call. Other native code may hold a lock that the GIL's owner
/// is waiting for.
fn was_called_by_python(python: &Interpreter) -> bool {
    let _muted = thread::mute();
    let is_ctypes = |module: ModuleInfo| {
        let file = module.name.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        file.starts_with(b"libffi") || file.starts_with(b"_ctypes")
    };
    Walk::here()
        .caller()
        .is_some_and(|caller| caller == python.module || UNWINDER.module(caller).is_some_and(is_ctypes))
}

/// Otherwise only the main thread is called back. Without a GIL that is by choice: finalization spins
/// until another thread's call is over, and never lets that call stop the world.
fn calls_any_thread(python: &Interpreter) -> bool {
    python.layout.version.minor >= 12 && !python.layout.version.free_threaded
}

/// Has the interpreter call back between two instructions.
#[cold]
fn queue(python: &Interpreter, state: usize) {
    let is_queued = &state::current().python.holders.is_queued;
    // SAFETY: none of these needs the GIL, and nothing allocates or prints while holding their lock.
    unsafe {
        if (python.api.is_initialized)() == 0 || is_queued.swap(true, Relaxed) {
            return;
        }
        let error = match python.function(c"_PyEval_AddPendingCall").filter(|_| calls_any_thread(python)) {
            Some(add) => {
                transmute::<usize, AddPendingCall>(add)(interpreter_of(state), called_back, null_mut(), 0)
            }
            None => (python.api.add_pending_call)(called_back, null_mut()),
        };
        if error != 0 {
            is_queued.store(false, Relaxed);
        }
    }
}

extern "C" fn called_back(_: *mut c_void) -> c_int {
    state::current().python.holders.is_queued.store(false, Relaxed);
    // SAFETY: pending calls run with the GIL, between two instructions.
    unsafe { look_if_wanted() };
    0
}

/// # Safety
/// The caller holds the GIL, and was called by Python code or by the interpreter's loop.
pub unsafe fn look_if_wanted() {
    let (Some(python), Some(question)) = (interpreter::get(), session::question()) else { return };
    // SAFETY: the caller's promise.
    let Some(host) = is_wanted().then(|| unsafe { describe(python) }).flatten() else { return };
    if question.wanted.swap(0, Relaxed) == 0 {
        return;
    }
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute());
    // An answer that came too late for the last look is not this one's.
    drop(question.take());
    session::looking();
    let mut groups = [BlockGroup::default(); MAX_GROUPS];
    let count = groups.iter_mut().zip(question.take()).map(|(slot, group)| *slot = group).count();
    let mut reply = |group, answer: &leakscan_holders::Answer| {
        answer.as_event(group as u32, |event| session::emit(event))
    };
    // SAFETY: the caller's promise.
    let saw_all = count == 0 || unsafe { leakscan_holders::look(&host, &groups[..count], &mut reply) };
    session::looked(saw_all);
}

/// # Safety
/// The caller holds the GIL.
unsafe fn describe(python: &Interpreter) -> Option<Host> {
    let api = &python.api;
    // SAFETY: the caller's promise, and the C API gives the function this type.
    unsafe {
        let interpreter = interpreter_of(teardown::living_thread(python)?);
        let visit_objects = python.function(c"PyUnstable_GC_VisitObjects");
        Some(Host {
            layout: python.layout,
            type_type: api.type_type,
            code_type: api.code_type,
            modules: (api.modules)(),
            interpreter,
            is_only_interpreter: (api.first_interpreter)() == interpreter
                && (api.next_interpreter)(interpreter) == 0,
            has_glibc_heap: real::allocator_is_glibc(),
            first_thread: api.first_thread,
            next_thread: api.next_thread,
            dict_next: api.dict_next,
            visit_objects: visit_objects.map(|address| transmute::<usize, VisitObjects>(address)),
        })
    }
}

/// # Safety
/// That is a living thread state.
unsafe fn interpreter_of(state: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { *((state + INTERPRETER_OFFSET) as *const usize) }
}
