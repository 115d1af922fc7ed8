//! Gets the interpreter to call the shim once, at a safe moment and with the GIL, to set up all that
//! changes it. `LEAKSCAN_INJECT=0` prevents that.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use leakscan_protocol::NoticeKind;

use super::interpreter::{self, Interpreter};
use super::{allocators, codes, emit_notice, free_lists, functions, scripts, text_streams};
use crate::{session, sys, thread};

/// More allocations than an interpreter makes before it is initialized.
const START_UP_ALLOCATIONS: u32 = 50_000;

// None guards any data, so they need no ordering.
static REQUESTED: AtomicBool = AtomicBool::new(false);
static HAS_SCRIPTS: AtomicBool = AtomicBool::new(false);
static SAMPLES_OBJECTS: AtomicBool = AtomicBool::new(false);
static ALLOCATIONS_WAITED: AtomicU32 = AtomicU32::new(0);

pub fn is_allowed() -> bool {
    session::settings().is_some_and(|settings| settings.inject != 0)
}

/// Whether to keep recording every allocation for now. Injection is requested from a recorded allocation,
/// so with a long sampling interval it would come late. There is a limit, since a program may link Python
/// and never start it.
#[inline(always)]
pub fn is_starting() -> bool {
    !REQUESTED.load(Relaxed)
        && interpreter::get().is_some()
        && ALLOCATIONS_WAITED.load(Relaxed) < START_UP_ALLOCATIONS
        && ALLOCATIONS_WAITED.fetch_add(1, Relaxed) < START_UP_ALLOCATIONS
}

/// Lets a later call of [`request_injection`] try again.
pub fn allow_another_request() {
    REQUESTED.store(false, Relaxed);
}

/// Called when Python has been initialized again, after it was finalized.
pub fn expect_new_interpreter() {
    HAS_SCRIPTS.store(false, Relaxed);
    SAMPLES_OBJECTS.store(false, Relaxed);
    allow_another_request();
}

/// Called inside a hook, on a thread that has a thread state.
#[inline(always)]
pub fn request_injection(python: &Interpreter) {
    if !REQUESTED.load(Relaxed) {
        request_if_initialized(python);
    }
}

#[cold]
fn request_if_initialized(python: &Interpreter) {
    // SAFETY: it needs no GIL.
    if unsafe { (python.api.is_initialized)() } == 0 || REQUESTED.swap(true, Relaxed) {
        return;
    }
    if !is_allowed() {
        let text = b"Injection into Python was off, so small objects show only as whole arenas, each blamed \
            on the line that happened to need a new one.";
        return emit_notice(NoticeKind::Information, &[text]);
    }
    // SAFETY: it needs no GIL, and nothing allocates while holding the lock that it takes.
    if unsafe { (python.api.add_pending_call)(run_injection, null_mut()) } != 0 {
        allow_another_request();
    }
}

extern "C" fn run_injection(_: *mut c_void) -> c_int {
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
    // SAFETY: pending calls run with the GIL, between two instructions.
    interpreter::get().map_or(0, |python| unsafe { inject(python) })
}

/// Returns what a pending call should.
///
/// # Safety
/// The caller holds the GIL, may run Python code, and is muted.
pub unsafe fn inject(python: &Interpreter) -> c_int {
    let api = &python.api;
    // SAFETY: the caller's promise.
    unsafe {
        // 3.6 calls itself initialized before it can import or compile.
        if python.layout.version.minor == 6 && (api.sys_attribute)(c"stdout".as_ptr()).is_null() {
            allow_another_request();
            return 0;
        }
        python.prevent_unloading();
        super::runtime::describe_runtime(python);
        codes::hook_code_dealloc(python);
        text_streams::follow_standard_streams(python);
        // The scripts of an earlier attach are still there.
        if HAS_SCRIPTS.swap(true, Relaxed) {
            start_sampling_objects(python);
            return 0;
        }
        let install = |shim| scripts::load_script(api, c"imports")?.call_method(c"install", &shim);
        if functions::create_module(api).and_then(install).is_some() {
            return 0;
        }
        let result = scripts::clear_script_error(api);
        start_sampling_objects(python);
        result
    }
}

/// Starts to sample small objects. `imports.py` calls this once `site` has run. Later calls change nothing.
///
/// # Safety
/// The caller holds the GIL.
pub unsafe fn start_sampling_objects(python: &Interpreter) {
    if !SAMPLES_OBJECTS.swap(true, Relaxed) {
        // SAFETY: the caller's promise.
        unsafe {
            allocators::wrap_allocators(&python.api);
            free_lists::bypass_free_lists(python);
        }
    }
}

/// Undoes that, which puts the interpreter back at its full speed.
///
/// # Safety
/// The caller holds the GIL.
pub unsafe fn stop_sampling_objects() {
    if let Some(python) = interpreter::get().filter(|_| SAMPLES_OBJECTS.swap(false, Relaxed)) {
        // SAFETY: the caller's promise.
        unsafe {
            allocators::unwrap_allocators(&python.api);
            free_lists::restore_free_lists(python);
        }
    }
}
