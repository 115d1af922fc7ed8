//! Injection into an interpreter that was running before the attach.
//!
//! A pending call needs the main thread, which in a job with threads may do nothing but wait for them. So there a
//! thread of the shim's takes the GIL, injects, and ends. It holds no other lock, and so cannot deadlock.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::ptr::null_mut;

use super::injection;
use super::interpreter::{self, Interpreter};
use crate::{attach, real, sys, thread};

/// # Safety
/// The caller holds the loader's lock, and is not inside the allocator.
pub unsafe fn attach_to_interpreter(has_threads: bool) {
    // SAFETY: the caller's promise.
    for exports in unsafe { attach::other_objects() }.filter_map(|object| object.dynamic_section()) {
        interpreter::detect_in_module(exports, false);
    }
    let Some(python) = interpreter::get() else { return };
    python.prevent_unloading();
    injection::allow_another_request();
    if has_threads && python.stays_loaded() && injection::is_allowed() && accepts_threads(python) {
        start_injecting_thread();
    }
}

fn accepts_threads(python: &Interpreter) -> bool {
    // SAFETY: it is loaded, and none of these needs the GIL.
    unsafe {
        // Python 3.6 has no GIL until it starts a thread itself.
        let has_gil = python.layout.version.minor > 6
            || python
                .find_function(c"PyEval_ThreadsInitialized")
                .is_some_and(|function| transmute::<usize, unsafe extern "C" fn() -> c_int>(function)() != 0);
        has_gil && (python.api.is_initialized)() != 0 && !python.is_finalizing()
    }
}

fn start_injecting_thread() {
    // The thread inherits this, and so gets none of the host's signals.
    let _blocked = sys::BlockSignals::new();
    // SAFETY: the attributes are initialized before use, and the routine has the type that is expected.
    unsafe {
        let (mut id, mut attributes) = (0, core::mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        real::PTHREAD_CREATE.get()(&mut id, &attributes, inject_with_gil as *const () as usize, 0);
    }
}

/// If Python finalizes meanwhile, it ends this thread or puts it to sleep, as it does with any daemon thread.
extern "C" fn inject_with_gil(_: *mut c_void) -> *mut c_void {
    core::mem::forget(thread::mute_recording());
    if let Some(python) = interpreter::get().filter(|python| accepts_threads(python)) {
        // SAFETY: the interpreter is running, and this thread has no Python frames to be in the middle of.
        unsafe {
            let before = (python.api.take_gil)();
            if injection::inject(python) != 0 {
                (python.api.clear_error)();
            }
            (python.api.restore_gil)(before);
        }
    }
    null_mut()
}
