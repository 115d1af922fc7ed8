//! Passes signals on to the command, and keeps them, or a crash, from ending `run` before it.

use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGXCPU, SIGXFSZ,
};
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitId, WaitIdOptions};

/// What users, schedulers and container runtimes send to a job.
const FORWARDED: [i32; 10] =
    [libc::SIGABRT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGWINCH];

/// The thread that forwards signals is the only one that can end `run`. It guards no data.
static IS_ALONE: AtomicBool = AtomicBool::new(false);

/// Signals that are blocked, so that one thread can take them.
#[derive(Clone, Copy)]
pub struct Signals(libc::sigset_t);

/// The thread that forwards signals to the command.
pub struct Forwarding {
    child: Option<Pid>,
    exited: Arc<AtomicBool>,
}

impl Signals {
    /// Must come before any thread is started. The command gets the signal state that `run` got.
    pub fn block_for(command: &mut Command) -> Self {
        // SAFETY: the sets are initialized before use, and the closure makes only async-signal-safe calls.
        unsafe {
            let (mut held, mut before) = (zeroed(), zeroed());
            libc::sigemptyset(&mut held);
            FORWARDED
                .iter()
                .chain(&[SIGCHLD, SIGXFSZ])
                .for_each(|signal| _ = libc::sigaddset(&mut held, *signal));
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut before);
            // If it were ignored, the command's status would be lost.
            let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
            command.pre_exec(move || {
                libc::signal(SIGCHLD, on_child);
                libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
                Ok(())
            });
            Self(held)
        }
    }

    pub fn forward_to(self, child: u32) -> io::Result<Forwarding> {
        let forwarding = Forwarding { child: Pid::from_raw(child as i32), exited: Arc::default() };
        let (child, exited) = (child as i32, forwarding.exited.clone());
        std::thread::Builder::new().name("signals".into()).spawn(move || self.forward(child, &exited))?;
        // SAFETY: the handler makes only system calls.
        unsafe { libc::signal(libc::SIGABRT, end_thread_alone as *const () as usize) };
        Ok(forwarding)
    }

    /// Does the same on the calling thread, and ends `run` as the command ends.
    pub fn forward_until_exit(self, child: u32) -> ! {
        IS_ALONE.store(true, Ordering::SeqCst);
        self.forward(child as i32, &AtomicBool::new(false))
    }

    fn forward(self, child: i32, exited: &AtomicBool) -> ! {
        let leads_session = process::getsid(None) == Ok(process::getpid());
        // SAFETY: the calls get valid pointers, and `kill` gets a pid that is not reaped until `exited` is set.
        unsafe {
            loop {
                let mut info: libc::siginfo_t = zeroed();
                let signal = libc::sigwaitinfo(&self.0, &mut info);
                // The terminal signals the command itself, but a hang-up only the session's leader.
                let is_ours_alone = if info.si_code <= 0 {
                    info.si_pid() != child
                } else {
                    signal == SIGHUP && leads_session
                };
                match signal {
                    SIGCHLD => {
                        reap_orphans(child);
                        if IS_ALONE.load(Ordering::SeqCst) {
                            exit_if_ended(child);
                        }
                    }
                    SIGINT | SIGTERM if exited.load(Ordering::SeqCst) => libc::_exit(128 + signal),
                    _ if FORWARDED.contains(&signal) && is_ours_alone && !exited.load(Ordering::SeqCst) => {
                        libc::kill(child, signal);
                    }
                    _ => {}
                }
            }
        }
    }
}

/// A panic or a failed allocation aborts. But a scheduler takes the end of `run` for the end of the
/// job, and in a container it is. So only that thread ends, and the forwarding one stays until the job ends.
extern "C" fn end_thread_alone(_: i32) {
    IS_ALONE.store(true, Ordering::SeqCst);
    // SAFETY: nothing returns to this thread's frames, and its stack stays mapped.
    unsafe {
        libc::kill(libc::getpid(), SIGCHLD);
        libc::syscall(libc::SYS_exit, 0);
    }
}

/// Takes no lock, since the thread that crashed may hold any.
fn exit_if_ended(child: i32) {
    let mut status = 0;
    // SAFETY: the call fills in the status.
    unsafe {
        if libc::waitpid(child, &mut status, libc::WNOHANG) == child {
            libc::_exit(code_of(ExitStatus::from_raw(status)).into());
        }
    }
}

/// As a shell gives it.
pub fn code_of(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// As PID 1 of a container, `run` inherits every orphan.
fn reap_orphans(child: i32) {
    loop {
        // SAFETY: the call fills in `info`, and with no child ready leaves its pid zero.
        let pid = unsafe {
            let mut info: libc::siginfo_t = zeroed();
            libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
            info.si_pid()
        };
        let Some(orphan) = Pid::from_raw(pid).filter(|_| pid != child) else { return };
        let _ = process::waitid(WaitId::Pid(orphan), WaitIdOptions::EXITED);
    }
}

impl Forwarding {
    /// Waits for the command without reaping it. Afterwards an interrupt ends `run` itself.
    pub fn until_exit(self) {
        let wait = |child| process::waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        while self.child.is_some_and(|child| matches!(wait(child), Err(Errno::INTR))) {}
        self.exited.store(true, Ordering::SeqCst);
    }
}
