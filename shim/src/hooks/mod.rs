//! The exported functions. Each has the contract of the libc function with its name, passes its
//! arguments on untouched, and returns what that returns.

mod api;
mod cuda;
mod exec;
mod heap;
mod heap_variants;
mod loader;
mod mapping;
pub mod output;
mod process;
mod threads;
// Only here do PyTorch's wheels have an allocator of their own.
#[cfg(target_arch = "aarch64")]
mod torch;
