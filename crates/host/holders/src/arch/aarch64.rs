//! The stacks and signals of aarch64 Linux.

use core::arch::naked_asm;
use core::ffi::c_void;

use super::{Callback, RECOVERY_POINT};

/// Calls `function(argument)`. Returns false if [`super::abandon_call`] cut that short.
///
/// # Safety
/// The call is sound, and no other thread is in this function.
#[unsafe(naked)]
pub unsafe extern "C" fn call_recoverably(argument: *mut c_void, function: Callback) -> bool {
    naked_asm!(
        "stp x29, x30, [sp, -176]!",
        "stp x19, x20, [sp, 16]", "stp x21, x22, [sp, 32]", "stp x23, x24, [sp, 48]",
        "stp x25, x26, [sp, 64]", "stp x27, x28, [sp, 80]",
        "stp d8, d9, [sp, 96]", "stp d10, d11, [sp, 112]", "stp d12, d13, [sp, 128]", "stp d14, d15, [sp, 144]",
        "adrp x9, {point}",
        "ldr x10, [x9, :lo12:{point}]", "str x10, [sp, 160]",
        "mov x29, sp", "str x29, [x9, :lo12:{point}]",
        "blr x1",
        "mov w0, 1",
        "b {leave}",
        point = sym RECOVERY_POINT,
        leave = sym leave_call,
    )
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn leave_call(result: u32) -> ! {
    naked_asm!(
        "adrp x9, {point}",
        "ldr x10, [x9, :lo12:{point}]", "mov sp, x10",
        "ldr x10, [sp, 160]", "str x10, [x9, :lo12:{point}]",
        "ldp x19, x20, [sp, 16]", "ldp x21, x22, [sp, 32]", "ldp x23, x24, [sp, 48]",
        "ldp x25, x26, [sp, 64]", "ldp x27, x28, [sp, 80]",
        "ldp d8, d9, [sp, 96]", "ldp d10, d11, [sp, 112]", "ldp d12, d13, [sp, 128]", "ldp d14, d15, [sp, 144]",
        "ldp x29, x30, [sp], 176",
        "ret",
        point = sym RECOVERY_POINT,
    )
}

/// Calls `function(argument)` on another stack.
///
/// # Safety
/// The call is sound, and `top` is the aligned end of a stack that is large enough.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: *mut c_void, function: Callback, top: usize) {
    naked_asm!(
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        "ret",
    )
}

/// Whether the signal with that context broke off a system call.
///
/// # Safety
/// The kernel passed the context to the running handler.
pub unsafe fn was_waiting(context: &libc::ucontext_t) -> bool {
    const SVC: u32 = 0xd400_0001;
    context.uc_mcontext.regs[0] as i64 == (-libc::EINTR).into()
        // SAFETY: code that has just run lies there.
        && unsafe { ((context.uc_mcontext.pc - 4) as *const u32).read() } == SVC
}

/// Lets the process read all of its memory through any pointer, though its allocator uses memory tagging.
pub fn stop_checking_tags() {
    const PR_SET_TAGGED_ADDR_CTRL: usize = 55;
    const PR_TAGGED_ADDR_ENABLE: usize = 1;
    // SAFETY: it touches no memory.
    unsafe {
        libc::syscall(libc::SYS_prctl, PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0usize, 0usize, 0usize)
    };
}
