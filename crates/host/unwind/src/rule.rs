//! How to get from a function's registers to its caller's.

/// What the caller's stack pointer (DWARF's canonical frame address) is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Base {
    /// The stack pointer plus the offset.
    Sp = 0,
    /// The frame pointer plus the offset.
    Fp = 1,
    /// The word stored at the frame pointer less the offset: GCC's way to realign a stack.
    Realigned = 2,
    /// The context that the kernel saved for a signal handler.
    Signal = 3,
    /// There is no caller, or no way to find it.
    End = 4,
}

/// What the unwind tables say of a frame, in words. Each architecture makes its own compact rule of it.
#[derive(Clone, Copy)]
pub(crate) struct FrameLayout {
    pub base: Base,
    /// The offset that goes with the base.
    pub words: u32,
    /// How far below the caller's stack pointer its frame pointer is saved. Zero if it is not.
    pub saved_fp: u32,
    /// The same for the return address.
    pub saved_return: u32,
}
