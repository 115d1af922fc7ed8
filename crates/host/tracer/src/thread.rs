//! What the shim keeps for each thread. It has no destructor, so it is valid to the thread's end.

use core::cell::Cell;

use leakscan_protocol::StackId;
use leakscan_unwind::StackBounds;

use crate::sampler::Countdowns;
use crate::{arch, output, stacks};

/// Valid when zeroed.
#[repr(C)]
pub struct Thread {
    pub countdowns: Countdowns,
    activity: Cell<Activity>,
    /// The stack address at which `activity` began.
    entered_at: Cell<usize>,
    /// Unknown for the main thread, and for threads that bypassed `pthread_create`.
    pub bounds: Cell<StackBounds>,
    /// The stack that started this thread.
    pub creator: Cell<StackId>,
    /// One more than the index of the workspace that it used last.
    pub workspace: Cell<usize>,
    /// Counts calls of `realloc`, so that a caller can tell whether one happened beneath it.
    pub reallocs: Cell<u32>,
    pub output: output::PerThread,
}

/// What the shim is doing on a thread, which decides what a nested hook does. Releases are always
/// recorded, since a missed one would look like a leak.
#[derive(Clone, Copy, Eq, PartialEq)]
#[repr(u8)]
pub enum Activity {
    /// Nothing: hooks record.
    Outside = 0,
    /// Calling the real allocator: its mappings are its regions, and nested blocks are not counted.
    InAllocator,
    /// Recording or working for itself: no new block or mapping is counted.
    Muted,
}

#[inline(always)]
pub fn current() -> &'static Thread {
    // SAFETY: the slot is valid when zeroed and lives as long as the thread, and `Thread` is not `Sync`.
    unsafe { &*arch::thread_slot() }
}

impl Thread {
    #[inline(always)]
    pub fn activity(&self) -> Activity {
        match self.activity.get() {
            Activity::Outside => Activity::Outside,
            _ => self.activity_unless_abandoned(),
        }
    }

    /// A `longjmp` or an exception can leave a hook without ending its activity. The thread is then
    /// further up its stack than where that began.
    #[cold]
    #[inline(never)]
    fn activity_unless_abandoned(&self) -> Activity {
        let (here, entered_at) = (stack_address(), self.entered_at.get());
        let bounds = stacks::bounds(self);
        if bounds.low as usize <= entered_at && entered_at < here && here < bounds.high as usize {
            self.activity.set(Activity::Outside);
        }
        self.activity.get()
    }

    /// Lasts until the result is dropped.
    #[inline(always)]
    pub fn begin(&'static self, activity: Activity) -> Scope {
        let before = self.activity.replace(activity);
        if before == Activity::Outside {
            self.entered_at.set(stack_address());
        }
        Scope { thread: self, before }
    }
}

#[inline(always)]
fn stack_address() -> usize {
    leakscan_unwind::Registers::here().sp as usize
}

/// An [`Activity`] in progress.
pub struct Scope {
    thread: &'static Thread,
    before: Activity,
}

impl Drop for Scope {
    #[inline(always)]
    fn drop(&mut self) {
        self.thread.activity.set(self.before);
    }
}

/// Keeps what this thread allocates out of the trace, until the result is dropped.
#[inline(always)]
pub fn mute() -> Scope {
    current().begin(Activity::Muted)
}
