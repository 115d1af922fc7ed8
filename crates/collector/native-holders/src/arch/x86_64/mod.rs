//! Pointers, registers and frames on x86-64.

pub mod descriptor;

/// No block lies above this.
pub const ADDRESS_BITS: u32 = 47;

/// The DWARF numbers of the registers that calls preserve: rbx, rbp and r12 to r15.
pub const SAVED_REGISTERS: [u16; 6] = [3, 6, 12, 13, 14, 15];
pub const STACK_POINTER: u16 = 7;
pub const FRAME_POINTER: u16 = 6;
/// A frame pointer is a multiple of this, and points at the caller's, which the return address follows.
pub const FRAME_ALIGNMENT: u64 = 16;
/// Whether a return address is always the last word of its frame.
pub const RETURN_ADDRESS_ENDS_FRAME: bool = true;

/// The address that a pointer leads to. Here pointers have no tag.
#[inline(always)]
pub fn untagged(pointer: u64) -> u64 {
    pointer
}

/// The address in a word that a function saved as its return address.
pub fn without_signature(word: u64) -> u64 {
    word
}
