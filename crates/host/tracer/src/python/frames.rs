//! Reads the calling thread's Python frames, and places each inside the native frame that runs it.

use core::mem::take;
use core::ops::ControlFlow;

use leakscan_cpython::FrameStep;
use leakscan_protocol::{NativeFrame, PythonWord, StackId};
use leakscan_unwind::NativeStack;

use super::interpreter::{self, Interpreter};
use super::last_frames::{FrameCursor, LastFrames};
use super::{codes, injection, teardown};
use crate::generation::Generation;

/// The most words in a Python stack. A deeper one loses its outermost frames.
pub const MAX_WORDS: usize = 1024;

/// Room for one Python stack. Valid when zeroed, and not always used by the same thread.
pub struct PythonWorkspace {
    /// The words that a walk reads, written from the end.
    room: [u64; MAX_WORDS],
    /// The last stack that was not empty.
    words: [u64; MAX_WORDS],
    len: usize,
    last_frames: LastFrames,
}

impl PythonWorkspace {
    /// The stack of the first `kept` words of the previous one and those written from `start` on, and how many
    /// of its outermost words are as in the previous one.
    #[inline(always)]
    fn finish_stack(&mut self, kept: usize, start: usize) -> (&[u64], usize) {
        let read = self.room.get(start..).unwrap_or_default();
        let previous = self.words.get(kept..self.len).unwrap_or_default();
        let unchanged = kept + read.iter().zip(previous).take_while(|(new, old)| new == old).count();
        self.words.iter_mut().skip(kept).zip(read).for_each(|(old, new)| *old = *new);
        self.len = kept + read.len();
        (self.words.get(..self.len).unwrap_or_default(), unchanged)
    }
}

/// The calling thread's Python stack as [`PythonWord`]s, outermost first, and how many of those are as
/// in the last one that was not empty. `native_unchanged` counts the native frames that are as in the last call.
#[inline(always)]
pub fn python_stack<'a>(
    native: &NativeStack,
    native_unchanged: usize,
    workspace: &'a mut PythonWorkspace,
) -> (&'a [u64], usize) {
    match interpreter::get() {
        Some(python) => read_frames(python, native, native_unchanged, workspace),
        None => (&[], 0),
    }
}

/// A hash that decides the calling thread's Python stack, given its native one. None where that cannot be told
/// without reading it. The thread must hold a workspace.
#[inline(always)]
pub fn python_fingerprint() -> Option<u64> {
    let (python, thread, destroyed) = watched_thread()?;
    let Some(thread) = thread else { return Some(0) };
    // SAFETY: the state is this thread's, and finalization waits for the workspace.
    let links = unsafe { python.layout.frame_links(thread) }.take(MAX_WORDS);
    // Two hashes take turns, so that each step need not wait for the one before.
    let start = (StackId::NONE, StackId::NONE.extend(destroyed));
    let (first, second) = links.fold(start, |(first, second), link| (second, first.extend(link.position)));
    Some(first.extend(second.0.rotate_left(21)).0)
}

/// The interpreter, the calling thread's state if it has one, and the count of destroyed code objects. None
/// until those are watched.
#[inline(always)]
pub(super) fn watched_thread() -> Option<(&'static Interpreter, Option<usize>, u64)> {
    let python = interpreter::get().filter(|python| python.stays_loaded())?;
    // SAFETY: it is loaded.
    unsafe { codes::count_destroyed(python).map(|destroyed| (python, enter_thread(python), destroyed)) }
}

/// The calling thread's state, if it has one. This is also a moment to ask the interpreter for a call.
///
/// # Safety
/// The interpreter is still loaded.
#[inline(always)]
unsafe fn enter_thread(python: &'static Interpreter) -> Option<usize> {
    // SAFETY: the caller's promise.
    let thread = unsafe { teardown::current_thread_state(python) }?;
    injection::request_injection(python);
    Some(thread)
}

