//! Turns the first Ctrl-C into an orderly end. A second one ends leakscan at once, which the job survives too.

use std::io;
use std::mem::zeroed;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// It guards no data.
static HAS_COME: AtomicBool = AtomicBool::new(false);

pub struct Interrupts(());

impl Interrupts {
    /// Must come before any other thread is started.
    pub fn catch() -> io::Result<Self> {
        // SAFETY: the set and the action are initialized before use.
        let caught = unsafe {
            let (mut caught, mut on_hang_up): (_, libc::sigaction) = (zeroed(), zeroed());
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut on_hang_up);
            let hang_up = (on_hang_up.sa_sigaction != libc::SIG_IGN).then_some(libc::SIGHUP);
            libc::sigemptyset(&mut caught);
            [libc::SIGINT, libc::SIGTERM]
                .into_iter()
                .chain(hang_up)
                .for_each(|it| _ = libc::sigaddset(&mut caught, it));
            libc::pthread_sigmask(libc::SIG_BLOCK, &caught, std::ptr::null_mut());
            // The job would wait for a collector that Ctrl-Z has stopped.
            libc::signal(libc::SIGTSTP, libc::SIG_IGN);
            caught
        };
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            let mut signal = 0;
            // SAFETY: the call reads the set, and writes the number.
            while unsafe { libc::sigwait(&caught, &mut signal) } == 0 {
                if HAS_COME.swap(true, Relaxed) {
                    std::process::exit(128 + signal);
                }
            }
        })?;
        Ok(Self(()))
    }

    pub fn has_come(&self) -> bool {
        HAS_COME.load(Relaxed)
    }
}
