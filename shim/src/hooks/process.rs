//! `pthread_create` and `_exit`. `fork` and `exit` need no hook, since libc calls handlers for them.

use core::ffi::c_int;

use leakscan_tracer::{real, session, thread_start};
use libc::{pthread_attr_t, pthread_t};

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    id: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: usize,
    argument: usize,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { thread_start::create_thread(id, attributes, routine, argument) }
}

#[unsafe(no_mangle)]
extern "C" fn _exit(code: c_int) {
    session::report_exit(code as u8, false);
    // SAFETY: the argument is the caller's.
    unsafe { real::EXIT.get()(code) }
}
