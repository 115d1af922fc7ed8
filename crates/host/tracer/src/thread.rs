//! What the shim keeps for each thread. It has no destructor, so it is valid to the thread's end.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leakscan_protocol::StackId;
use leakscan_sampler::Countdowns;
use leakscan_unwind::{Registers, StackBounds};

use crate::{arch, session, stacks};

/// Valid when zeroed. It must stay small: glibc puts it at the top of each thread's stack, so it adds to what
/// a leaked thread keeps.
#[repr(C)]
pub(crate) struct ThreadState {
    pub countdowns: Countdowns,
    activity: Cell<HookState>,
    /// The stack address at which `activity` began.
    entered_at: Cell<u64>,
    /// Unknown for the main thread, and for threads that bypassed `pthread_create`.
    pub bounds: Cell<StackBounds>,
    /// The stack that started this thread.
    pub creator: Cell<StackId>,
    pub waiters: crate::waiters::PerThread,
    /// One more than the index of the workspace that it used last.
    pub workspace: Cell<usize>,
    pub last_stack: crate::stacks::LastStack,
    /// Counts calls of `realloc`, so that a caller can tell whether one happened beneath it.
    pub reallocs: Cell<u32>,
    /// One more than the index of the slot that has its unfinished lines of output.
    pub line_slot: Cell<u8>,
    /// The attach in which its creator and role were set.
    pub adopted_in: Cell<u16>,
    nested_hooks: Cell<u8>,
}

const _: () = assert!(size_of::<ThreadState>() <= 768);

arch::define_thread_slot!(ThreadState);

/// What the shim is doing on a thread, which decides what a nested hook does. Releases are always
/// recorded, since a missed one would look like a leak.
#[derive(Clone, Copy, Eq, PartialEq)]
#[repr(u8)]
pub(crate) enum HookState {
    /// Nothing: hooks record.
    Outside = 0,
    /// Calling the real allocator: its mappings are its regions, and nested blocks are not counted.
    InAllocator,
    /// Recording or working for itself: no new block or mapping is counted.
    Muted,
}

#[inline(always)]
pub(crate) fn current() -> &'static ThreadState {
    // SAFETY: the slot is valid when zeroed and lives as long as the thread, and `ThreadState` is not `Sync`.
    unsafe { &*arch::thread_slot().cast() }
}

impl ThreadState {
    /// The calling function must not have begun one itself.
    #[inline(always)]
    pub fn activity(&self) -> HookState {
        match self.activity.get() {
            HookState::Outside => HookState::Outside,
            _ => self.activity_unless_abandoned(Registers::here()),
        }
    }

    /// A `longjmp` or an exception can leave a hook without ending its activity. That shows at once in a later
    /// hook that is no deeper. From further in only a walk can tell, and since hooks often do nest, few get one.
    #[cold]
    #[inline(never)]
    fn activity_unless_abandoned(&self, hook: Registers) -> HookState {
        const NESTED_HOOKS_PER_WALK: u8 = 16;
        self.nested_hooks.set((self.nested_hooks.get() + 1) % NESTED_HOOKS_PER_WALK);
        let (StackBounds { low, high }, entered_at) = (stack_bounds(self), self.entered_at.get());
        let may_walk = || self.nested_hooks.get() == 0 && session::settings().is_some();
        if [entered_at, hook.sp].iter().all(|address| (low..high).contains(address))
            && (entered_at <= hook.sp || may_walk() && stacks::is_outside_calling_hooks(hook, entered_at))
        {
            self.activity.set(HookState::Outside);
        }
        self.activity.get()
    }

    /// Lasts until the result is dropped.
    #[inline(always)]
    pub fn begin_activity(&'static self, activity: HookState) -> ActivityGuard {
        let before = self.activity.replace(activity);
        if before == HookState::Outside {
            self.entered_at.set(Registers::here().sp);
        }
        ActivityGuard { thread: self, before }
    }
}

/// An [`HookState`] in progress.
pub(crate) struct ActivityGuard {
    thread: &'static ThreadState,
    before: HookState,
}

impl Drop for ActivityGuard {
    #[inline(always)]
    fn drop(&mut self) {
        self.thread.activity.set(self.before);
    }
}

/// Keeps what this thread allocates out of the trace, until the result is dropped.
#[inline(always)]
pub(crate) fn mute_recording() -> ActivityGuard {
    current().begin_activity(HookState::Muted)
}

static MAIN_LOW: AtomicU64 = AtomicU64::new(0);
static MAIN_HIGH: AtomicU64 = AtomicU64::new(0);

/// Learns where the main thread's stack is.
pub(crate) fn find_main_stack() {
    /// The kernel places no mapping this close to the top of the main stack, whatever the stack's limit.
    const RESERVED_FOR_STACK: u64 = 128 << 20;
    unsafe extern "C" {
        static __libc_stack_end: u64;
    }
    // SAFETY: the loader set it before any of the shim's code could run.
    let high = unsafe { __libc_stack_end };
    MAIN_LOW.store(high.saturating_sub(RESERVED_FOR_STACK), Relaxed);
    MAIN_HIGH.store(high, Relaxed);
}

/// The thread's stack if known, else the main one. A stack pointer outside it is not trusted.
#[inline(always)]
pub(crate) fn stack_bounds(thread: &ThreadState) -> StackBounds {
    match thread.bounds.get() {
        StackBounds { high: 0, .. } => {
            StackBounds { low: MAIN_LOW.load(Relaxed), high: MAIN_HIGH.load(Relaxed) }
        }
        known => known,
    }
}

/// Counts a call of `realloc` on this thread.
#[inline(always)]
pub fn count_realloc() {
    let reallocs = &current().reallocs;
    reallocs.set(reallocs.get().wrapping_add(1));
}
