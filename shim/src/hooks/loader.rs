//! `dlclose`, after which another library may take the same addresses. `dlopen` is left alone,
//! since its search path depends on its caller.

use core::ffi::c_int;

use leakscan_tracer::modules;
use leakscan_tracer::real::{self, Pointer};

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: Pointer) -> c_int {
    real::resolve_functions();
    modules::before_dlclose();
    // SAFETY: the handle is the caller's.
    let result = unsafe { real::DLCLOSE.get()(handle) };
    modules::after_dlclose();
    result
}
