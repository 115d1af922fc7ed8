//! The stacks and signals of x86-64 Linux.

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
        "push rbp", "push rbx", "push r12", "push r13", "push r14", "push r15",
        "push qword ptr [rip + {point}]",
        "mov [rip + {point}], rsp",
        "call rsi",
        "mov edi, 1",
        "jmp {leave}",
        point = sym RECOVERY_POINT,
        leave = sym leave_call,
    )
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn leave_call(result: u32) -> ! {
    naked_asm!(
        "mov rsp, [rip + {point}]",
        "pop qword ptr [rip + {point}]",
        "pop r15", "pop r14", "pop r13", "pop r12", "pop rbx", "pop rbp",
        "mov eax, edi",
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
    naked_asm!("push rbp", "mov rbp, rsp", "mov rsp, rdx", "call rsi", "mov rsp, rbp", "pop rbp", "ret")
}

/// Whether the signal with that context broke off a system call.
///
/// # Safety
/// The kernel passed the context to the running handler.
pub unsafe fn was_waiting(context: &libc::ucontext_t) -> bool {
    const SYSCALL: [u8; 2] = [0x0f, 0x05];
    let register = |index: libc::c_int| context.uc_mcontext.gregs[index as usize];
    register(libc::REG_RAX) == (-libc::EINTR).into()
        // SAFETY: code that has just run lies there.
        && unsafe { ((register(libc::REG_RIP) - 2) as *const [u8; 2]).read() } == SYSCALL
}

/// Lets the process read all of its memory through any pointer. Here it always can.
pub fn stop_checking_tags() {}
