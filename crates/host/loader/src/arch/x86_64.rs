//! The address space, relocation types and system calls of x86-64 Linux.

use core::arch::asm;

/// User addresses have this many bits, unless a program asks the kernel for more.
pub const ADDRESS_BITS: u32 = 47;
/// This many low bits are zero in the address of every instruction.
pub const CODE_ALIGNMENT_BITS: u32 = 0;
/// The smallest and the largest page that a kernel may have.
pub const PAGE_SIZES: [usize; 2] = [4 << 10, 4 << 10];

/// The relocations that store a symbol's address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// The size of a page.
#[inline(always)]
pub fn page_size() -> usize {
    PAGE_SIZES[0]
}

/// The address that a pointer leads to. Here pointers have no tag.
#[inline(always)]
pub fn untagged(pointer: usize) -> usize {
    pointer
}

/// Has the kernel compare the word at `address` with `value`, by moving no waiters of a futex.
/// Returns zero or a negated error number.
pub fn futex_compare(address: u64, value: u32) -> i64 {
    let result;
    // SAFETY: with both counts zero the call only reads `address`, and reports a bad one.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") libc::SYS_futex => result,
            in("rdi") address,
            in("rsi") i64::from(libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG),
            in("rdx") 0u64,
            in("r10") 0u64,
            in("r8") address,
            in("r9") u64::from(value),
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack, readonly),
        );
    }
    result
}
