//! Pointers, registers and frames on aarch64.

pub mod descriptor;

/// No block lies above this.
pub const ADDRESS_BITS: u32 = 48;

/// The DWARF numbers of the registers that calls preserve: x19 to x29.
pub const SAVED_REGISTERS: [u16; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
pub const STACK_POINTER: u16 = 31;
pub const FRAME_POINTER: u16 = 29;
/// A frame pointer is a multiple of this, and points at the caller's, which the return address follows.
pub const FRAME_ALIGNMENT: u64 = 8;
/// Whether a return address is always the last word of its frame.
pub const RETURN_ADDRESS_ENDS_FRAME: bool = false;

/// The address that a pointer leads to. The processor ignores the top byte, so allocators keep tags there.
#[inline(always)]
pub fn untagged(pointer: u64) -> u64 {
    pointer & u64::MAX >> 8
}

/// The address in a word that a function saved as its return address. Pointer authentication signs it in the
/// bits that the kernel's address space leaves unused. Every process's main stack, which holds the program's
/// name, is at the end of that.
pub fn without_signature(word: u64) -> u64 {
    word & ((rustix::param::linux_execfn().as_ptr() as u64).next_power_of_two() - 1)
}
