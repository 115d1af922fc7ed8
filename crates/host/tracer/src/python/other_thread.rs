//! Reads the Python frames of a thread that waits for this one.

use core::cell::Cell;

use leakscan_cpython::{CodeBounds, CodeCopy, OtherFrames};
use leakscan_protocol::{NativeFrame, PythonWord};
use leakscan_table::{Table, mix};
use leakscan_unwind::CopyWords;

use super::interpreter::{self, Interpreter};
use super::{MAX_WORDS, codes};
use crate::generation::Generation;

const KNOWN_CODES: usize = 256;
const KNOWN_NS: u64 = 250_000_000;

/// Room for that stack. Valid when zeroed.
pub struct OtherPythonStack {
    /// Written from the end.
    words: [u64; MAX_WORDS],
    frames: OtherFrames,
    /// Reading a code object takes seven system calls.
    known: Table<Cell<KnownCode>, KNOWN_CODES>,
    code: CodeCopy,
}

#[derive(Clone, Copy)]
struct KnownCode {
    /// A hash of its address and of the context in which it was read.
    key: u64,
    id: u64,
    bounds: CodeBounds,
}

impl OtherPythonStack {
    /// The [`PythonWord`]s, outermost first, of the thread that keeps the address of its `PyThreadState` at
    /// `state_at`. The first is left for [`anchor_frames`] to fill in.
    pub fn read(&mut self, state_at: u64, now_ns: u64, copy: &mut impl CopyWords) -> &[u64] {
        let start = interpreter::get().and_then(|python| self.write_words(python, state_at, now_ns, copy));
        self.words.get(start.unwrap_or(MAX_WORDS)..).unwrap_or_default()
    }

    fn write_words(
        &mut self,
        python: &Interpreter,
        state_at: u64,
        now_ns: u64,
        copy: &mut impl CopyWords,
    ) -> Option<usize> {
        let (mut state, mut start) = ([0], MAX_WORDS);
        let began_in = code_context(python, now_ns);
        copy(state_at, &mut state).then_some(())?;
        self.frames.start(python.layout, state[0] as usize, copy);
        for _ in 1..MAX_WORDS {
            if self.frames.is_done() {
                break;
            }
            let Some(frame) = self.frames.step(python.layout, copy) else { continue };
            let known = self.find_code(frame.code, code_context(python, now_ns));
            // Its code may have been destroyed since the look began. The new entry is then never found.
            let code = known.or_else(|| self.read_code(python, frame.code, began_in, copy))?;
            if let offset @ Some(_) = frame.offset(code.bounds) {
                start -= 1;
                *self.words.get_mut(start)? = PythonWord::Frame { code: code.id, offset }.encode();
            }
        }
        *self.words.get_mut(start - 1)? = PythonWord::Anchor(0).encode();
        Some(start - 1)
    }

    fn find_code(&self, address: usize, context: u64) -> Option<KnownCode> {
        let key = mix(context, address as u64);
        Some(self.known.find(key, |entry| Some(entry.get()).filter(|known| known.key == key))?.1)
    }

    fn read_code(
        &mut self,
        python: &Interpreter,
        address: usize,
        context: u64,
        copy: &mut impl CopyWords,
    ) -> Option<KnownCode> {
        let key = mix(context, address as u64);
        let (code, bounds) = self.code.fill(python.layout, python.api.code_type, address, copy)?;
        let fingerprint = codes::send_definition(code, python.layout.version.minor, Generation::current());
        let known = KnownCode { key, id: codes::id_of(fingerprint), bounds };
        self.known.make_room(key, |entry| entry.get().key == 0).1.set(known);
        Some(known)
    }
}

/// While this stays the same, an address stands for the same code, which the collector knows. The time is part of
/// it, since a frame that is garbage may lead to code that is dead.
fn code_context(python: &Interpreter, now_ns: u64) -> u64 {
    // SAFETY: it is loaded.
    match python.stays_loaded().then(|| unsafe { codes::count_destroyed(python) }).flatten() {
        Some(destroyed) => mix(Generation::current().0 ^ (now_ns / KNOWN_NS), destroyed),
        None => now_ns,
    }
}

/// Places all those frames inside the innermost native frame that runs Python. Without one there are none.
pub fn anchor_frames<'a>(words: &'a mut [u64], native: &[u64]) -> &'a [u64] {
    let is_evaluator = |word: &u64| {
        interpreter::get()
            .is_some_and(|python| python.evaluator.contains(&(NativeFrame(*word).address() as usize)))
    };
    let (Some(first), Some(index)) = (words.first_mut(), native.iter().rposition(is_evaluator)) else {
        return &[];
    };
    *first = PythonWord::Anchor(index as u32).encode();
    words
}
