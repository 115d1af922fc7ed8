//! CUDA's pinned host memory.
//!
//! A program reaches a CUDA function by linking to it, by `dlsym`, or by `cuGetProcAddress`. The
//! first finds one of the shim's exports, and the other two are handed one of the `thunks`. Either way
//! `calls` makes the real call and reports it.
//!
//! One block may be reported several times, by the driver's hook and then by the runtime's. The
//! collector keeps the last report, so the hooks need not know of each other.

mod calls;
mod dlsym;

mod functions;
mod providers;
mod thunks;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use calls::handle_exported_call;
pub(crate) use dlsym::next_dlsym;
pub use dlsym::route_dlsym;
pub use functions::CudaFunction;
pub(crate) use providers::forget_addresses as after_dlclose;
pub(crate) use thunks::thunk_for;

use crate::session;

/// Set when no thunk was left, after which pinned memory is not tracked. It guards no data, so it needs no
/// ordering.
static GAVE_UP: AtomicBool = AtomicBool::new(false);

fn is_tracking() -> bool {
    !GAVE_UP.load(Relaxed)
        && session::is_tracing()
        && session::settings().is_some_and(|settings| settings.cuda != 0)
}
