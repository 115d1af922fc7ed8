//! Reads the Python frames of a thread that waits for this one.

use leakscan_cpython::{CodeBounds, CodeCopy, OtherFrames};
use leakscan_protocol::{NativeFrame, PythonWord};
use leakscan_unwind::CopyWords;

use super::interpreter::{self, Interpreter};
use super::{MAX_WORDS, codes};
use crate::generation::Generation;

const KNOWN_BITS: u32 = 8;
/// A code object is read again after this long, since another may have taken its address.
const KNOWN_NS: u64 = 4_000_000;

/// Room for that stack. Valid when zeroed.
pub struct OtherPythonStack {
    /// Written from the end.
    words: [u64; MAX_WORDS],
    frames: OtherFrames,
    known: [KnownCode; 1 << KNOWN_BITS],
    code: CodeCopy,
}

#[derive(Clone, Copy)]
struct KnownCode {
    address: usize,
    until_ns: u64,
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
        copy(state_at, &mut state).then_some(())?;
        self.frames.start(python.layout, state[0] as usize, copy);
        for _ in 1..MAX_WORDS {
            if self.frames.is_done() {
                break;
            }
            let Some(frame) = self.frames.step(python.layout, copy) else { continue };
            let code = self.code_at(python, frame.code, now_ns, copy)?;
            if let offset @ Some(_) = frame.offset(code.bounds) {
                start -= 1;
                *self.words.get_mut(start)? = PythonWord::Frame { code: code.id, offset }.encode();
            }
        }
        *self.words.get_mut(start - 1)? = PythonWord::Anchor(0).encode();
        Some(start - 1)
    }

    fn code_at(
        &mut self,
        python: &Interpreter,
        address: usize,
        now_ns: u64,
        copy: &mut impl CopyWords,
    ) -> Option<KnownCode> {
        let known =
            &mut self.known[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - KNOWN_BITS)];
        if known.address != address || now_ns >= known.until_ns {
            let (code, bounds) = self.code.fill(python.layout, python.api.code_type, address, copy)?;
            let id = codes::id_of(codes::send_definition(
                code,
                python.layout.version.minor,
                Generation::current(),
            ));
            *known = KnownCode { address, until_ns: now_ns + KNOWN_NS, id, bounds };
        }
        Some(*known)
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
