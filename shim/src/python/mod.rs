//! CPython in the host.

use leakscan_unwind::Stack;

/// The most words in a Python stack.
pub const MAX_WORDS: usize = 512;

/// Valid when zeroed.
pub struct PerThread;

/// Valid when zeroed, as it is again in a fork child.
pub struct PerProcess;

/// Room for one Python stack. Valid when zeroed, and not always used by the same thread.
pub struct Workspace([u64; MAX_WORDS]);

/// Called from the shim's constructor when the process is traced.
pub fn start() {}

/// Called in a fork child, before CPython has repaired its locks.
pub fn after_fork() {}

/// The calling thread's Python stack as `PythonWord`s, outermost first, and how many leading words
/// are the same as when this workspace last returned some.
#[inline(always)]
pub fn stack<'a>(_native: &Stack, workspace: &'a mut Workspace) -> (&'a [u64], usize) {
    (&workspace.0[..0], 0)
}

/// Whether an anonymous private mapping that this module made is a region of CPython's allocator.
pub fn owns_mapping(_module: u16, _length: usize) -> bool {
    false
}
