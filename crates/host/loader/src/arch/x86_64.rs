//! Page size, relocation types and system calls of x86-64 Linux.

use core::arch::asm;

pub const PAGE: u64 = 4096;

/// The relocations that store a symbol's address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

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
