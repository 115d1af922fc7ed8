//! `dlsym`, which is how a static runtime, ctypes and most frameworks find the driver.
//!
//! What `dlsym` finds depends on who calls it. So for every name but the watched ones, the hook jumps to
//! the real function and leaves no frame of its own.

use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::functions::CudaFunction;
use super::{providers, thunks};
use crate::arch::SavedCall;
use crate::real::{self, Pointer};
use crate::{attach, sys, thread};

/// An address of code, so it needs no ordering.
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// The `dlsym` after the shim's: glibc's, or that of another preload, such as a GPU sharing layer.
pub fn next_dlsym() -> usize {
    if NEXT.load(Relaxed) == 0 {
        real::resolve_functions();
        let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
        NEXT.store(real::look_up_next(c"dlsym") as usize, Relaxed);
    }
    NEXT.load(Relaxed)
}

/// Returns the address of the function that is to answer a call of `dlsym`.
///
/// # Safety
/// `call` was saved by the stub of `dlsym`.
pub unsafe extern "C" fn route_dlsym(call: &mut SavedCall) -> usize {
    let (handle, next) = (call.arguments[0] as Pointer, next_dlsym());
    // SAFETY: the second argument is the name.
    let Some(function) =
        CudaFunction::exported_as(unsafe { sys::bytes_of(call.arguments[1] as *const c_char) })
    else {
        return next;
    };
    // An attached shim hides its exports, and has put thunks in the libraries that were loaded before it.
    if attach::is_loaded_late() && [libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&handle) {
        return next;
    }
    // For a library, `RTLD_NEXT` starts after the shim, so the real answer is right. For the main program
    // it would find the shim's own export.
    if handle == libc::RTLD_NEXT && !providers::is_in_program(call.return_address) {
        return next;
    }
    call.arguments[1..3].copy_from_slice(&[function as usize, call.return_address]);
    find_watched as *const () as usize
}

/// Finds what the caller would have found if the shim exported no CUDA function, and wraps it.
extern "C" fn find_watched(handle: Pointer, function: CudaFunction, caller: usize) -> usize {
    let name = function.name();
    let mut found =
        call_next_dlsym(if handle == libc::RTLD_NEXT { libc::RTLD_DEFAULT } else { handle }, name);
    let is_own_export = providers::is_in_shim(found) && !attach::is_loaded_late();
    if handle == libc::RTLD_NEXT && providers::is_in_program(found) || is_own_export {
        let local = if handle == libc::RTLD_DEFAULT { providers::in_scope_of(caller, name) } else { None };
        // This look-up comes last, so that a miss leaves its message for `dlerror`.
        found = call_next_dlsym(libc::RTLD_NEXT, name);
        if let (0, Some(local)) = (found, local) {
            providers::clear_error();
            found = local;
        }
    }
    thunks::wrap_in_thunk(function, found)
}

#[inline(never)]
fn call_next_dlsym(handle: Pointer, name: &CStr) -> usize {
    // SAFETY: the address is that of a `dlsym`, and the handle is the caller's. It is not a tail
    // call, so `RTLD_NEXT` starts after the shim.
    unsafe {
        let dlsym = core::mem::transmute::<usize, unsafe extern "C" fn(Pointer, *const c_char) -> usize>(
            next_dlsym(),
        );
        core::hint::black_box(dlsym(handle, name.as_ptr()))
    }
}
