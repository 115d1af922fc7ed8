//! System calls that a stop interrupts, on aarch64.
//!
//! The kernel prepares a restart before the stop: it moves the thread back to the call's instruction, puts the first
//! argument back, and forgets the call. So a thread that was waiting looks like one that is about to wait. What the
//! kernel still means to do, it keeps where no tracer can read or restore it.

use std::fs;

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::Registers;
use super::registers::CALL_NUMBER;
use crate::moment::SystemCall;
use crate::status::Status;
use crate::thread::StoppedThread;

/// The waits that a stop would end if it came just as they began. [`BeforeStop::resume_wait`] says why.
pub const FRAGILE_WAITS: [i64; 7] = [
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_accept,
    libc::SYS_accept4,
];
/// The waits that newer architectures lack.
pub const OLDER_WAITS: [i64; 0] = [];
const SLEEPS: &str = "voluntary_ctxt_switches";
const INSTRUCTION_BYTES: u64 = 4;

impl Registers {
    /// The system call that it was blocked in, and will go on with. Or one that it is about to begin.
    pub fn interrupted_call(&self) -> Option<SystemCall> {
        let r = &self.general.regs;
        self.is_at_call
            .then_some(SystemCall { number: r[CALL_NUMBER] as i64, arguments: [r[0], r[1], r[2], r[3]] })
    }
}

/// The call that a thread waited in at the last moment before it was stopped.
pub struct BeforeStop {
    sleeps: u32,
    /// The kernel's description.
    call: String,
}

impl BeforeStop {
    pub fn note(thread: Pid) -> Self {
        let sleeps = Status::read(thread).map_or(0, |status| status.number(SLEEPS));
        Self { sleeps, call: fs::read_to_string(format!("/proc/{thread}/syscall")).unwrap_or_default() }
    }

    /// A few calls, such as `epoll_wait`, fail with `EINTR` when their thread is merely stopped. This has the thread
    /// make them again, unless a signal's handler runs.
    ///
    /// The result has overwritten the first argument, and the kernel shows its copy to no tracer. So that is known only
    /// of the very call that was noted. One that began since then keeps its `EINTR`, as under a debugger.
    pub fn resume_wait(self, thread: &StoppedThread) {
        let Ok(Registers { mut general, .. }) = thread.registers() else { return };
        let (r, hex) = (general.regs, |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        // `close` has done its work even then.
        if r[0] as i64 != -i64::from(libc::EINTR) || r[CALL_NUMBER] as i64 == libc::SYS_close {
            return;
        }
        let noted: Vec<u64> = self.call.split_whitespace().filter_map(hex).collect();
        if let [first, rest @ ..] = &noted[..]
            && rest == [r[1], r[2], r[3], r[4], r[5], general.sp, general.pc]
            && let Some(status) = Status::read(thread.id)
            // The stop counts as one.
            && status.number(SLEEPS).wrapping_sub(self.sleeps) <= 1
            && !is_handler_due(thread, &status, status.bits("SigBlk"))
        {
            (general.regs[0], general.pc) = (*first, general.pc - INSTRUCTION_BYTES);
            let _ = thread.set_registers(Registers { general, is_at_call: true });
        }
    }
}

/// Whether the thread would run a signal's handler if it went on with those signals blocked.
pub fn is_handler_due(thread: &StoppedThread, status: &Status, blocked: u64) -> bool {
    let arriving = if thread.signal() == 0 { 0 } else { 1 << (thread.signal() - 1) };
    (status.bits("SigPnd") | status.bits("ShdPnd") | arriving) & status.bits("SigCgt") & !blocked != 0
}

/// The registers with which the thread's wait ends on time, whenever they are put back. None if it stopped for
/// something else.
///
/// The kernel resumes a wait that has a relative time-out as `restart_syscall`, but says so only once the thread goes
/// on. So the thread enters its call again, and is stopped again. If the wait has ended by then, the thread is at the
/// next instruction, and holds no more locks than before.
pub fn with_time_out_kept(thread: &mut StoppedThread, registers: Registers) -> Option<Registers> {
    let number = registers.interrupted_call().map(|call| call.number);
    if !matches!(number, Some(libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_futex)) {
        return Some(registers);
    }
    thread.run_to_system_call().ok().filter(|has_begun| *has_begun)?;
    ptrace::interrupt(thread.id).and_then(|()| ptrace::cont(thread.id, None)).ok()?;
    thread.wait().ok()?;
    thread.registers().ok().filter(|_| thread.is_undisturbed())
}
