//! The beginning and end of a process: `fork` and `exit`.

use core::ffi::{c_int, c_void};

use leakscan_protocol::StackId;

use crate::modules::UNWINDER;
use crate::{real, session, sys, thread};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Registered before the host's own exit handlers, so it runs after them.
pub fn install_handlers() {
    // SAFETY: the handlers live as long as the process.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_fork_child));
        on_exit(at_exit, core::ptr::null_mut());
    }
}

extern "C" fn in_fork_child() {
    let (_errno, thread) = (sys::KeepErrno::new(), thread::current());
    // It is the main thread now.
    thread.creator.set(StackId::NONE);
    thread.countdowns.reset();
    UNWINDER.after_fork_in_child();
    session::rejoin_after_fork();
}

extern "C" fn at_exit(code: c_int, _: *mut c_void) {
    session::exiting(code as u8, true);
}

#[unsafe(no_mangle)]
extern "C" fn _exit(code: c_int) {
    session::exiting(code as u8, false);
    // SAFETY: the argument is the caller's.
    unsafe { real::EXIT.get()(code) }
}
