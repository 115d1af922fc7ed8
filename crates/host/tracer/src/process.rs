//! The beginning and end of a process: start-up, `fork` and `exit`.

use core::ffi::{c_int, c_void};

use leakscan_protocol::StackId;

use crate::modules::UNWINDER;
use crate::{operators, output, python, real, session, sys, thread};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Does the part of start-up that is not safe inside a hook. Other libraries' constructors run
/// first, so a hook has often joined the run by now.
pub fn start_tracing() {
    let _errno = sys::KeepErrno::new();
    let tracing = session::is_tracing();
    let _muted = thread::mute_recording();
    session::publish_run();
    output::load_pattern();
    if tracing {
        install_handlers();
        real::notice_earlier_malloc();
        operators::hook_allocator();
        python::find_linked_interpreter();
    }
}

/// At start-up, the handler for `exit` is registered before the host's own, so it runs after them.
pub(crate) fn install_handlers() {
    // SAFETY: the handlers live as long as the process.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_fork_child));
        on_exit(at_exit, core::ptr::null_mut());
    }
}

extern "C" fn in_fork_child() {
    let (_errno, thread) = (sys::KeepErrno::new(), thread::current());
    // In the child, the thread that forked is the main thread.
    thread.creator.set(StackId::NONE);
    thread.waiters.after_fork();
    crate::sampler::restart_after_fork();
    UNWINDER.after_fork_in_child();
    session::rejoin_after_fork();
}

extern "C" fn at_exit(code: c_int, _: *mut c_void) {
    session::report_exit(code as u8, true);
    crate::snapshot::reap_copies();
}
