//! Reads the text that a call of `write`, `printf` or one of their kin is about to print.

use core::ffi::{c_char, c_int};
use core::slice;

use leakscan_loader::is_readable;
use leakscan_printed_epochs::{MAX_PIECE, PrintCall};

use super::{Layer, Stream, format, python, scan_for_epoch};
use crate::arch::{SavedCall, VaList};
use crate::sys;

/// Of a longer vector only the last parts are read.
const MAX_PARTS: usize = 16;

unsafe extern "C" {
    static mut stdout: usize;
    static mut stderr: usize;
}

/// Where a function prints.
#[derive(Clone, Copy)]
pub enum OutputTarget {
    /// Always standard output.
    Stdout,
    /// The descriptor in its first argument.
    Descriptor,
    /// The `FILE` in the argument at this position.
    File(usize),
}

/// What it prints. The numbers are positions of arguments.
#[derive(Clone, Copy)]
pub enum Content {
    /// As for `write`.
    Buffer,
    /// As for `writev`.
    Vector,
    /// As for `fwrite`.
    Items,
    /// One character.
    Character,
    /// A C string.
    String,
    /// A string and a newline.
    Line,
    /// A format, followed by its arguments.
    Format(usize),
    /// A format, followed by a `va_list`.
    FormatList(usize),
}

/// Looks for an epoch in what a call prints, if it prints to standard output or error.
///
/// # Safety
/// `call` was saved by a hook's stub, and `target` and `content` describe its arguments.
#[inline(always)]
pub unsafe fn observe_print_call(call: *const SavedCall, target: OutputTarget, content: Content) {
    // SAFETY: the stub saved the call, and libc defines both streams.
    let (arguments, output, error) = unsafe { ((*call).arguments, stdout, stderr) };
    let stream = match target {
        OutputTarget::Stdout => Stream::Output,
        OutputTarget::Descriptor if arguments[0] as c_int == 1 => Stream::Output,
        OutputTarget::Descriptor if arguments[0] as c_int == 2 => Stream::Error,
        OutputTarget::File(position) if arguments[position] == output => Stream::Output,
        OutputTarget::File(position) if arguments[position] == error => Stream::Error,
        _ => return,
    };
    if matches!(content, Content::Buffer) && python::has_printed_epoch_line(stream) {
        return;
    }
    let [first, second, third, ..] = arguments;
    // SAFETY: stdio is about to read the same memory. What only the kernel would read is probed.
    scan_for_epoch(Layer::Libc, stream, |write| unsafe {
        let string = |position: usize| sys::bytes_of(arguments[position] as *const c_char);
        match content {
            Content::Buffer => feed_probed(write, second, third),
            Content::Vector => feed_vector(write, second, third as c_int),
            Content::Items => write.feed(bytes_at(first, second.wrapping_mul(third))),
            Content::Character => write.feed(&[first as u8]),
            Content::String => write.feed(string(0)),
            Content::Line => [string(0), b"\n"].into_iter().for_each(|piece| write.feed(piece)),
            Content::Format(at) => feed_format(write, string(at), VaList::after_fixed(call, at + 1)),
            Content::FormatList(at) => feed_format(write, string(at), *(arguments[at + 1] as *const VaList)),
        }
    });
}

unsafe fn feed_format(write: &mut PrintCall, text: &[u8], arguments: VaList) {
    // SAFETY: they are what the host gave `printf`.
    unsafe { format::render_format(text, arguments, |piece| write.feed(piece)) }
}

unsafe fn bytes_at<'a>(address: usize, len: usize) -> &'a [u8] {
    if address == 0 || len > isize::MAX as usize {
        return &[];
    }
    // SAFETY: the caller vouches for the range.
    unsafe { slice::from_raw_parts(address as _, len) }
}

/// Checks that the buffer is readable, because `write` answers a bad one with an error and must not crash.
fn feed_probed(write: &mut PrintCall, address: usize, len: usize) {
    // Passing one byte more than `MAX_PIECE` tells the detector that the start of the text is missing.
    let skipped = len.saturating_sub(MAX_PIECE + 1);
    let (address, len) = (address.wrapping_add(skipped), len - skipped);
    if len > 0 && is_readable(address as u64, len as u64) {
        // SAFETY: the kernel could read it.
        write.feed(unsafe { bytes_at(address, len) });
    }
}

fn feed_vector(write: &mut PrintCall, address: usize, count: c_int) {
    let Ok(count) = usize::try_from(count) else { return };
    for index in count.saturating_sub(MAX_PARTS)..count {
        let part = (address as *const libc::iovec).wrapping_add(index);
        if !is_readable(part as u64, size_of::<libc::iovec>() as u64) {
            return;
        }
        // SAFETY: the kernel could read it.
        let part = unsafe { part.read_unaligned() };
        feed_probed(write, part.iov_base as usize, part.iov_len);
    }
}
