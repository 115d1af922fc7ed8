//! One look at the user's threads, for those that are inside a library.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, fence};
use core::time::Duration;

use leakscan_protocol::{Event, NativeFrame, StackId};
use leakscan_unwind::{MAX_FRAMES, OtherStack};

use super::process_memory::{copy_words, sleeping_at};
use super::user_threads::UserThread;
use crate::generation::Generation;
use crate::modules::{self, UNWINDER};
use crate::python::{self, OtherPythonStack};
use crate::sys::{self, syscall};
use crate::{session, state};

const WORKSPACES: usize = 16;
const VERDICTS: usize = 256;

/// How long a stack stays trusted once its thread was seen asleep in it, and how long other verdicts stand.
const CONFIRMED_NS: u64 = 250_000_000;
const UNCONFIRMED_NS: u64 = 2_000_000;

/// Valid when zeroed.
pub struct Looks {
    /// Whether stacks that were found are real. Racing writers can at worst prolong a verdict.
    verdicts: [Verdict; VERDICTS],
    workspaces: [WorkspaceSlot; WORKSPACES],
}

struct Verdict {
    /// The stack's hash, with the verdict in its lowest bit.
    stack: AtomicU64,
    until_ns: AtomicU64,
}

struct WorkspaceSlot {
    busy: AtomicBool,
    workspace: UnsafeCell<Workspace>,
}

// SAFETY: only the thread that set `busy` uses the workspace.
unsafe impl Sync for WorkspaceSlot {}

struct Workspace {
    native: OtherStack,
    python: OtherPythonStack,
    shared_native: SharedFrames<MAX_FRAMES>,
    shared_python: SharedFrames<{ python::MAX_WORDS }>,
}

/// The outer frames that the waiting threads have in common. Which of them the work is for is not known, so
/// nothing more can be said.
struct SharedFrames<const N: usize> {
    words: [u64; N],
    count: usize,
}

impl<const N: usize> SharedFrames<N> {
    fn words(&self) -> &[u64] {
        self.words.get(..self.count).unwrap_or_default()
    }

    fn add_stack(&mut self, words: &[u64], is_first: bool) {
        self.count = match is_first {
            true => self.words.iter_mut().zip(words).map(|(kept, word)| *kept = *word).count(),
            false => self.words().iter().zip(words).take_while(|(kept, word)| kept == word).count(),
        };
    }
}

pub struct Look {
    slot: &'static WorkspaceSlot,
    library: u16,
    now_ns: u64,
    has_waiter: bool,
}

impl Look {
    /// None if there is no room, or while a library is being unloaded: old words on a stack may point into it.
    pub fn begin(library: u16, now_ns: u64) -> Option<Self> {
        let mut slots = state::current().waiters.looks.workspaces.iter();
        // The swap and the fence pair with those of `drop` and `wait_for_looks`.
        let slot = slots.find(|slot| !slot.busy.load(Relaxed) && !slot.busy.swap(true, Acquire))?;
        fence(SeqCst);
        Some(Self { slot, library, now_ns, has_waiter: false }).filter(|_| !UNWINDER.is_closing())
    }

    /// Adds a thread's stack to the answer if it is inside the library. `is_expected` says that it has to be.
    pub fn try_thread(&mut self, thread: UserThread, is_expected: bool) -> bool {
        // SAFETY: this value holds the slot's `busy` flag.
        let workspace = unsafe { &mut *self.slot.workspace.get() };
        let (library, now_ns) = (self.library, self.now_ns);
        let mut copy = |address, words: &mut [u64]| copy_words(thread.id, address, words);
        let stack = &mut workspace.native;
        let is_inside = stack.find_call(&UNWINDER, thread.top, library, &mut copy)
            && (is_expected || {
                let hash = hash_words(StackId(thread.top), stack.frames()).0 & !1;
                let verdict = &state::current().waiters.looks.verdicts[(hash >> 1) as usize % VERDICTS];
                let known = verdict.stack.load(Relaxed);
                if known & !1 == hash && now_ns < verdict.until_ns.load(Relaxed) {
                    known & 1 != 0
                } else {
                    let asleep = sleeping_at(thread.id);
                    let proof = asleep.and_then(|at| stack.confirm_call(&UNWINDER, at, library, &mut copy));
                    let is_real = proof.unwrap_or_else(|| stack.calls_agree(&UNWINDER, &mut copy));
                    let lasts_ns = if proof == Some(true) { CONFIRMED_NS } else { UNCONFIRMED_NS };
                    verdict.until_ns.store(now_ns + lasts_ns, Relaxed);
                    verdict.stack.store(hash | u64::from(is_real), Relaxed);
                    is_real
                }
            });
        if is_inside {
            let python = workspace.python.read(thread.python_state_at, now_ns, &mut copy);
            workspace.shared_python.add_stack(python, !self.has_waiter);
            workspace.shared_native.add_stack(stack.frames(), !self.has_waiter);
            self.has_waiter = true;
        }
        is_inside
    }

    /// An id for `creator` together with the stack that waits, or `creator` itself if none does.
    pub fn define_answer(&mut self, creator: StackId) -> StackId {
        if !self.has_waiter {
            return creator;
        }
        // SAFETY: this value holds the slot's `busy` flag.
        let Workspace { shared_native, shared_python, .. } = unsafe { &mut *self.slot.workspace.get() };
        let native = shared_native.words();
        let python = python::anchor_frames(
            shared_python.words.get_mut(..shared_python.count).unwrap_or_default(),
            native,
        );
        let (id, generation) =
            (hash_words(hash_words(creator.extend(1), native), python), Generation::current());
        if !generation.is_defined(id) {
            native.iter().for_each(|word| modules::send_definition(NativeFrame(*word).module()));
            session::emit_event(&Event::Waiter { id, creator, native, python });
            generation.mark_defined(id);
        }
        id
    }
}

impl Drop for Look {
    fn drop(&mut self) {
        self.slot.busy.store(false, Release);
    }
}

fn hash_words(start: StackId, words: &[u64]) -> StackId {
    words.iter().fold(start, |id, word| id.extend(*word))
}

/// Waits, with a bound, for the looks that began before the unwinder was told of a `dlclose`.
pub fn wait_for_looks() {
    const TIMEOUT: Duration = Duration::from_secs(1);
    let (_errno, deadline) = (sys::KeepErrno::new(), sys::now() + TIMEOUT);
    fence(SeqCst);
    for slot in &state::current().waiters.looks.workspaces {
        while slot.busy.load(Acquire) && sys::now() < deadline {
            // SAFETY: it has no arguments.
            unsafe { syscall!(SYS_sched_yield) };
        }
    }
}
