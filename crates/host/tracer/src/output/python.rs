//! Reads the text that Python's standard streams are given, before they buffer it.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_cpython::PyStr;
use leakscan_printed_epochs::MAX_PIECE;

use super::{Layer, Stream, scan_for_epoch};

/// By stream. A fork child inherits these along with Python's buffers. They guard no data.
static HAS_PRINTED_EPOCH_LINE: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

/// Whether `write` would repeat a line about an epoch, and so must not be searched any more. Until then it
/// does no harm to see Python's text twice, and bytes that bypass its stream are still read.
#[inline(always)]
pub(super) fn has_printed_epoch_line(stream: Stream) -> bool {
    HAS_PRINTED_EPOCH_LINE[stream as usize].load(Relaxed)
}

pub(super) fn note_epoch_line(stream: Stream) {
    HAS_PRINTED_EPOCH_LINE[stream as usize].store(true, Relaxed);
}

/// Looks for an epoch in the argument of a stream's `write` method.
pub(crate) fn observe_python_text(stream: Stream, text: PyStr) {
    let text = text.last(MAX_PIECE + 1);
    scan_for_epoch(Layer::Python, stream, |write| {
        if let Some(ascii) = text.as_ascii() {
            return write.feed(ascii);
        }
        // Python's own conversion would keep a copy with the string.
        let (mut bytes, mut piece) = (text.utf8().peekable(), [0; 256]);
        while bytes.peek().is_some() {
            let length = piece.iter_mut().zip(&mut bytes).map(|(slot, byte)| *slot = byte).count();
            write.feed(piece.get(..length).unwrap_or_default());
        }
    });
}
