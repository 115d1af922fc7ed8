//! `libleakshim.so`: the hooks that leakscan preloads into a job.
//!
//! This crate is only the exported symbols, in `hooks`. Each passes its call on to the real function,
//! and has [`leakscan_tracer`] record it.
//!
//! The shim is a guest. It has no thread, no signal handler and no open descriptor, and never uses
//! the host's heap, takes a lock or changes `errno`. It does without `std`, which would load
//! `libgcc_s` before the host could choose its own, and reach thread-locals through a call that
//! allocates.

#![no_std]

mod arch;
mod hooks;
mod runtime;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Release;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;

/// Only for `leakscan attach`, which reads it before it calls into the shim.
#[unsafe(export_name = "leakscan_internal_is_ready")]
static IS_READY: AtomicBool = AtomicBool::new(false);

extern "C" fn construct() {
    let is_late = leakscan_tracer::attach::notice_late_load();
    // A first `write` may come from a signal handler, where `dlsym` is not safe to call.
    hooks::output::find_real_functions();
    if is_late {
        IS_READY.store(true, Release);
    } else {
        leakscan_tracer::process::start_tracing();
    }
}
