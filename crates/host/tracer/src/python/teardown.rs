//! Notices that Python is finalizing, which matters twice.
//!
//! First, the collector must hear of it before the objects are freed, or the leak would seem to go away.
//! Second, finalization frees the frames of daemon threads, which may be walking those frames inside
//! `malloc`. So the first recorded release after finalization begins tells the collector, and waits for the
//! walks in progress.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::injection;
use super::interpreter::{self, Interpreter};
use crate::{session, stacks, state, sys};

/// Set with release once the waiting is over, and read with acquire before `is_finalizing`.
static HANDLED: AtomicBool = AtomicBool::new(false);

/// The calling thread's `PyThreadState`, unless it has none or Python is finalizing. The state stays valid
/// for as long as the thread holds its workspace, since finalization waits for that.
///
/// # Safety
/// The interpreter is still loaded.
#[inline(always)]
pub unsafe fn current_thread_state(python: &Interpreter) -> Option<usize> {
    let was_finalized = HANDLED.load(Acquire);
    // SAFETY: neither needs the GIL or an initialized interpreter.
    let thread = unsafe { if python.is_finalizing() { 0 } else { (python.api.this_thread)() } };
    if thread == 0 {
        return None;
    }
    crate::thread::current().waiters.python_state.set(thread);
    if was_finalized {
        HANDLED.store(false, Relaxed);
        injection::expect_new_interpreter();
    }
    // Mark the state as recorded even if it was not sampled, so that freeing it calls `before_release`.
    if !state::current().sampled.holds(thread) {
        state::current().sampled.insert(thread, Default::default());
    }
    Some(thread)
}

/// Called before the release of a block or a mapping is recorded.
#[inline(always)]
pub fn before_release() {
    if let Some(python) = interpreter::get()
        && python.stays_loaded()
        && !HANDLED.load(Acquire)
        // SAFETY: it is loaded.
        && unsafe { python.is_finalizing() }
    {
        handle_finalization();
    }
}

/// Threads that race here all wait, as any of them may be the one that finalizes.
#[cold]
#[inline(never)]
fn handle_finalization() {
    let _errno = sys::KeepErrno::new();
    stacks::wait_for_walks();
    super::functions::notice_missing_function();
    session::report_teardown();
    HANDLED.store(true, Release);
}
