//! System calls that a stop interrupts, on x86-64. The kernel decides on a restart after the stop, from the registers.

use nix::unistd::Pid;

use super::Registers;
use crate::moment::SystemCall;
use crate::thread::StoppedThread;

/// The waits that a stop would end if it came just as they began. Here any can be resumed.
pub const FRAGILE_WAITS: [i64; 0] = [];
/// The waits that newer architectures lack.
pub const OLDER_WAITS: [i64; 4] = [libc::SYS_poll, libc::SYS_select, libc::SYS_epoll_wait, libc::SYS_pause];

// The results with which the kernel marks a call that it will restart. No program ever sees them.
const ERESTARTSYS: i64 = -512;
const ERESTARTNOINTR: i64 = -513;
const ERESTARTNOHAND: i64 = -514;
pub const ERESTART_RESTARTBLOCK: i64 = -516;

impl Registers {
    /// The system call that it was blocked in, and will go on with.
    pub fn interrupted_call(&self) -> Option<SystemCall> {
        let r = &self.0;
        let will_restart =
            matches!(r.rax as i64, ERESTARTSYS | ERESTARTNOINTR | ERESTARTNOHAND | ERESTART_RESTARTBLOCK);
        (r.orig_rax as i64 >= 0 && will_restart)
            .then_some(SystemCall { number: r.orig_rax as i64, arguments: [r.rdi, r.rsi, r.rdx, r.r10] })
    }
}

/// What must be noted of a thread before it is stopped, which here is nothing.
pub struct BeforeStop;

impl BeforeStop {
    pub fn note(_: Pid) -> Self {
        Self
    }

    /// A few calls, such as `epoll_wait`, fail with `EINTR` when their thread is merely stopped. This has the kernel
    /// restart them, unless a signal's handler runs.
    pub fn resume_wait(self, thread: &StoppedThread) {
        let Ok(Registers(r)) = thread.registers() else { return };
        let number = r.orig_rax as i64;
        // `close` has done its work even then.
        if number >= 0 && number != libc::SYS_close && r.rax as i64 == -i64::from(libc::EINTR) {
            let _ =
                thread.set_registers(Registers(libc::user_regs_struct { rax: ERESTARTNOHAND as u64, ..r }));
        }
    }
}
