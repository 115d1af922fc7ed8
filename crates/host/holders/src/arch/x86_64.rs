//! The address space of x86-64 Linux.

pub const PAGE: usize = 4096;

/// User addresses have this many bits, unless a program asks the kernel for more.
pub const ADDRESS_BITS: u32 = 47;
