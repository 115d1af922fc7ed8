//! Loads the shim into a running job, with `ptrace`.
//!
//! [`Process::check`] refuses a process that cannot be attached, without touching it. [`Process::attach`] then has
//! one of its threads load the shim, and one call it. Each time:
//!
//! 1. `search` picks a thread and `thread` stops it. `moment` walks its stack to see that it is in neither the
//!    allocator nor the loader. If it is, the thread goes on and another is tried.
//! 2. `call` points it at a stub, which takes the loader's lock and makes the call. `glibc` finds the functions for
//!    that in the process's memory.
//! 3. The thread gets its registers back, so that the kernel resumes whatever call it was waiting in. If this
//!    process has been killed by then, the stub restores them itself.
//!
//! [`Descendants`] does the same for the job's other processes, and [`run_as_job`] gives them a socket and a shim
//! that they can reach from inside a container.

mod access;
mod arch;
mod call;
mod descendants;
mod glibc;
mod memory;
mod module;
mod moment;
mod process;
mod refusal;
mod rights;
mod search;
mod shim;
mod status;
mod surroundings;
mod thread;

pub use descendants::{Descendants, Progress};
pub use process::Process;
pub use refusal::Refusal;
pub use shim::Shim;
pub use surroundings::run_as_job;
