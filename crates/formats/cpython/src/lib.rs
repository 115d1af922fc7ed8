//! Reads CPython's frames, code objects and line tables without calling the interpreter.
//!
//! Inside a host:
//! 1. [`Version::parse`] reads `Py_GetVersion()`, and [`Layout::of`] gives that version's offsets.
//! 2. [`Layout::walk_frames`] visits the calling thread's frames, innermost first, as [`FrameStep`]s. It needs no
//!    GIL, since a thread's frames change only while that thread runs Python.
//! 3. A frame's [`CodeObject`] gives its names as [`PyStr`], its line table, and a hash of them all.
//!
//! Later, in any process, [`line_at`] turns a line table and a frame's offset into a line number.
//!
//! Nothing here allocates, locks or panics. To support a new version, run `generate/layouts.py` on it
//! and list the new file in `layouts/mod.rs`.

#![no_std]

mod arch;
mod chain;
mod code;
mod layout;
mod layouts;
mod lines;
mod memory;
mod other_thread;
mod text;
mod version;
mod walk;

pub use chain::FrameLink;
pub use code::CodeObject;
pub use layout::Layout;
pub use lines::line_at;
pub use other_thread::{CodeBounds, CodeCopy, OtherFrame, OtherFrames};
pub use text::PyStr;
pub use version::Version;
pub use walk::FrameStep;
