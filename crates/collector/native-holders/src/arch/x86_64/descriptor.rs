//! glibc's descriptor of a thread, which the thread pointer points at. Thread-local variables lie beneath it.

use std::ops::Range;

use crate::arch::WORD;
use crate::process::{Process, ThreadAreas};

pub const BYTES: u64 = 0x900;
/// The kernel zeroes these four bytes when the thread ends.
pub const THREAD_ID: u64 = 0x2d0;
const ALIGNMENT: u64 = 64;
/// The word that points at the descriptor, as the first one does.
const SELF: u64 = 16;

/// The descriptor that the word at that address shows, if any.
#[inline]
pub fn shown_by(process: &Process, address: u64, word: u64) -> Option<u64> {
    // The word between the two points at the table of thread-local blocks. In an empty list it would not.
    let is_table = |table| table != address && process.is_anonymous(table);
    let is_descriptor = word == address
        && address.is_multiple_of(ALIGNMENT)
        && process.memory.word(address + SELF) == Some(address)
        && process.memory.word(address + WORD).is_some_and(is_table);
    is_descriptor.then_some(address)
}

/// How many bytes of thread-local variables lie between a descriptor and the top of its stack.
pub fn locals_above(_process: &Process) -> u64 {
    0
}

/// Divides the memory around a descriptor, `within` which the thread's stack and variables lie.
pub fn areas(process: &Process, address: u64, within: Range<u64>) -> ThreadAreas {
    let locals = address.saturating_sub(process.program_thread_local_bytes()).max(within.start);
    ThreadAreas {
        descriptor: address..within.end.min(address + BYTES),
        program_locals: locals..address,
        library_locals: within.start..locals,
        stack: within.start..locals,
    }
}
