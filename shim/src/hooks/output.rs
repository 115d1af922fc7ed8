//! The functions that print. glibc's stdio does not call an interposed `write`, so it has hooks too.
//!
//! Each reads its arguments and then jumps to the real function, so no frame of the shim is on the
//! stack if the thread is cancelled there.

use core::sync::atomic::AtomicUsize;

use leakscan_tracer::arch::{SavedCall, observe_then_jump};
use leakscan_tracer::output::{Content, OutputTarget, observe_print_call};
use leakscan_tracer::real;

use crate::arch::pass_other_files;

macro_rules! printers {
    ($($name:ident: $target:ident $(($position:tt))?, $content:expr;)*) => {
        $(#[allow(non_snake_case)]
        mod $name {
            use super::*;

            static REAL: AtomicUsize = AtomicUsize::new(0);

            #[inline(always)]
            pub fn real() -> usize {
                real::cached_address(&REAL, concat!(stringify!($name), "\0"))
            }

            unsafe extern "C" fn observer(call: *const SavedCall) -> usize {
                use Content::*;
                // SAFETY: the table says what the arguments are.
                unsafe { observe_print_call(call, OutputTarget::$target $(($position))?, $content) };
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
