//! Epochs from what the host prints on its standard output and error.
//!
//! Text must be seen when it is printed, not when a buffer is flushed. C's buffers are flushed past the
//! hooks. Python's are flushed through `write`, so its text comes by twice, and `python` sorts that out.

mod calls;
mod format;
mod lines;
mod python;

pub use calls::{Content, OutputTarget, observe_print_call};
pub(crate) use format::format_decimal;
pub(crate) use lines::LinePool;
pub(crate) use python::observe_python_text;

use leakscan_printed_epochs::{Epoch, EpochDetector, Pattern, PrintCall};
use leakscan_protocol::{EpochSource, FixedText};

use crate::once::Once;
use crate::thread::{self, HookState};
use crate::{session, sys};

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Output,
    Error,
}

/// Who was given the text.
#[derive(Clone, Copy, PartialEq)]
enum Layer {
    Libc,
    Python,
}

/// The user's pattern, if there is one. No output is searched until this is set.
static PATTERN: Once<Option<Pattern>> = Once::new();
/// A fork child keeps it, so that a worker's mention of the current epoch does not begin one.
static DETECTOR: EpochDetector = EpochDetector::new();

/// Called once, from the shim's constructor.
pub(crate) fn load_pattern() {
    if let Some(settings) = session::settings() {
        // An empty pattern gives none. The collector has already refused any other that does not parse.
        PATTERN.set(Pattern::parse(settings.epoch_pattern.as_bytes()).ok());
    }
}

/// Searches the text of one call that prints, and emits a marker if it begins an epoch.
#[inline(always)]
fn scan_for_epoch(layer: Layer, stream: Stream, feed: impl FnOnce(&mut PrintCall)) {
    let thread = thread::current();
    let Some(pattern) = PATTERN.get().filter(|_| thread.activity() == HookState::Outside) else { return };
    let search = |lines: &mut lines::Lines| {
        let mut write = DETECTOR.write(&mut lines[layer as usize][stream as usize], pattern.as_ref());
        feed(&mut write);
        let begun = write.finish();
        if layer == Layer::Python && write.has_match() {
            python::note_epoch_line(stream);
        }
        begun
    };
    let begun = {
        let _muted = thread::mute_recording();
        // SAFETY: the thread was outside the hooks.
        unsafe { lines::with_own_lines(thread, search) }.flatten()
    };
    if let Some(epoch) = begun {
        mark_epoch(epoch);
        if layer == Layer::Python {
            // SAFETY: Python's `write` method is called with the GIL, and may itself run any Python code.
            unsafe { crate::python::copy_if_wanted() };
        }
    }
}

#[cold]
fn mark_epoch(epoch: Epoch) {
    let _errno = sys::KeepErrno::new();
    let mut label = FixedText::<32>::EMPTY;
    if let Some(number) = epoch.number {
        label.push(b"Epoch ");
        label.push(format::format_decimal(number, &mut [0; _]));
    }
    session::emit_marker(EpochSource::Output, label.as_bytes());
}
