//! A stack walker for use inside `malloc`: it never allocates, locks, panics or touches `errno`.
//!
//! A process has one [`Unwinder`], and each thread has a [`NativeStack`]. Both are valid when zeroed.
//!
//! ```
//! use leakscan_unwind::{NativeStack, Registers, StackBounds, Unwinder, split_word};
//!
//! static UNWINDER: Unwinder = Unwinder::new();
//! UNWINDER.init();
//!
//! let mut stack = Box::new(NativeStack::new());
//! let unchanged = UNWINDER.walk(Registers::here(), StackBounds::UNKNOWN, &mut stack);
//! for &word in &stack.words()[unchanged..] {
//!     let (index, address) = split_word(word);
//!     if let Some(module) = UNWINDER.module(index) {
//!         println!("{:?} + {:#x}", module.name, address - module.bias);
//!     }
//! }
//! ```
//!
//! A frame is found in one of three ways, the cheapest first:
//!
//! 1. It was part of the thread's previous walk, and the stack slots that led to it are as they were.
//! 2. The rule for its return address is in the cache.
//! 3. The rule is worked out from the module's `.eh_frame`.
//!
//! A stack that repeats needs no walk at all: [`Unwinder::remember_stack`] gives it a [`Fingerprint`], and
//! [`Unwinder::recognize_stack`] gives the same one whenever a thread is in that stack again.
//!
//! A walk ends at the thread's first function, or at code that has no unwind table, such as a JIT's.
//! Tell the unwinder about `dlclose` ([`Unwinder::before_dlclose`]) and `fork`
//! ([`Unwinder::after_fork_in_child`]). It need not hear of `dlopen`.

#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arch;
mod cache;
mod cfi;
mod fingerprint;
mod image;
mod memory;
mod modules;
mod other_thread;
mod prefetch;
mod registers;
mod rule;
mod stack;
mod unwinder;

pub use fingerprint::{Fingerprint, SlotTrie, TriePath};
pub use memory::StackBounds;
pub use modules::{MAX_MODULES, ModuleInfo};
pub use other_thread::{CopyWords, OtherStack};
pub use registers::Registers;
pub use stack::{MAX_FRAMES, NativeStack, split_word};
pub use unwinder::Unwinder;
