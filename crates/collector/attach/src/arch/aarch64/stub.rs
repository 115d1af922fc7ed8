//! The stub, on aarch64. The kernel flushes the instruction cache when it writes to another process's code.

use std::mem::offset_of;

use crate::call::CallFrame;

// It is copied into the process, and runs with `x19` and `sp` at its `CallFrame`.
crate::arch::define_stub!(
    "mov x0, {block}", "add x1, x19, {to_block}", "add x2, x19, {blocked}", "mov x3, 8",
    "mov x8, {sigprocmask}", "svc 0",
    // `rt_sigreturn` sets these two as well.
    "ldr x0, [x19, {blocked}]", "str x0, [x19, {saved_blocked}]",
    "mov x0, 0", "add x1, x19, {signal_stack}", "mov x8, {sigaltstack}", "svc 0",
    "ldr x0, [x19, {errno_location}]", "blr x0", "mov x20, x0", "ldr w21, [x20]",
    "ldr x22, [x19, {dlerror_distance}]", "cbz x22, 3f", "ldr x23, [x20, x22]", "str xzr, [x20, x22]",
    "3:",
    // Waiting for a lock could deadlock, since its holder may be waiting for this thread. Either may be null.
    "ldr x24, [x19, {try_lock}]", "ldr x25, [x19, {unlock}]",
    "ldr x0, [x19, {lock}]", "cbz x0, 3f", "blr x24", "cbnz w0, 6f",
    "3:",
    "ldr x0, [x19, {second_lock}]", "cbz x0, 3f", "blr x24", "cbnz w0, 5f",
    "3:",
    "str x19, [x19, {was_called}]",
    "ldp x0, x1, [x19, {arguments}]", "ldr x2, [x19, {function}]", "blr x2",
    "str x0, [x19, {result}]", "cbnz x0, 4f",
    "ldr x0, [x19, {explain}]", "cbz x0, 4f", "blr x0", "str x0, [x19, {explanation}]",
    "4:",
    "ldr x0, [x19, {second_lock}]", "cbz x0, 5f", "blr x25",
    "5:",
    "ldr x0, [x19, {lock}]", "cbz x0, 6f", "blr x25",
    "6:",
    "cbz x22, 3f", "str x23, [x20, x22]",
    "3:",
    "str w21, [x20]",
    // These are all the vector registers that a thread has at a system call.
    "add x0, x19, {records}", "ldp w1, w2, [x0, 8]", "msr fpsr, x1", "msr fpcr, x2", "add x0, x0, 16",
    "ld1 {{v0.2d-v3.2d}}, [x0], 64", "ld1 {{v4.2d-v7.2d}}, [x0], 64",
    "ld1 {{v8.2d-v11.2d}}, [x0], 64", "ld1 {{v12.2d-v15.2d}}, [x0], 64",
    "ld1 {{v16.2d-v19.2d}}, [x0], 64", "ld1 {{v20.2d-v23.2d}}, [x0], 64",
    "ld1 {{v24.2d-v27.2d}}, [x0], 64", "ld1 {{v28.2d-v31.2d}}, [x0]",
    "str xzr, [x19, {is_running}]",
    // Unlike a sleep, `ppoll` leaves the kernel's note on how to resume the interrupted call alone.
    "mov x0, 0", "mov x1, 0", "add x2, x19, {patience}", "mov x3, 0", "mov x8, {ppoll}", "svc 0",
    "ldr x0, [x19, {is_restarting}]", "cbnz x0, 7f",
    ".globl leakscan_stub_signal_return", ".hidden leakscan_stub_signal_return",
    "leakscan_stub_signal_return:",
    "add sp, x19, {saved}", "mov x8, {sigreturn}", "svc 0",
    // That would discard the note. But `restart_syscall` takes no arguments, which leaves `x0` free for the jump.
    "7:",
    "mov x0, {set_mask}", "add x1, x19, {blocked}", "mov x2, 0", "mov x3, 8", "mov x8, {sigprocmask}", "svc 0",
    "add x0, x19, {general}", "ldr x1, [x0, 264]", "msr nzcv, x1",
    "ldp x1, x2, [x0, 8]", "ldp x3, x4, [x0, 24]", "ldp x5, x6, [x0, 40]", "ldr x7, [x0, 56]",
    "ldp x9, x10, [x0, 72]", "ldp x11, x12, [x0, 88]", "ldp x13, x14, [x0, 104]", "ldp x15, x16, [x0, 120]",
    "ldp x17, x18, [x0, 136]", "ldp x19, x20, [x0, 152]", "ldp x21, x22, [x0, 168]", "ldp x23, x24, [x0, 184]",
    "ldp x25, x26, [x0, 200]", "ldp x27, x28, [x0, 216]", "ldp x29, x30, [x0, 232]",
    // Nothing is read once the stack pointer has moved, since a handler may then overwrite it. Unlike `br`, `ret`
    // may go to an instruction that is not marked as a branch's target.
    "ldp x8, x0, [x0, 248]", "mov sp, x8", "mov x8, {restart}", "ret x0";
    sigaltstack = const libc::SYS_sigaltstack,
    sigreturn = const libc::SYS_rt_sigreturn,
    restart = const libc::SYS_restart_syscall,
    saved = const offset_of!(CallFrame, saved),
    is_restarting = const offset_of!(CallFrame, saved.is_restarting),
    signal_stack = const offset_of!(CallFrame, saved.signal_stack),
    saved_blocked = const offset_of!(CallFrame, saved.blocked),
    general = const offset_of!(CallFrame, saved.general),
    records = const offset_of!(CallFrame, saved.records),
);

/// Where in the stub it has the kernel restore the thread.
pub fn signal_return_offset() -> u64 {
    unsafe extern "C" {
        static leakscan_stub_signal_return: u8;
    }
    &raw const leakscan_stub_signal_return as u64 - crate::arch::stub().as_ptr() as u64
}