#[inline(never)]
fn read_frames<'a>(
    python: &'static Interpreter,
    native: &NativeStack,
    native_unchanged: usize,
    workspace: &'a mut PythonWorkspace,
) -> (&'a [u64], usize) {
    let is_calling = || native.words().iter().any(|word| NativeFrame(*word).module() == python.module);
    // SAFETY: it is loaded.
    let thread = (python.stays_loaded() || is_calling()).then(|| unsafe { enter_thread(python) });
    let Some(thread) = thread.flatten() else {
        workspace.last_frames.forget();
        return (&[], 0);
    };
    // SAFETY: it is loaded.
    let destroyed = unsafe { codes::count_destroyed(python) };
    let context = destroyed.map(|count| count ^ Generation::current().0);
    let mut words = StackWriter {
        room: &mut workspace.room,
        // SAFETY: the state is this thread's, and finalization waits for walks in progress.
        cursor: unsafe { workspace.last_frames.follow_chain(python.layout, thread, context) },
        native_unchanged,
        kept: 0,
        minor: python.layout.version.minor,
        codes_are_watched: destroyed.is_some(),
        needs_anchor: false,
        calls: NativeCalls { python, native, unclaimed: native.words().len() },
    };
    // SAFETY: as above.
    unsafe {
        python.layout.walk_frames(
            thread,
            python.api.code_type,
            #[inline(always)]
            |step| words.push_step(step),
        );
    }
    let (kept, start) = (words.kept, words.room.len());
    words.cursor.finish((start > 0).then_some(kept + MAX_WORDS - start), kept > 0);
    workspace.finish_stack(kept, start)
}

/// A stack being written from its inner end, which is the end of the workspace.
struct StackWriter<'a> {
    room: &'a mut [u64],
    cursor: FrameCursor<'a>,
    native_unchanged: usize,
    /// The number of the previous stack's words that complete this one.
    kept: usize,
    minor: u8,
    codes_are_watched: bool,
    needs_anchor: bool,
    calls: NativeCalls<'a>,
}

impl StackWriter<'_> {
    #[inline(always)]
    fn push_step(&mut self, step: FrameStep) -> ControlFlow<()> {
        let word = match step {
            FrameStep::Frame { code, offset, frame } => {
                // Anchors count native frames, so those further out must be unchanged too.
                if let Some(words) = self.cursor.advance_to(frame)
                    && self.calls.unclaimed <= self.native_unchanged
                    && words < self.room.len()
                {
                    self.kept = words;
                    return ControlFlow::Break(());
                }
                self.cursor.note_word(MAX_WORDS - self.room.len());
                self.needs_anchor = true;
                PythonWord::Frame { code: codes::code_id(code, self.minor, self.codes_are_watched), offset }
            }
            FrameStep::Entry(address) => {
                match (self.calls.claim_next_call(address), take(&mut self.needs_anchor)) {
                    (Some(index), true) => PythonWord::Anchor(index as u32),
                    _ => return ControlFlow::Continue(()),
                }
            }
        };
        let Some(slot) = self.room.split_off_last_mut() else { return ControlFlow::Break(()) };
        *slot = word.encode();
        ControlFlow::Continue(())
    }
}

/// Finds the native frames of the interpreter's loop, from the innermost outwards. The outer end cannot be
/// trusted: deep stacks are cut there, and a greenlet's stack goes on into its parent's.
struct NativeCalls<'a> {
    python: &'a Interpreter,
    native: &'a NativeStack,
    /// This many of the outermost frames are left.
    unclaimed: usize,
}

impl NativeCalls<'_> {
    /// The index of the next native call of the interpreter. With an `address`, that is the call whose
    /// stack frame holds it.
    #[inline(always)]
    fn claim_next_call(&mut self, address: Option<usize>) -> Option<usize> {
        let index =
            match address {
                Some(address) => self.native.frame_holding(address as u64, self.unclaimed)?,
                None => self.native.words().get(..self.unclaimed)?.iter().rposition(|word| {
                    self.python.evaluator.contains(&(NativeFrame(*word).address() as usize))
                })?,
            };
        self.unclaimed = index;
        Some(index)
    }
}
