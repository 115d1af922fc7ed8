//! `dlclose`, after which another library may take the same addresses. `dlopen` is left alone,
//! since its search path depends on its caller.

use core::ffi::c_int;

use crate::modules::UNWINDER;
use crate::real::{self, Pointer};
use crate::sys;

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: Pointer) -> c_int {
    real::resolve();
    UNWINDER.before_dlclose();
    // SAFETY: the handle is the caller's.
    let result = unsafe { real::DLCLOSE.get()(handle) };
    let _errno = sys::KeepErrno::new();
    UNWINDER.after_dlclose();
    crate::cuda::after_dlclose();
    result
}
