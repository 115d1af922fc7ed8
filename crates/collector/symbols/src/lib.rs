//! Names the functions and lines at addresses in ELF files.
//!
//! A [`Resolver`] takes a [`Module`](leakscan_trace::Module) and a batch of addresses, and gives
//! the frames at each, inlined ones included. It reads DWARF from the file or from its separate
//! debug file, and falls back on the symbol tables. [`resolve_missing`] does that for whatever a
//! trace still lacks, and [`shorten`] cuts a name down for display.
//!
//! ```
//! use leakscan_symbols::{Resolver, shorten};
//! use leakscan_trace::Module;
//!
//! let gone = Module { path: "/no/such/library.so".into(), build_id: vec![1, 2, 3] };
//! assert_eq!(Resolver::new().resolve(&gone, &[0x1234]), None);
//! assert_eq!(shorten("void std::vector<int>::resize(unsigned long)"), "std::vector<…>::resize");
//! ```
//!
//! The scan for holders also needs to know what a binary keeps where. [`DataNames`] gives its variables
//! and their types, and [`CallFrames`] the layout of its functions' frames.
//!
//! It runs beside the job, on files that the job's owner may rebuild at any moment. So it never maps
//! a file, since truncation would then raise SIGBUS, and it keeps only a few pages of each in memory.
//! An answer counts only if the file is the one that ran and stayed the same while it was read.

#![forbid(unsafe_code)]

mod binary;
mod call_frames;
mod data;
mod debug_file;
mod demangle;
mod dwarf;
mod elf;
mod file;
mod paged;
mod resolver;
mod shorten;
mod symbol_table;

pub use call_frames::{CallFrames, FrameRule, ReturnAddress};
pub use data::{DataNames, Global, Local, Member, Piece, Place, Type, TypeId, TypeKind};
pub use demangle::demangle_type;
pub use file::UnchangedFile;
pub use resolver::{Resolver, is_this_machine, resolve_missing};
pub use shorten::shorten;
