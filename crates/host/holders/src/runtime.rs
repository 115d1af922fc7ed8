//! The interpreter that is scanned, as the caller describes it.

use core::ffi::{c_int, c_void};

use leakscan_cpython::Layout;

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
