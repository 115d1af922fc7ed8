//! What depends on the processor. Each architecture has a module with the same items.

#[cfg(not(target_arch = "x86_64"))]
compile_error!("only x86-64 is supported");

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64::*;
