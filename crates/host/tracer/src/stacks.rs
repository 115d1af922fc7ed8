//! Walks the calling stack and gives it an id, which is its hash. The frames are sent to the collector only
//! the first time.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence, fence};
use core::time::Duration;

use leakscan_protocol::{Event, MemoryKind, NativeFrame, SEGMENT_WORDS, StackId};
use leakscan_unwind::{MAX_FRAMES, NativeStack, Registers};

use crate::generation::Generation;
use crate::modules::{self, UNWINDER};
use crate::sys::{self, syscall};
use crate::thread::{self, ThreadState};
use crate::{python, session, state};

const WORKSPACES: usize = 256;
/// The first threads each get a workspace of their own, which saves them an atomic exchange for every walk.
const PRIVATE_WORKSPACES: usize = 32;
/// Later threads share the other workspaces, and try this many first, so that few pages are ever touched.
const USUAL_WORKSPACES: usize = 32;

/// What defining a segment costs both sides, in the sampler's units.
const SEGMENT_EFFORT: u32 = 8;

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

/// Room for one walk, kept off the thread's stack. A thread returns to the same one, where most of
/// its previous walk still holds.
#[repr(C)]
struct Workspace {
    /// How many outer frames of `native` have their hashes in `prefixes`.
    hashed: usize,
    prefixes: Prefixes<MAX_FRAMES>,
    python_prefixes: Prefixes<{ python::MAX_WORDS }>,
    python: python::PythonWorkspace,
    native: NativeStack,
}

/// For each word of a stack, the id of the stack from its outer end to there.
struct Prefixes<const N: usize>([StackId; N]);

impl<const N: usize> Prefixes<N> {
    #[inline(always)]
    fn id_of_prefix(&self, words: usize) -> StackId {
        self.0.get(words.wrapping_sub(1)).copied().unwrap_or(StackId::NONE)
    }

    /// The id of the whole stack, whose first `unchanged` words are as they were last time.
    #[inline(always)]
    fn hash_words(&mut self, words: &[u64], unchanged: usize) -> StackId {
        let kept = unchanged.min(words.len());
        let mut id = self.id_of_prefix(kept);
        for (word, prefix) in words.iter().skip(kept).zip(self.0.iter_mut().skip(kept)) {
            id = id.extend(*word);
            *prefix = id;
        }
        id
    }

    /// Defines the segments that the collector lacks, and returns how many those were.
    fn send_segments(&self, words: &[u64], generation: Generation, prepare: impl Fn(u64)) -> u32 {
        let id_after = |segments: usize| self.id_of_prefix((segments * SEGMENT_WORDS).min(words.len()));
        let all = words.len().div_ceil(SEGMENT_WORDS);
        let known = (1..=all).rfind(|segments| generation.is_defined(id_after(*segments))).unwrap_or(0);
        for (index, words) in words.chunks(SEGMENT_WORDS).enumerate().skip(known) {
            words.iter().for_each(|word| prepare(*word));
            session::emit_event(&Event::Segment { id: id_after(index + 1), outer: id_after(index), words });
            generation.mark_defined(id_after(index + 1));
        }
        (all - known) as u32
    }
}

/// The calling thread's native stack. Empty in the unlikely event that no workspace is free.
pub struct StackWalk(Option<&'static WorkspaceSlot>);

impl StackWalk {
    /// Walks from the caller. The thread must be muted.
    #[inline(always)]
    pub fn from_here() -> Self {
        let thread = thread::current();
        let mut walk = Self(claim_workspace(thread));
        if let Some(workspace) = walk.workspace() {
            let unchanged =
                UNWINDER.walk(Registers::here(), thread::stack_bounds(thread), &mut workspace.native);
            workspace.hashed = workspace.hashed.min(unchanged);
        }
        walk
    }

    #[inline(always)]
    fn workspace(&mut self) -> Option<&mut Workspace> {
        // SAFETY: this value holds the slot's `busy` flag.
        self.0.map(|slot| unsafe { &mut *slot.workspace.get() })
    }

    /// The module of each frame, innermost first.
    pub fn modules(&mut self) -> impl Iterator<Item = u16> {
        let words = self.workspace().map(|workspace| workspace.native.words()).unwrap_or_default();
        words.iter().rev().map(|word| NativeFrame(*word).module())
    }

    /// The module that called the hook.
    pub fn calling_module(&mut self) -> Option<u16> {
        self.modules().find(|module| *module != modules::shim_index())
    }

    /// Adds the Python frames, and gives the id for events to carry and the effort that it took.
    #[inline(always)]
    pub fn intern_stack(mut self, memory: MemoryKind) -> (StackId, u32) {
        let creator = crate::waiters::origin(thread::current(), memory);
        let Some(workspace) = self.workspace() else { return (StackId::NONE, 0) };
        let Workspace { hashed, prefixes, python_prefixes, python, native } = workspace;
        let (python_words, python_unchanged) = python::python_stack(native, python);
        let native_id = prefixes.hash_words(native.words(), *hashed);
        let python_id = python_prefixes.hash_words(python_words, python_unchanged);
        *hashed = native.words().len();
        let id = StackId(native_id.0 ^ python_id.0.rotate_left(21) ^ creator.0.rotate_left(42))
            .extend(memory as u64);
        let mut effort = 2 + (native.words().len() + python_words.len()) as u32 / 8;
        let generation = Generation::current();
        if !generation.is_defined(id) {
            let segments = prefixes.send_segments(native.words(), generation, |word| {
                modules::send_definition(NativeFrame(word).module())
            }) + python_prefixes.send_segments(python_words, generation, |_| {});
            send_stack(id, memory, native_id, python_id, creator);
            generation.mark_defined(id);
            Generation::refresh_from_collector();
            effort += SEGMENT_EFFORT * (1 + segments);
        }
        (id, effort)
    }
}

impl Drop for StackWalk {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(slot) = self.0 {
            // Pairs with the swap in `try_claim`.
            slot.busy.store(false, Release);
        }
    }
}

#[cold]
fn send_stack(id: StackId, memory: MemoryKind, native: StackId, python: StackId, creator: StackId) {
    let mut name = [0u8; 16];
    if creator != StackId::NONE {
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { syscall!(SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr()) };
    }
    let thread = name.split(|byte| *byte == 0).next().unwrap_or_default();
    session::emit_event(&Event::Stack { id, memory, native, python, creator, thread });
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
        slot.busy.swap(true, SeqCst)
    };
    (!was_busy).then_some(slot)
}

#[inline(always)]
fn claim_workspace(thread: &ThreadState) -> Option<&'static WorkspaceSlot> {
    try_claim(thread.workspace.get().wrapping_sub(1)).or_else(|| claim_another(thread))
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
