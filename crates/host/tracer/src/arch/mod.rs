//! What depends on the processor.

#[cfg(not(target_arch = "x86_64"))]
compile_error!("the shim supports only x86-64");

mod x86_64;

pub(crate) use x86_64::observe_then_jump;
pub use x86_64::{PAGE, SavedCall, raw_fork, thread_slot};
