//! CPython in the host.
//!
//! `interpreter` finds it, `frames` and `codes` read a thread's stack when a sample fires, and
//! `teardown` notices finalization. None of that changes the interpreter.
//!
//! `injection` does. At the first safe moment it wraps the `allocators`, bypasses the `free_lists`, and
//! runs the `scripts` that mark the frameworks' epochs, which call back through `functions`.

mod allocators;
mod api;
mod attached;
mod codes;
mod frames;
mod free_lists;
mod functions;
mod imports;
mod injection;
mod interpreter;
mod last_frames;
mod other_thread;
mod quiet_moment;
mod runtime;
mod scripts;
mod teardown;
mod text_streams;

pub use attached::attach_to_interpreter;
pub use frames::{MAX_WORDS, PythonWorkspace, python_fingerprint, python_stack};
pub use imports::{import_fingerprint, keep_whole_stacks, lengths_to_import};
pub use injection::{is_starting, stop_sampling_objects};
use leakscan_loader::{DynamicSection, loaded_objects};
use leakscan_protocol::{Event, FixedText, NoticeKind};
use leakscan_unwind::ModuleInfo;
pub use other_thread::{OtherPythonStack, anchor_frames};
pub use quiet_moment::{copy_after_marker, copy_if_wanted, queue_copy};
pub use runtime::{announce_runtime, scannable_runtime};
pub use teardown::before_release;

use crate::session;

/// Valid when zeroed, as it is again in a fork child.
pub struct PerProcess {
    codes: codes::CodeCache,
    queued_copy: quiet_moment::QueuedCopy,
}

/// Looks for an interpreter among the modules that the program was linked with. Called from the
/// shim's constructor when the process is traced.
pub fn find_linked_interpreter() {
    // SAFETY: constructors run after relocation, and before the program can load or unload anything.
    for exports in loaded_objects().filter_map(|object| unsafe { object.dynamic_section() }) {
        interpreter::detect_in_module(exports, true);
    }
}

/// Whether an interpreter has been found.
#[inline(always)]
pub fn is_present() -> bool {
    interpreter::get().is_some()
}

/// Whether that module holds the interpreter.
pub fn is_in_module(module: u16) -> bool {
    interpreter::get().is_some_and(|python| python.module == module)
}

/// Looks for an interpreter in a module of the calling thread's stack.
pub fn module_seen(module: &ModuleInfo) {
    // SAFETY: a module that is running is loaded.
    if let Some(exports) = unsafe { DynamicSection::at(module.bias, module.dynamic) } {
        interpreter::detect_in_module(exports, false);
    }
}

/// Whether an anonymous private mapping that this module made is a region of CPython's allocator,
/// whose blocks are counted one by one.
pub fn owns_mapping(module: u16, length: usize) -> bool {
    /// pymalloc's arenas and mimalloc's segments are multiples of this. Chunks of frames are smaller.
    const REGION_UNIT: usize = 256 << 10;
    is_in_module(module) && length.is_multiple_of(REGION_UNIT) && injection::is_allowed()
}

fn emit_notice(kind: NoticeKind, parts: &[&[u8]]) {
    session::emit_event(&Event::Notice { kind, text: FixedText::<512>::of(parts).as_bytes() });
}
