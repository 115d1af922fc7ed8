//! `libleakshim.so`: the hooks that leakscan preloads into a job.
//!
//! A hook in `hooks` asks the `sampler` whether to record a call. If so, `stacks` names its call
//! stack and `session` writes an event to the collector's ring. `sampled` remembers which blocks
//! were recorded, so that only their frees are.
//!
//! The shim is a guest. It has no thread, no signal handler and no open descriptor, and never uses
//! the host's heap, takes a lock or changes `errno`. It does without `std`, which would load
//! `libgcc_s` before the host could choose its own, and reach thread-locals through a call that
//! allocates.

#![no_std]

mod arch;
mod blocks;
mod cuda;
mod dynamic;
mod hooks;
mod loaded;
mod modules;
mod once;
mod operators;
mod output;
mod python;
mod real;
mod runtime;
mod sampled;
mod sampler;
mod session;
mod stacks;
mod state;
mod sys;
mod thread;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;

/// Does the part of start-up that is not safe inside a hook. Other libraries' constructors run
/// first, so a hook has often joined the run by now.
extern "C" fn construct() {
    let _errno = sys::KeepErrno::new();
    let tracing = session::is_tracing();
    let _muted = thread::mute();
    session::publish_run();
    output::start();
    if tracing {
        hooks::process::install_handlers();
        real::notice_rival_allocator();
        operators::start();
        python::start();
    }
}
