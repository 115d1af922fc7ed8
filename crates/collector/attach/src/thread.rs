//! One thread, stopped with `ptrace`. The process's other threads run on.

use std::io;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options, regset::NT_PRSTATUS};
use nix::unistd::Pid;

use crate::arch::{BeforeStop, Registers};
use crate::status::Status;
use crate::{Refusal, access};

const POLL: Duration = Duration::from_micros(50);
const INTERRUPTED: i32 = libc::PTRACE_EVENT_STOP << 8 | libc::SIGTRAP;
const AT_SYSTEM_CALL: i32 = 0x80 | libc::SIGTRAP;

/// It goes on when this is dropped, and also if this process dies.
pub struct StoppedThread {
    pub id: Pid,
    /// Why it is stopped, as `waitid` says it.
    stop: i32,
}

impl StoppedThread {
    /// With its status. None if the thread has ended.
    pub fn stop(pid: u32, id: u32) -> Result<Option<(Self, Status)>, Refusal> {
        let living = || Status::read(format!("{pid}/task/{id}")).filter(|status| !status.is_dead());
        let thread = Pid::from_raw(id as i32);
        let before = BeforeStop::note(thread);
        // Without this option, a stop at a system call would turn into a fatal signal if this process died.
        match ptrace::seize(thread, Options::PTRACE_O_TRACESYSGOOD) {
            Ok(()) => {}
            Err(Errno::ESRCH) => return Ok(None),
            Err(_) => return living().map_or(Ok(None), |status| Err(access::explain_denial(&status))),
        }
        let _ = ptrace::interrupt(thread);
        let Some(stop) = wait_for_stop(thread) else { return Ok(None) };
        let stopped = Self { id: thread, stop };
        before.resume_wait(&stopped);
        // The id may have gone to a thread of another process.
        Ok(living().map(|status| (stopped, status)))
    }

    /// False if it is about to get a signal, or its whole process has been stopped.
    pub fn is_undisturbed(&self) -> bool {
        self.stop == INTERRUPTED
    }

    pub fn registers(&self) -> io::Result<Registers> {
        Ok(Registers::new(ptrace::getregset::<NT_PRSTATUS>(self.id)?, self))
    }

    pub fn set_registers(&self, registers: Registers) -> io::Result<()> {
        Ok(ptrace::setregset::<NT_PRSTATUS>(self.id, registers.general())?)
    }

    pub fn set_blocked_signals(&self, mask: u64) -> io::Result<()> {
        // SAFETY: the kernel only reads the mask, whose size it is given.
        let result = unsafe {
            libc::ptrace(libc::PTRACE_SETSIGMASK, self.id.as_raw(), size_of::<u64>(), &raw const mask)
        };
        Ok(Errno::result(result).map(drop)?)
    }

    /// Lets it run until it begins a system call. False if it stopped for something else first.
    pub fn run_to_system_call(&mut self) -> io::Result<bool> {
        ptrace::syscall(self.id, None)?;
        self.wait()?;
        Ok(self.stop == AT_SYSTEM_CALL)
    }

    /// Waits for its next stop, once it has been resumed.
    pub fn wait(&mut self) -> io::Result<()> {
        self.stop = wait_for_stop(self.id).ok_or(Errno::ESRCH)?;
        Ok(())
    }

    /// The signal that it is about to get, or zero. A stop for a signal has that signal's number.
    pub fn signal(&self) -> i32 {
        if self.stop <= libc::SIGRTMAX() { self.stop } else { 0 }
    }
}

impl Drop for StoppedThread {
    fn drop(&mut self) {
        // The thread must still get it.
        let signal = self.signal();
        // SAFETY: it takes no pointers. `nix` has no type for real-time signals.
        if unsafe { libc::ptrace(libc::PTRACE_DETACH, self.id.as_raw(), 0usize, signal as usize) } != 0 {
            // It was killed meanwhile, and its parent hears of that only after its tracer has.
            wait_for_stop(self.id);
        }
    }
}

/// None if the thread has ended instead. A stop is not taken off the kernel's books, so that the signal which it may
/// be for is still delivered if this process dies.
fn wait_for_stop(thread: Pid) -> Option<i32> {
    let wait = |options| {
        // SAFETY: the structure is valid when zeroed, and the call fills it in if it has something to report.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let options = options | libc::WEXITED | libc::WNOHANG | libc::__WALL;
            let is_done = libc::waitid(libc::P_PID, thread.as_raw() as u32, &mut info, options) == 0;
            is_done.then(|| (info.si_code, info.si_status()))
        }
    };
    // A main thread that ends before the others is never reported, so this cannot block.
    for round in 1u32.. {
        match wait(libc::WSTOPPED | libc::WNOWAIT)? {
            (libc::CLD_TRAPPED, stop) => return Some(stop),
            (0, _) if round % 1000 != 0 || Status::read(thread).is_some_and(|status| !status.is_dead()) => {}
            _ => break,
        }
        std::thread::sleep(POLL);
    }
    wait(0);
    None
}
