//! A thread's state during a call, on x86-64. The stub saves the vector registers itself.

use std::arch::x86_64::__cpuid_count;

use super::Registers;
use super::waits::ERESTART_RESTARTBLOCK;
use crate::call::StubPlace;
use crate::status::Status;
use crate::thread::StoppedThread;

/// A function may use this much below its stack pointer.
pub const RED_ZONE: u64 = 128;
const SYSCALL_BYTES: u64 = 2;

/// What the stub needs to restore the thread by itself.
#[repr(C)]
pub struct SavedRegisters {
    pub(super) has_xsave: u64,
    /// In the order that it pops them. The last five are for `iretq`, which sets them all at once.
    pub(super) popped: [u64; 20],
}

/// The registers to put back, and the stub's copy. That has the restart of an interrupted call, which the kernel would
/// otherwise arrange.
pub fn save_thread(_: &mut StoppedThread, registers: Registers) -> Option<(Registers, SavedRegisters)> {
    let r = &registers.0;
    let (rax, rip) = match registers.interrupted_call() {
        Some(_) if r.rax as i64 == ERESTART_RESTARTBLOCK => {
            (libc::SYS_restart_syscall as u64, r.rip - SYSCALL_BYTES)
        }
        Some(_) => (r.orig_rax, r.rip - SYSCALL_BYTES),
        None => (r.rax, r.rip),
    };
    let saved = SavedRegisters {
        has_xsave: is_x86_feature_detected!("xsave").into(),
        popped: [
            rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
            r.r15, rip, r.cs, r.eflags, r.rsp, r.ss,
        ],
    };
    Some((registers, saved))
}

/// Ends the stub's wait, and gives the thread back its `blocked` signals. If a step fails, the stub does the rest.
pub fn restore_thread(thread: &mut StoppedThread, registers: Registers, blocked: u64, _: StubPlace) {
    let _ = thread.set_blocked_signals(blocked).and_then(|()| thread.set_registers(registers));
}

/// The room that the stub needs for the floating-point and vector registers.
pub fn vector_bytes() -> usize {
    const LEGACY_BYTES: usize = 512;
    if is_x86_feature_detected!("xsave") { __cpuid_count(0xd, 0).ebx as usize } else { LEGACY_BYTES }
}

/// With one, the stub's `iretq` would fault.
pub fn has_shadow_stack(status: &Status) -> bool {
    status.text("x86_Thread_features").contains("shstk")
}
