//! Attaching on x86-64.

mod registers;
mod saved;
mod stub;
mod waits;

pub use registers::{LINK_REGISTER, Registers, STACK_POINTER, without_signature};
pub use saved::{RED_ZONE, SavedRegisters, has_shadow_stack, restore_thread, save_thread, vector_bytes};
pub use waits::{BeforeStop, FRAGILE_WAITS, OLDER_WAITS};
