//! `_exit`. `fork` and `exit` need no hook, since libc calls handlers for them.

use core::ffi::c_int;

use leakscan_tracer::{real, session};

#[unsafe(no_mangle)]
extern "C" fn _exit(code: c_int) {
    report_and_exit(code)
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(code: c_int) {
    report_and_exit(code)
}

fn report_and_exit(code: c_int) {
    session::report_exit(code as u8, false);
    // SAFETY: the argument is the caller's.
    unsafe { real::EXIT.get()(code) }
}
