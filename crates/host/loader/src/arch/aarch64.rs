//! The address space, relocation types and system calls of aarch64 Linux.

use core::arch::asm;

/// User addresses have at most this many bits, unless a program asks the kernel for more.
pub const ADDRESS_BITS: u32 = 48;
/// This many low bits are zero in the address of every instruction.
pub const CODE_ALIGNMENT_BITS: u32 = 2;
/// The smallest and the largest page that a kernel may have.
pub const PAGE_SIZES: [usize; 2] = [4 << 10, 64 << 10];

/// The relocations that store a symbol's address: `R_AARCH64_ABS64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [257, 1025, 1026];

/// The size of a page.
pub fn page_size() -> usize {
    // SAFETY: reads the auxiliary vector. The entry always exists, so `errno` is left alone.
    (unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize).max(PAGE_SIZES[0])
}

/// The address that a pointer leads to. The processor ignores the top byte, so allocators keep tags there.
#[inline(always)]
pub fn untagged(pointer: usize) -> usize {
    pointer & usize::MAX >> 8
}

/// Has the kernel compare the word at `address` with `value`, by moving no waiters of a futex.
/// Returns zero or a negated error number.
pub fn futex_compare(address: u64, value: u32) -> i64 {
    let result;
    // SAFETY: with both counts zero the call only reads `address`, and reports a bad one.
    unsafe {
        asm!(
            "svc 0",
            in("x8") libc::SYS_futex,
            inlateout("x0") address => result,
            in("x1") i64::from(libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG),
            in("x2") 0u64,
            in("x3") 0u64,
            in("x4") address,
            in("x5") u64::from(value),
            options(nostack, readonly, preserves_flags),
        );
    }
    result
}
