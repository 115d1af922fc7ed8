//! The functions that print. glibc's stdio does not call an interposed `write`, so it has hooks too.
//!
//! Each reads its arguments and then jumps to the real function, so no frame of the shim is on the
//! stack if the thread is cancelled there.

use core::ffi::{CStr, c_char, c_int};
use core::slice;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leakscan_printed_epochs::{MAX_PIECE, Write};
use leakscan_unwind::is_readable;

use super::x86_64::{Arguments, pass_other_files};
use super::{Stream, follow, format};
use crate::arch::{SavedCall, observe_then_jump};
use crate::{real, sys, thread};

/// Of a longer vector only the last parts are read.
const MAX_PARTS: usize = 16;

unsafe extern "C" {
    static mut stdout: usize;
    static mut stderr: usize;
}

/// Where a function prints.
#[derive(Clone, Copy)]
enum Target {
    Stdout,
    /// The descriptor in its first argument.
    Descriptor,
    /// The `FILE` in the argument at this position.
    File(usize),
}

/// What it prints. The numbers are positions of arguments.
#[derive(Clone, Copy)]
enum Content {
    /// As for `write`.
    Buffer,
    /// As for `writev`.
    Vector,
    /// As for `fwrite`.
    Items,
    Character,
    String,
    /// A string and a newline.
    Line,
    /// A format, followed by its arguments.
    Format(usize),
    /// A format, followed by a `va_list`.
    FormatList(usize),
}

macro_rules! printers {
    ($($name:ident: $target:ident $(($position:tt))?, $content:expr;)*) => {
        $(#[allow(non_snake_case)]
        mod $name {
            use super::*;

            static REAL: AtomicUsize = AtomicUsize::new(0);

            #[inline(always)]
            pub fn real() -> usize {
                found(&REAL, concat!(stringify!($name), "\0"))
            }

            unsafe extern "C" fn observer(call: *const SavedCall) -> usize {
                use Content::*;
                // SAFETY: the table says what the arguments are.
                unsafe { observe(call, Target::$target $(($position))?, $content) };
                real()
            }

            observe_then_jump!(fn observed, observer);

            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                pass_other_files!($target $(($position))?, REAL, observed)
            }
        })*

        pub fn find_real_functions() {
            $($name::real();)*
        }
    };
}

printers! {
    write: Descriptor, Buffer;
    writev: Descriptor, Vector;
    fwrite: File(3), Items;
    fwrite_unlocked: File(3), Items;
    putchar: Stdout, Character;
    putc: File(1), Character;
    fputc: File(1), Character;
    _IO_putc: File(1), Character;
    puts: Stdout, Line;
    fputs: File(1), String;
    fputs_unlocked: File(1), String;
    printf: Stdout, Format(0);
    fprintf: File(0), Format(1);
    dprintf: Descriptor, Format(1);
    vprintf: Stdout, FormatList(0);
    vfprintf: File(0), FormatList(1);
    vdprintf: Descriptor, FormatList(1);
    __printf_chk: Stdout, Format(1);
    __fprintf_chk: File(0), Format(2);
    __dprintf_chk: Descriptor, Format(2);
    __vprintf_chk: Stdout, FormatList(1);
    __vfprintf_chk: File(0), FormatList(2);
    __vdprintf_chk: Descriptor, FormatList(2);
}

/// The address in `slot`, which is code and so needs no ordering.
#[inline(always)]
fn found(slot: &AtomicUsize, name: &str) -> usize {
    #[cold]
    fn find(slot: &AtomicUsize, name: &str) {
        real::resolve();
        let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute());
        let name = CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default();
        slot.store(real::look_up(libc::RTLD_NEXT, name) as usize, Relaxed);
    }

    if slot.load(Relaxed) == 0 {
        find(slot, name);
    }
    slot.load(Relaxed)
}

#[inline(always)]
unsafe fn observe(call: *const SavedCall, target: Target, content: Content) {
    // SAFETY: the stub saved the call, and libc defines both streams.
    let (arguments, output, error) = unsafe { ((*call).arguments, stdout, stderr) };
    let stream = match target {
        Target::Stdout => Stream::Output,
        Target::Descriptor if arguments[0] as c_int == 1 => Stream::Output,
        Target::Descriptor if arguments[0] as c_int == 2 => Stream::Error,
        Target::File(position) if arguments[position] == output => Stream::Output,
        Target::File(position) if arguments[position] == error => Stream::Error,
        _ => return,
    };
    let [first, second, third, ..] = arguments;
    // SAFETY: stdio is about to read the same memory. What only the kernel would read is probed.
    follow(stream, |write| unsafe {
        let string = |position: usize| sys::bytes_of(arguments[position] as *const c_char);
        match content {
            Content::Buffer => feed_probed(write, second, third),
            Content::Vector => feed_vector(write, second, third as c_int),
            Content::Items => write.feed(bytes(first, second.wrapping_mul(third))),
            Content::Character => write.feed(&[first as u8]),
            Content::String => write.feed(string(0)),
            Content::Line => [string(0), b"\n"].into_iter().for_each(|piece| write.feed(piece)),
            Content::Format(at) => feed_format(write, string(at), Arguments::of(call, at + 1)),
            Content::FormatList(at) => {
                feed_format(write, string(at), *(arguments[at + 1] as *const Arguments))
            }
        }
    });
}

unsafe fn feed_format(write: &mut Write, text: &[u8], arguments: Arguments) {
    // SAFETY: they are what the host gave `printf`.
    unsafe { format::render(text, arguments, |piece| write.feed(piece)) }
}

unsafe fn bytes<'a>(address: usize, len: usize) -> &'a [u8] {
    if address == 0 || len > isize::MAX as usize {
        return &[];
    }
    // SAFETY: the caller vouches for the range.
    unsafe { slice::from_raw_parts(address as _, len) }
}

/// A bad buffer is an error to `write`, not a crash.
fn feed_probed(write: &mut Write, address: usize, len: usize) {
    // One byte more than is read shows that the piece was cut.
    let skipped = len.saturating_sub(MAX_PIECE + 1);
    let (address, len) = (address.wrapping_add(skipped), len - skipped);
    if len > 0 && is_readable(address as u64, len as u64) {
        // SAFETY: the kernel could read it.
        write.feed(unsafe { bytes(address, len) });
    }
}

fn feed_vector(write: &mut Write, address: usize, count: c_int) {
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
