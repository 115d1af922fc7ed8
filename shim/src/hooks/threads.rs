//! Starting, joining and detaching threads. glibc's C11 functions do not go through the POSIX ones.

use core::ffi::c_int;

use leakscan_tracer::arch::{SavedCall, observe_then_jump};
use leakscan_tracer::{real, thread_start};
use libc::{pthread_attr_t, pthread_t};

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    id: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: usize,
    argument: usize,
) -> c_int {
    // SAFETY: the arguments are the caller's, or stand in for its routine.
    unsafe {
        let create = |routine, argument| real::PTHREAD_CREATE.get()(id, attributes, routine, argument);
        thread_start::create_thread(attributes, routine, argument, create)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(id: *mut pthread_t, routine: usize, argument: usize) -> c_int {
    // SAFETY: as above. Such a thread has the default attributes.
    unsafe {
        let create = |routine, argument| real::THRD_CREATE.get()(id, routine, argument);
        thread_start::create_thread(core::ptr::null(), routine, argument, create)
    }
}

/// A join is a cancellation point, so no frame of the shim stays on the stack.
macro_rules! releasers {
    ($($name:ident = $real:ident, $observer:ident;)*) => {$(
        observe_then_jump!(#[unsafe(no_mangle)] fn $name, $observer);

        unsafe extern "C" fn $observer(call: &mut SavedCall) -> usize {
            real::resolve_functions();
            thread_start::record_release(call.arguments[0]);
            real::$real.address()
        }
    )*};
}

releasers! {
    pthread_join = PTHREAD_JOIN, before_join;
    pthread_tryjoin_np = PTHREAD_TRYJOIN, before_tryjoin;
    pthread_timedjoin_np = PTHREAD_TIMEDJOIN, before_timedjoin;
    pthread_clockjoin_np = PTHREAD_CLOCKJOIN, before_clockjoin;
    pthread_detach = PTHREAD_DETACH, before_detach;
    thrd_join = THRD_JOIN, before_thrd_join;
    thrd_detach = THRD_DETACH, before_thrd_detach;
}
