//! Reads the ELF objects that are loaded in this process, in place.
//!
//! [`loaded_objects`] lists the program and its libraries, and an [`ObjectFinder`] finds the one that
//! holds an address. A [`LoadedObject`] leads to its [`ProgramHeaders`] and to its [`DynamicSection`],
//! which has its symbols. None of that locks, allocates or changes `errno`, so it may run inside
//! `malloc`. A [`PinnedObject`] can also have its symbols and relocations rewritten.
//!
//! The types are libc's. The `object` crate has them too, but Cargo would build it with `std` here,
//! because the collector needs that, and the shim must do without.

#![no_std]

mod arch;
mod dynamic;
mod headers;
mod linkage;
mod list;
mod probe;
mod versions;

pub use arch::{ADDRESS_BITS, CODE_ALIGNMENT_BITS, PAGE_SIZES, page_size, untagged};
pub use dynamic::{DynamicSection, DynamicSymbol};
pub use headers::ProgramHeaders;
pub use linkage::{PinnedObject, SymbolReference};
pub use list::{LoadedObject, ObjectFinder, loaded_objects};
pub use probe::{Probed, holds_value, is_readable};
