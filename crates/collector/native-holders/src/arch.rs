//! What depends on the processor. These are the values for x86-64.

/// The size of a pointer.
pub const WORD: u64 = 8;
/// No block lies above this.
pub const ADDRESS_BITS: u32 = 47;

/// The DWARF numbers of the registers that calls preserve: rbx, rbp and r12 to r15.
pub const SAVED_REGISTERS: [u16; 6] = [3, 6, 12, 13, 14, 15];
pub const STACK_POINTER: u16 = 7;
pub const FRAME_POINTER: u16 = 6;
/// A frame pointer is a multiple of this, and points at the caller's, which the return address follows.
pub const FRAME_ALIGNMENT: u64 = 16;

/// glibc's descriptor of a thread, which the thread pointer points at. Thread-local variables lie beneath it.
pub mod descriptor {
    pub const ALIGNMENT: u64 = 64;
    pub const BYTES: u64 = 0x900;
    /// The word that points at the descriptor, as the first one does.
    pub const SELF: u64 = 16;
    /// The kernel zeroes these four bytes when the thread ends.
    pub const THREAD_ID: u64 = 0x2d0;
}
