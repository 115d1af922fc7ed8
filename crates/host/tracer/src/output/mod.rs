//! Epochs from what the host prints on its standard output and error.

mod calls;
mod format;

pub use calls::{Content, Target, observe};

use leakscan_printed_epochs::{Epoch, Pattern, Progress, Write};
use leakscan_protocol::{MarkerSource, Text};

use crate::once::Once;
use crate::thread::{self, Activity};
use crate::{session, sys};

#[derive(Clone, Copy)]
enum Stream {
    Output,
    Error,
}

/// The user's, if any. Nothing is followed until this is set.
static PATTERN: Once<Option<Pattern>> = Once::new();
/// A fork child keeps it, so that a worker's mention of the current epoch does not begin one.
static PROGRESS: Progress = Progress::new();

/// Called once, from the shim's constructor.
pub(crate) fn start() {
    if let Some(settings) = session::settings() {
        // The collector has refused a pattern that makes no sense.
        PATTERN.set(Pattern::parse(settings.epoch_pattern.as_bytes()).ok());
    }
}

/// Follows one call that prints, and marks the epoch that it begins.
#[inline(always)]
fn follow(stream: Stream, feed: impl FnOnce(&mut Write)) {
    let thread = thread::current();
    let Some(pattern) = PATTERN.get().filter(|_| thread.activity() == Activity::Outside) else { return };
    let begun = {
        let _muted = thread::mute();
        // SAFETY: the lines are this thread's, and a signal handler that prints finds it muted.
        let lines = unsafe { &mut *thread.output_lines.get() };
        let mut write = PROGRESS.write(&mut lines[stream as usize], pattern.as_ref());
        feed(&mut write);
        write.finish()
    };
    if let Some(epoch) = begun {
        mark(epoch);
    }
}

#[cold]
fn mark(epoch: Epoch) {
    let _errno = sys::KeepErrno::new();
    let mut label = Text::<32>::EMPTY;
    if let Some(number) = epoch.number {
        label.push(b"Epoch ");
        label.push(format::decimal(number, &mut [0; _]));
    }
    session::marker(MarkerSource::Output, label.as_bytes());
}
