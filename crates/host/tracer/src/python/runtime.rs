//! Describes the interpreter for the scan for holders, which may begin when no thread can ask it anything.

use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_holders::{KnownTypes, PythonRuntime, VisitObjects};

use super::interpreter::{self, Interpreter};
use super::teardown;
use crate::once::Once;
use crate::{real, session};

/// The offset of `interp` in a `PyThreadState`, which follows its two links.
const INTERPRETER_OFFSET: usize = 16;

static RUNTIME: Once<PythonRuntime> = Once::new();

/// Called whenever Python has been initialized.
///
/// # Safety
/// The caller holds the GIL, and the interpreter stays loaded.
pub unsafe fn describe_runtime(python: &Interpreter) {
    let api = &python.api;
    // SAFETY: the caller's promise, and the C API gives the functions these types.
    unsafe {
        let visit_objects = python.find_function(c"PyUnstable_GC_VisitObjects");
        let gil_holder = python
            .find_function(c"_PyThreadState_UncheckedGet")
            .filter(|_| python.layout.version.minor <= 11);
        RUNTIME.set(PythonRuntime {
            layout: python.layout,
            type_type: api.type_type,
            code_type: api.code_type,
            types: KnownTypes::of_interpreter(|name| python.find_variable(name)),
            modules: AtomicUsize::new(0),
            interpreter: AtomicUsize::new(0),
            has_glibc_heap: real::allocator_is_glibc(),
            first_interpreter: api.first_interpreter,
            next_interpreter: api.next_interpreter,
            first_thread: api.first_thread,
            next_thread: api.next_thread,
            dict_next: api.dict_next,
            gil_holder: gil_holder
                .map(|address| transmute::<usize, unsafe extern "C" fn() -> usize>(address)),
            visit_objects: visit_objects.map(|address| transmute::<usize, VisitObjects>(address)),
        });
        if let Some((runtime, state)) = RUNTIME.get().zip(teardown::current_thread_state(python)) {
            runtime.interpreter.store(interpreter_of(state), Relaxed);
            runtime.modules.store((api.modules)(), Relaxed);
        }
    }
    announce_runtime();
}

/// Tells the collector where the description is, if there is one.
pub fn announce_runtime() {
    if let Some((runtime, (request, _))) = RUNTIME.get().zip(session::holder_request()) {
        request.runtime.store(core::ptr::from_ref(runtime) as u64, Relaxed);
    }
}

/// None unless Python has been described and is still running.
pub fn scannable_runtime() -> Option<&'static PythonRuntime> {
    let python = interpreter::get().filter(|python| python.stays_loaded())?;
    // SAFETY: it is loaded.
    RUNTIME.get().filter(|runtime| runtime.modules.load(Relaxed) != 0 && !unsafe { python.is_finalizing() })
}

/// # Safety
/// That is a living thread state.
pub unsafe fn interpreter_of(state: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { *((state + INTERPRETER_OFFSET) as *const usize) }
}
