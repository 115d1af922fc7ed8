//! What `leakscan attach` asks of a shim that it has loaded into a running process.

use core::ffi::CStr;

use crate::variables::RunAddress;

/// The shim's function that takes an [`AttachRequest`]. It returns null, or the reason that it failed.
pub const ATTACH_ENTRY: &CStr = c"leakscan_internal_attach";
/// A byte of the shim's, which is set once that function may be called. It never is in a shim that was preloaded,
/// or in a child that was forked while the shim was being loaded.
pub const ATTACH_READY: &CStr = c"leakscan_internal_is_ready";
/// The reason that the function gives when it had to end an earlier recording first. Threads may still be inside the hooks
/// then, so the request is to be made again a little later.
pub const ATTACH_AGAIN: &CStr = c"it was still attached to a leakscan that had been killed";

/// One call of [`ATTACH_ENTRY`].
#[derive(Clone, Copy)]
#[repr(C, u64)]
pub enum AttachRequest {
    /// Redirects the process's calls to the hooks, and joins a run.
    Attach {
        /// The run's socket.
        address: RunAddress,
        /// Whether the process has more than one thread.
        has_threads: bool,
    },
    /// Undoes that, once the run is over.
    Detach,
}
