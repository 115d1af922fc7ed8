//! The memory that walks use, which is kept off the threads' stacks.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence, fence};
use core::time::Duration;

use leakscan_unwind::{MAX_FRAMES, NativeStack};

use super::prefixes::Prefixes;
use crate::sys::{self, syscall};
use crate::thread::ThreadState;
use crate::{arch, python, state};

const WORKSPACES: usize = 256;
/// The first threads each get a workspace of their own, which saves them an atomic exchange for every walk.
const PRIVATE_WORKSPACES: usize = 32;
/// Later threads share the other workspaces, and try this many first, so that few pages are ever touched.
const USUAL_WORKSPACES: usize = 32;

/// Valid when zeroed.
#[repr(C)]
pub struct WorkspacePool {
    threads_seen: AtomicUsize,
    workspaces: [WorkspaceSlot; WORKSPACES],
}

#[repr(C, align(128))]
struct WorkspaceSlot {
    busy: AtomicBool,
    workspace: UnsafeCell<Workspace>,
}

// SAFETY: only the thread that set `busy` uses the workspace.
unsafe impl Sync for WorkspaceSlot {}

/// Room for one walk. A thread returns to the same one, where most of its previous walk still holds.
#[repr(C)]
pub struct Workspace {
    /// How many outer frames of `native` have their hashes in `prefixes`.
    pub hashed: usize,
    pub prefixes: Prefixes<MAX_FRAMES>,
    pub python_prefixes: Prefixes<{ python::MAX_WORDS }>,
    pub python: python::PythonWorkspace,
    pub native: NativeStack,
}

/// A workspace that the calling thread has to itself. Empty in the unlikely event that none was free.
pub struct Claim(Option<&'static WorkspaceSlot>);

impl Claim {
    #[inline(always)]
    pub fn new(thread: &ThreadState) -> Self {
        Self(try_claim(thread.workspace.get().wrapping_sub(1)).or_else(|| claim_another(thread)))
    }

    #[inline(always)]
    pub fn is_held(&self) -> bool {
        self.0.is_some()
    }

    #[inline(always)]
    pub fn workspace(&mut self) -> Option<&mut Workspace> {
        // SAFETY: this value holds the slot's `busy` flag.
        self.0.map(|slot| unsafe { &mut *slot.workspace.get() })
    }
}

impl Drop for Claim {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(slot) = self.0 {
            // Pairs with the swap in `try_claim`.
            slot.busy.store(false, Release);
        }
    }
}

/// Waits, with a bound, for the walks that other threads have begun. Later ones see what this thread
/// has written: the fence pairs with the swap in `try_claim`.
pub fn wait_for_walks() {
    const TIMEOUT: Duration = Duration::from_secs(1);
    fence(SeqCst);
    if state::current().stacks.threads_seen.load(Relaxed) > 1 {
        let deadline = sys::now() + TIMEOUT;
        for slot in &state::current().stacks.workspaces {
            while slot.busy.load(Acquire) && sys::now() < deadline {
                // SAFETY: it has no arguments.
                unsafe { syscall!(SYS_sched_yield) };
            }
        }
    }
}

#[inline(always)]
fn try_claim(index: usize) -> Option<&'static WorkspaceSlot> {
    let slot = state::current().stacks.workspaces.get(index)?;
    // A private workspace needs no atomic exchange, since only a signal handler on the same thread can find
    // it busy. With Python the exchange is used anyway, since `wait_for_walks` relies on its ordering.
    let was_busy = if index < PRIVATE_WORKSPACES && !python::is_present() {
        let was_busy = slot.busy.load(Relaxed);
        slot.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        was_busy
    } else {
        let was_busy = slot.busy.swap(true, SeqCst);
        // CPython reads whether it is finalizing with a relaxed load.
        arch::fence_after_exchange();
        was_busy
    };
    (!was_busy).then_some(slot)
}

#[cold]
fn claim_another(thread: &ThreadState) -> Option<&'static WorkspaceSlot> {
    const ROUNDS: usize = 100;
    const SHARED: usize = WORKSPACES - PRIVATE_WORKSPACES;
    let turn = state::current().stacks.threads_seen.fetch_add(1, Relaxed);
    let private = Some(turn).filter(|turn| *turn < PRIVATE_WORKSPACES);
    let shared =
        (turn % USUAL_WORKSPACES..).take(ROUNDS * SHARED).map(|index| PRIVATE_WORKSPACES + index % SHARED);
    for index in private.into_iter().chain(shared) {
        if let Some(slot) = try_claim(index) {
            thread.workspace.set(index + 1);
            return Some(slot);
        }
        if index == WORKSPACES - 1 {
            // SAFETY: it has no arguments.
            unsafe { syscall!(SYS_sched_yield) };
        }
    }
    None
}
