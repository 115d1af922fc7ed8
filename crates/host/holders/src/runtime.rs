//! The interpreter that is scanned, as the caller describes it.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_cpython::Layout;

use crate::KnownTypes;

/// The C API's `visitproc`.
pub type Visitor = unsafe extern "C" fn(usize, *mut c_void) -> c_int;

/// The type of `PyUnstable_GC_VisitObjects`.
pub type VisitObjects = unsafe extern "C" fn(Visitor, *mut c_void);

/// An interpreter, and the few of its functions that a scan calls.
pub struct PythonRuntime {
    /// Its version's offsets.
    pub layout: &'static Layout,
    /// The address of `PyType_Type`.
    pub type_type: usize,
    /// The address of `PyCode_Type`.
    pub code_type: usize,
    /// The addresses of the other types that the scan knows.
    pub types: KnownTypes,
    /// The address of `sys.modules`. It changes if Python is initialized again.
    pub modules: AtomicUsize,
    /// The main `PyInterpreterState`, likewise.
    pub interpreter: AtomicUsize,
    /// Whether `malloc` is glibc's, whose blocks tell their size.
    pub has_glibc_heap: bool,
    /// `PyInterpreterState_Head`.
    pub first_interpreter: unsafe extern "C" fn() -> usize,
    /// `PyInterpreterState_Next`.
    pub next_interpreter: unsafe extern "C" fn(usize) -> usize,
    /// `PyInterpreterState_ThreadHead`.
    pub first_thread: unsafe extern "C" fn(usize) -> usize,
    /// `PyThreadState_Next`.
    pub next_thread: unsafe extern "C" fn(usize) -> usize,
    /// `PyDict_Next`.
    pub dict_next: unsafe extern "C" fn(usize, *mut isize, *mut usize, *mut usize) -> c_int,
    /// Up to 3.11, `_PyThreadState_UncheckedGet`, which gives the thread that holds the GIL.
    pub gil_holder: Option<unsafe extern "C" fn() -> usize>,
    /// `PyUnstable_GC_VisitObjects`, which free-threaded builds need.
    pub visit_objects: Option<VisitObjects>,
}

impl PythonRuntime {
    pub(crate) fn modules(&self) -> usize {
        self.modules.load(Relaxed)
    }

    /// Whether it is known that no thread was running Python.
    pub(crate) fn is_gil_free(&self) -> bool {
        // SAFETY: it only reads a variable.
        self.gil_holder.is_some_and(|holder| unsafe { holder() } == 0)
    }

    /// Whether the process has no other interpreter, whose objects the scan would miss.
    pub(crate) fn is_only_interpreter(&self) -> bool {
        let interpreter = self.interpreter.load(Relaxed);
        // SAFETY: both only read a link.
        unsafe { (self.first_interpreter)() == interpreter && (self.next_interpreter)(interpreter) == 0 }
    }
}
