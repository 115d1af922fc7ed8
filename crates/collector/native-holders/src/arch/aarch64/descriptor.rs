//! glibc's descriptor of a thread, which ends at the thread pointer. Thread-local variables lie above that.

use std::ops::Range;

use crate::arch::{WORD, untagged};
use crate::process::{Process, ThreadAreas};

/// Its size depends on glibc's version, and is less than this.
pub const BYTES: u64 = 0x900;
const LEAST_BYTES: u64 = 0x600;
/// The kernel zeroes these four bytes when the thread ends.
pub const THREAD_ID: u64 = 0xd0;
const ALIGNMENT: u64 = 16;
/// The values of the first keys, and the word that points at them.
const KEY_VALUES: u64 = 0x110;
const KEY_VALUES_POINTER: u64 = 0x310;
/// Where the list of robust mutexes says how far a mutex's lock is from its link, and what it says.
const LOCK_DISTANCE: (u64, i64) = (0xe8, -32);
/// The thread pointer points at two words, which the first block of variables follows at its own alignment.
const CONTROL_BYTES: u64 = 2 * WORD;

/// The descriptor that the word at that address shows, if any.
#[inline]
pub fn shown_by(process: &Process, address: u64, word: u64) -> Option<u64> {
    let start = address.wrapping_sub(KEY_VALUES_POINTER);
    let is_descriptor = word == start.wrapping_add(KEY_VALUES)
        && start.is_multiple_of(ALIGNMENT)
        && process.memory.word(start + LOCK_DISTANCE.0) == Some(untagged(LOCK_DISTANCE.1 as u64));
    is_descriptor.then_some(start)
}

/// How many bytes of thread-local variables lie between a descriptor and the top of its stack, at most.
pub fn locals_above(process: &Process) -> u64 {
    process.modules.iter().fold(0, |sum, module| sum.saturating_add(module.thread_local_bytes))
}

/// Divides the memory around a descriptor, `within` which the thread's stack and variables lie.
pub fn areas(process: &Process, address: u64, within: Range<u64>) -> ThreadAreas {
    // The word at the thread pointer leads to a table whose first entry is the first block, the program's.
    let first_block = |pointer: u64| {
        let block = process.memory.word(process.memory.word(pointer)? + 2 * WORD)?;
        let distance = block.checked_sub(pointer)?;
        (distance.is_power_of_two() && (CONTROL_BYTES..=process.memory.page).contains(&distance))
            .then_some(block)
    };
    let block = (address + LEAST_BYTES..address + BYTES).step_by(ALIGNMENT as usize).find_map(first_block);
    let program = block.map(|block| block..block.saturating_add(process.program_thread_local_bytes()));
    let Range { start, end } = program.unwrap_or(address + LEAST_BYTES..address + LEAST_BYTES);
    let (start, end) = (start.min(within.end), end.min(within.end));
    ThreadAreas {
        descriptor: address..start,
        program_locals: start..end,
        library_locals: end..within.end,
        stack: within.start..address,
    }
}
