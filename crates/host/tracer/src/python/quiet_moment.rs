//! Finds a moment for a snapshot at which no Python object is being changed.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_holders::Moment;
use leakscan_unwind::ModuleInfo;

use super::interpreter::{self, Interpreter};
use super::{runtime, teardown};
use crate::modules::UNWINDER;
use crate::stacks::StackWalk;
use crate::{snapshot, state, sys, thread};

/// `_PyEval_AddPendingCall`, from 3.12.
type AddPendingCall =
    unsafe extern "C" fn(usize, extern "C" fn(*mut c_void) -> c_int, *mut c_void, c_int) -> c_int;

/// Valid when zeroed. It guards no data.
pub struct QueuedCopy {
    is_queued: AtomicBool,
}

/// The interpreter and the calling thread's state, if it has one.
fn current_thread() -> Option<(&'static Interpreter, usize)> {
    let python = interpreter::get().filter(|python| python.stays_loaded())?;
    // SAFETY: it is loaded.
    Some((python, unsafe { teardown::current_thread_state(python) }?))
}

/// Copies the process now or soon. Called after the collector has acknowledged a marker, by a thread that may
/// or may not hold the GIL.
pub fn copy_after_marker() {
    let Some((python, _)) = current_thread() else { return };
    let may_be_called_back = calls_any_thread(python) || sys::is_main_thread();
    // SAFETY: it needs no GIL.
    if may_be_called_back || unsafe { (python.api.holds_gil)() } != 0 || !was_called_by_python(python) {
        return queue_copy();
    }
    // SAFETY: the caller let go of the GIL only for this call, and is about to take it again.
    unsafe {
        let before = (python.api.take_gil)();
        copy_if_wanted();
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
pub fn queue_copy() {
    let is_queued = &state::current().python.queued_copy.is_queued;
    let Some((python, state)) = current_thread().filter(|_| !is_queued.load(Relaxed)) else { return };
    // SAFETY: none of these needs the GIL, and nothing allocates or prints while holding their lock.
    unsafe {
        if (python.api.is_initialized)() == 0 || is_queued.swap(true, Relaxed) {
            return;
        }
        let error = match python.find_function(c"_PyEval_AddPendingCall").filter(|_| calls_any_thread(python))
        {
            Some(add) => {
                let interpreter = runtime::interpreter_of(state);
                transmute::<usize, AddPendingCall>(add)(interpreter, run_queued_copy, null_mut(), 0)
            }
            None => (python.api.add_pending_call)(run_queued_copy, null_mut()),
        };
        if error != 0 {
            is_queued.store(false, Relaxed);
        }
    }
}

extern "C" fn run_queued_copy(_: *mut c_void) -> c_int {
    state::current().python.queued_copy.is_queued.store(false, Relaxed);
    // SAFETY: pending calls run with the GIL, between two instructions.
    unsafe { copy_if_wanted() };
    0
}

/// # Safety
/// The caller holds the GIL, and was called by Python code or by the interpreter's loop.
pub unsafe fn copy_if_wanted() {
    if snapshot::is_copy_wanted() && current_thread().is_some() {
        // SAFETY: the caller's promise.
        unsafe { snapshot::take_copy(Moment::Quiet) };
    }
}
