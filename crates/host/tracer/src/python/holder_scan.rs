//! Finds a safe moment for the scan that the collector wants, and runs it. Only with `--holders`.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_holders::{PythonRuntime, VisitObjects};
use leakscan_protocol::{BlockGroup, MAX_GROUPS};
use leakscan_unwind::ModuleInfo;

use super::interpreter::{self, Interpreter};
use super::{injection, teardown};
use crate::modules::UNWINDER;
use crate::stacks::StackWalk;
use crate::{real, session, state, sys, thread};

/// The offset of `interp` in a `PyThreadState`, which follows its two links.
const INTERPRETER_OFFSET: usize = 16;

/// `_PyEval_AddPendingCall`, from 3.12.
type AddPendingCall =
    unsafe extern "C" fn(usize, extern "C" fn(*mut c_void) -> c_int, *mut c_void, c_int) -> c_int;

/// Valid when zeroed. It guards no data.
pub struct ScanQueue {
    is_queued: AtomicBool,
}

#[inline(always)]
fn is_wanted() -> bool {
    session::holder_request().is_some_and(|request| request.wanted.load(Relaxed) != 0)
        && injection::is_allowed()
}

/// Called inside a hook, with the calling thread's state.
#[inline(always)]
pub fn request_scan(python: &Interpreter, state: usize) {
    if is_wanted() {
        queue_scan(python, state);
    }
}

/// Scans now or soon, if a scan is wanted. Called after the collector has acknowledged a marker, by a
/// thread that may or may not hold the GIL.
pub fn after_marker() {
    let Some(python) = interpreter::get().filter(|python| is_wanted() && python.stays_loaded()) else {
        return;
    };
    // SAFETY: it is loaded.
    let Some(state) = (unsafe { teardown::current_thread_state(python) }) else { return };
    let may_be_called_back = calls_any_thread(python) || sys::is_main_thread();
    // SAFETY: it needs no GIL.
    if may_be_called_back || unsafe { (python.api.holds_gil)() } != 0 || !was_called_by_python(python) {
        return queue_scan(python, state);
    }
    // SAFETY: the caller let go of the GIL only for this call, and is about to take it again.
    unsafe {
        let before = (python.api.take_gil)();
        scan_if_wanted();
        (python.api.restore_gil)(before);
    }
}

/// Whether the interpreter itself or `ctypes` called the hook. Only then is it safe to wait for the GIL:
/// other native code may hold a lock that the GIL's owner is waiting for.
fn was_called_by_python(python: &Interpreter) -> bool {
    let _muted = thread::mute_recording();
    let is_ctypes = |module: ModuleInfo| {
        let file = module.name.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        file.starts_with(b"libffi") || file.starts_with(b"_ctypes")
    };
    StackWalk::from_here()
        .calling_module()
        .is_some_and(|caller| caller == python.module || UNWINDER.module(caller).is_some_and(is_ctypes))
}

/// Whether a pending call may run on any thread, and not only on the main one. Free-threaded builds could
/// do so, but it would deadlock: finalization waits for the call to end, while the call waits to stop the
/// finalizing thread.
fn calls_any_thread(python: &Interpreter) -> bool {
    python.layout.version.minor >= 12 && !python.layout.version.free_threaded
}

/// Has the interpreter call back between two instructions.
#[cold]
fn queue_scan(python: &Interpreter, state: usize) {
    let is_queued = &state::current().python.holders.is_queued;
    // SAFETY: none of these needs the GIL, and nothing allocates or prints while holding their lock.
    unsafe {
        if (python.api.is_initialized)() == 0 || is_queued.swap(true, Relaxed) {
            return;
        }
        let error = match python.find_function(c"_PyEval_AddPendingCall").filter(|_| calls_any_thread(python))
        {
            Some(add) => {
                transmute::<usize, AddPendingCall>(add)(interpreter_of(state), run_queued_scan, null_mut(), 0)
            }
            None => (python.api.add_pending_call)(run_queued_scan, null_mut()),
        };
        if error != 0 {
            is_queued.store(false, Relaxed);
        }
    }
}

extern "C" fn run_queued_scan(_: *mut c_void) -> c_int {
    state::current().python.holders.is_queued.store(false, Relaxed);
    // SAFETY: pending calls run with the GIL, between two instructions.
    unsafe { scan_if_wanted() };
    0
}

/// # Safety
/// The caller holds the GIL, and was called by Python code or by the interpreter's loop.
pub unsafe fn scan_if_wanted() {
    let (Some(python), Some(request)) = (interpreter::get(), session::holder_request()) else { return };
    // SAFETY: the caller's promise.
    let Some(host) = is_wanted().then(|| unsafe { describe_runtime(python) }).flatten() else { return };
    if request.wanted.swap(0, Relaxed) == 0 {
        return;
    }
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
    // Discard any blocks that the collector posted too late for the previous scan.
    drop(request.take());
    session::begin_holder_scan();
    let mut groups = [BlockGroup::default(); MAX_GROUPS];
    let count = groups.iter_mut().zip(request.take()).map(|(slot, group)| *slot = group).count();
    let mut reply = |group, answer: &leakscan_holders::HolderAnswer| {
        answer.as_event(group as u32, |event| session::emit_event(event))
    };
    // SAFETY: the caller's promise.
    let saw_all =
        count == 0 || unsafe { leakscan_holders::scan_for_holders(&host, &groups[..count], &mut reply) };
    session::end_holder_scan(saw_all);
}

/// # Safety
/// The caller holds the GIL.
unsafe fn describe_runtime(python: &Interpreter) -> Option<PythonRuntime> {
    let api = &python.api;
    // SAFETY: the caller's promise, and the C API gives the function this type.
    unsafe {
        let interpreter = interpreter_of(teardown::current_thread_state(python)?);
        let visit_objects = python.find_function(c"PyUnstable_GC_VisitObjects");
        Some(PythonRuntime {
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
