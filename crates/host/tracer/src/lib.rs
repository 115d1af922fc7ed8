//! What runs inside the job when one of the shim's hooks is called.
//!
//! An allocation takes this path:
//!
//! 1. The hook asks the [`sampler`] whether to record it. Usually not, and the hook is done.
//! 2. Otherwise [`blocks`] calls the [`real`] allocator, and has `stacks` walk the native stack and
//!    `python` the interpreter's. A stack is sent once, and is an id from then on.
//! 3. `SampledBlocks` remembers the address, so that only the frees of recorded blocks are recorded.
//! 4. [`session`] writes the event to the ring that it shares with the collector.
//!
//! [`mappings`], [`thread_start`], [`exec`], [`cuda`] and [`torch`] record the rarer calls, and [`output`]
//! finds epochs in printed text. [`snapshot`] copies the process for a look at who holds its memory.
//! [`process`] sets all of this up at start-up, and [`attach`] in a running process.
//!
//! Nothing that a hook calls may use the host's heap, take a lock, panic or change `errno`. State that
//! belongs to one process is in `state`, and to one thread in [`thread`].

#![no_std]

pub mod arch;
pub mod attach;
pub mod blocks;
pub mod cuda;
pub mod exec;
mod generation;
pub mod mappings;
pub mod modules;
mod once;
mod operators;
pub mod output;
pub mod process;
mod python;
pub mod real;
pub mod sampler;
pub mod session;
mod shared_files;
pub mod snapshot;
mod stacks;
mod state;
pub mod sys;
pub mod thread;
pub mod thread_start;
pub mod torch;
mod waiters;
