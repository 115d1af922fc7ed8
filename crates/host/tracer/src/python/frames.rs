//! Reads the calling thread's Python frames, and places each inside the native frame that runs it.

use core::mem::take;
use core::ops::ControlFlow;

use leakscan_cpython::FrameStep;
use leakscan_protocol::{NativeFrame, PythonWord};
use leakscan_unwind::NativeStack;

use super::interpreter::{self, Interpreter};
use super::{codes, injection, teardown};

/// The most words in a Python stack. A deeper one loses its outermost frames.
pub const MAX_WORDS: usize = 1024;

/// Room for one Python stack. Valid when zeroed, and not always used by the same thread.
pub struct PythonWorkspace {
    /// Written from the end.
    room: [u64; MAX_WORDS],
    previous: [u64; MAX_WORDS],
    previous_len: usize,
}

impl PythonWorkspace {
    /// The stack that was written from `start` on, and how many of its outermost words are as in the
    /// previous one.
    #[inline(always)]
    fn finish_stack(&mut self, start: usize) -> (&[u64], usize) {
        let words = self.room.get(start..).unwrap_or_default();
        let previous = self.previous.iter().take(self.previous_len);
        let unchanged = words.iter().zip(previous).take_while(|(new, old)| new == old).count();
        self.previous.iter_mut().zip(words).skip(unchanged).for_each(|(old, new)| *old = *new);
        self.previous_len = words.len();
        (words, unchanged)
    }
}

/// The calling thread's Python stack as [`PythonWord`]s, outermost first, and how many of those are as
/// in the last one that was not empty.
#[inline(always)]
pub fn python_stack<'a>(native: &NativeStack, workspace: &'a mut PythonWorkspace) -> (&'a [u64], usize) {
    match interpreter::get() {
        Some(python) => read_frames(python, native, workspace),
        None => (&[], 0),
    }
}

#[inline(never)]
fn read_frames<'a>(
    python: &'static Interpreter,
    native: &NativeStack,
    workspace: &'a mut PythonWorkspace,
) -> (&'a [u64], usize) {
    let is_calling = || native.words().iter().any(|word| NativeFrame(*word).module() == python.module);
    if !python.stays_loaded() && !is_calling() {
        return (&[], 0);
    }
    // SAFETY: it is loaded.
    let Some(thread) = (unsafe { teardown::current_thread_state(python) }) else { return (&[], 0) };
    injection::request_injection(python);
    super::holder_scan::request_scan(python, thread);

    let mut words = StackWriter {
        room: &mut workspace.room,
        minor: python.layout.version.minor,
        // SAFETY: it is loaded.
        codes_are_watched: unsafe { codes::is_dealloc_hooked(python) },
        needs_anchor: false,
        calls: NativeCalls { python, native, unclaimed: native.words().len() },
    };
    // SAFETY: the state is this thread's, and finalization waits for walks in progress.
    unsafe {
        python.layout.walk_frames(
            thread,
            python.api.code_type,
            #[inline(always)]
            |step| words.push_step(step),
        );
    }
    let start = words.room.len();
    workspace.finish_stack(start)
}

/// A stack being written from its inner end, which is the end of the workspace.
struct StackWriter<'a> {
    room: &'a mut [u64],
    minor: u8,
    codes_are_watched: bool,
    needs_anchor: bool,
    calls: NativeCalls<'a>,
}

impl StackWriter<'_> {
    #[inline(always)]
    fn push_step(&mut self, step: FrameStep) -> ControlFlow<()> {
        let word = match step {
            FrameStep::Frame { code, offset, .. } => {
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
                // A frame reaches from its own stack pointer up to its caller's.
                Some(address) => {
                    let pointers = self.native.pointers().get(..self.unclaimed)?;
                    let caller = pointers.iter().rposition(|pointer| *pointer > address as u64)?;
                    Some(caller + 1).filter(|index| *index < self.unclaimed)?
                }
                None => self.native.words().get(..self.unclaimed)?.iter().rposition(|word| {
                    self.python.evaluator.contains(&(NativeFrame(*word).address() as usize))
                })?,
            };
        self.unclaimed = index;
        Some(index)
    }
}
