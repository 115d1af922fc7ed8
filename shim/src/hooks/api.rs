//! What programs and the Python package call.

use core::ffi::c_char;

use leakscan_protocol::{AttachRequest, EpochSource};

use leakscan_tracer::{attach, session, sys};

/// Begins an epoch. The label may be null.
#[unsafe(no_mangle)]
unsafe extern "C" fn leakscan_epoch(label: *const c_char) {
    // SAFETY: the caller passes null or a string.
    session::emit_marker(EpochSource::Api, unsafe { sys::bytes_of(label) });
}

/// Counts a unit of work that is done. Null or an empty string means `step`.
#[unsafe(no_mangle)]
unsafe extern "C" fn leakscan_step(unit: *const c_char) {
    // SAFETY: the caller passes null or a string.
    session::count_work(unsafe { sys::bytes_of(unit) });
}

/// The trace's absolute path, or null when this process is not traced.
#[unsafe(no_mangle)]
extern "C" fn leakscan_trace_path() -> *const c_char {
    session::settings().map_or(core::ptr::null(), |settings| settings.trace_path.as_ptr())
}

/// AddressSanitizer reads this. By default it ends a program in which it is not the first library,
/// though all is well as long as the first passes every call on to it.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// Waits until everything so far is in the trace.
#[unsafe(no_mangle)]
extern "C" fn leakscan_flush() {
    session::flush_trace();
}

/// Only for `leakscan attach`, and no part of the API.
#[unsafe(no_mangle)]
unsafe extern "C" fn leakscan_internal_attach(request: *const AttachRequest) -> *const c_char {
    // SAFETY: `leakscan attach` passes a request, and has chosen the moment and taken the loader's lock.
    unsafe { attach::serve_request(*request) }
}
