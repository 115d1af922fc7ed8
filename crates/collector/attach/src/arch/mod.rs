//! What depends on the processor. Each architecture has a module with the same files and items:
//!
//! - `registers` reads a stopped thread's registers.
//! - `waits` keeps a stop from ending the system call that the thread waits in.
//! - `saved` keeps the thread's state during a call, and puts it back.
//! - `stub` is the code that the thread runs meanwhile.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
