//! Makes the copy-on-write copy of the process in which holders are looked for.
//!
//! The host stands still only while the kernel copies its page tables. The copy comes from a raw `clone`
//! with no exit signal, so no `atfork` handler runs, no `SIGCHLD` comes and the host's `wait` does not see it.

mod copy;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use leakscan_holders::Moment;
use leakscan_protocol::{Event, Wanted};

use crate::sys::{self, syscall};
use crate::{arch, python, session, state, thread};

/// The copies that have not been reaped. Valid when zeroed.
pub(crate) struct Copies {
    /// Taken with acquire by the one thread that may use the rest, and given back with release.
    is_busy: AtomicBool,
    /// More than the collector asks for at once.
    pids: [AtomicU32; 16],
}

impl Copies {
    /// Does nothing while another thread is at it, or in a `vfork` child.
    fn exclusively(action: impl FnOnce(&'static Self)) {
        let (_errno, copies) = (sys::KeepErrno::new(), &state::current().copies);
        if !session::is_vfork_child() && !copies.is_busy.swap(true, Acquire) {
            let _blocked = sys::BlockSignals::new();
            action(copies);
            copies.is_busy.store(false, Release);
        }
    }

    fn reap(&self, options: libc::c_int) {
        for slot in self.pids.iter().filter(|slot| slot.load(Relaxed) != 0) {
            // SAFETY: it writes nothing. The flag keeps it from any child that the host can wait for.
            if unsafe { syscall!(SYS_wait4, slot.load(Relaxed), 0, libc::__WCLONE | options, 0) } != 0 {
                slot.store(0, Relaxed);
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.pids.iter().all(|slot| slot.load(Relaxed) == 0)
    }
}

#[inline(always)]
fn wanted() -> Wanted {
    session::holder_request().map_or(Wanted::Nothing, |(request, _)| request.wanted())
}

#[inline(always)]
pub(crate) fn is_copy_wanted() -> bool {
    matches!(wanted(), Wanted::QuietCopy | Wanted::AnyCopy)
}

/// Does what the collector wants, if anything. Safe in any hook, and keeps `errno`.
#[inline(always)]
pub fn poll() {
    if wanted() != Wanted::Nothing {
        respond();
    }
}

#[cold]
#[inline(never)]
fn respond() {
    let _errno = sys::KeepErrno::new();
    match wanted() {
        Wanted::Nothing => {}
        Wanted::Reaping => Copies::exclusively(|copies| {
            let request = session::holder_request();
            if request.is_some_and(|(request, _)| request.change_wanted(Wanted::Reaping, Wanted::Nothing)) {
                copies.reap(libc::WNOHANG);
            }
        }),
        Wanted::QuietCopy if python::scannable_runtime().is_some() => python::queue_copy(),
        // SAFETY: this moment promises nothing.
        Wanted::QuietCopy | Wanted::AnyCopy => unsafe { take_copy(Moment::Busy) },
    }
}

/// Like [`poll`], after the collector has acknowledged a marker.
pub(crate) fn after_marker() {
    if wanted() == Wanted::QuietCopy && python::scannable_runtime().is_some() {
        python::copy_after_marker();
    } else {
        poll();
    }
}

/// Makes a copy if one is wanted, and returns only in the host.
///
/// # Safety
/// At a quiet moment, the caller holds the GIL and the cycle collector could run.
pub(crate) unsafe fn take_copy(moment: Moment) {
    let Some((request, run)) = session::holder_request() else { return };
    Copies::exclusively(|copies| {
        copies.reap(libc::WNOHANG);
        let Some(slot) = copies.pids.iter().find(|slot| slot.load(Relaxed) == 0) else { return };
        let take = |wanted| request.change_wanted(wanted, Wanted::Nothing);
        if !take(Wanted::QuietCopy) && !take(Wanted::AnyCopy) {
            return;
        }
        let _muted = thread::mute_recording();
        let (began, runtime) = (sys::now(), python::scannable_runtime());
        let orders =
            copy::Orders { request, run, number: request.copies.fetch_add(1, Relaxed).wrapping_add(1) };
        // The copy overwrites every frame inside this one, so a walk of its stack must begin here.
        let (registers, mut cloned) = (arch::registers_here(), -libc::EAGAIN);
        let mut is_copy = || {
            let flags = copy::clone_flags();
            // SAFETY: the copy goes straight to `copy`, which takes no lock and never returns.
            cloned = match unsafe { arch::raw_fork(flags) } {
                -1 => -sys::errno(),
                pid => pid,
            };
            if cloned == 0 {
                // SAFETY: this is the fresh copy.
                unsafe { copy::leave_host(orders, flags) };
            }
            cloned == 0
        };
        // SAFETY: the caller's promise.
        if let Some(objects) = unsafe { leakscan_holders::stop_and_copy(runtime, moment, &mut is_copy) } {
            // SAFETY: this is the copy.
            unsafe { copy::serve(orders, runtime, objects) };
        }
        let (pid, error) = (cloned.max(0) as u32, cloned.min(0).unsigned_abs());
        slot.store(pid, Relaxed);
        session::emit_event(&Event::Snapshot {
            number: orders.number,
            pid,
            error,
            pause_ns: sys::now().saturating_sub(began).as_nanos() as u64,
            has_python: python::is_present(),
            registers: &registers,
        });
        run.wake_collector();
    });
}

/// Reaps the copies that have ended, so that the host's exit leaves no zombie to a parent that never waits.
pub(crate) fn reap_copies() {
    if !state::current().copies.is_empty() {
        Copies::exclusively(|copies| copies.reap(libc::WNOHANG));
    }
}

/// Ends all copies before an `exec`, after which the kernel would tell the new program of their exit.
pub(crate) fn end_copies() {
    if !state::current().copies.is_empty() {
        Copies::exclusively(|copies| {
            // What is left after this is still a child of this process, so its pid has not been reused.
            copies.reap(libc::WNOHANG);
            for pid in copies.pids.iter().map(|slot| slot.load(Relaxed)).filter(|pid| *pid != 0) {
                // SAFETY: it touches no memory.
                unsafe { syscall!(SYS_kill, pid, libc::SIGKILL) };
            }
            copies.reap(0);
        });
    }
}
