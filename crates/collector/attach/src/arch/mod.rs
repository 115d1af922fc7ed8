//! What depends on the processor. Each architecture has a module with the same files and items:
//!
//! - `registers` reads a stopped thread's registers.
//! - `waits` keeps a stop from ending the system call that the thread waits in.
//! - `saved` keeps the thread's state during a call, and puts it back.
//! - `stub` is the code that the thread runs meanwhile.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// Assembles the [`stub`] from its instructions, and the operands that only its architecture needs. `offset_of` and
/// `CallFrame` must be in scope.
macro_rules! define_stub {
    ($($line:literal),*; $($name:ident = const $value:expr,)*) => {
        std::arch::global_asm!(
            ".pushsection .rodata",
            ".balign 4",
            ".globl leakscan_stub_start, leakscan_stub_end",
            ".hidden leakscan_stub_start, leakscan_stub_end",
            "leakscan_stub_start:",
            $($line,)*
            "leakscan_stub_end:",
            ".popsection",
            sigprocmask = const libc::SYS_rt_sigprocmask,
            ppoll = const libc::SYS_ppoll,
            block = const libc::SIG_BLOCK,
            set_mask = const libc::SIG_SETMASK,
            is_running = const offset_of!(CallFrame, is_running),
            was_called = const offset_of!(CallFrame, was_called),
            result = const offset_of!(CallFrame, result),
            explanation = const offset_of!(CallFrame, explanation),
            to_block = const offset_of!(CallFrame, signals_to_block),
            blocked = const offset_of!(CallFrame, signals_blocked_before),
            patience = const offset_of!(CallFrame, patience),
            errno_location = const offset_of!(CallFrame, essentials.errno_location),
            dlerror_distance = const offset_of!(CallFrame, essentials.dlerror_distance),
            try_lock = const offset_of!(CallFrame, essentials.try_lock),
            unlock = const offset_of!(CallFrame, essentials.unlock),
            lock = const offset_of!(CallFrame, essentials.lock),
            second_lock = const offset_of!(CallFrame, second_lock),
            explain = const offset_of!(CallFrame, explain),
            function = const offset_of!(CallFrame, function),
            arguments = const offset_of!(CallFrame, arguments),
            $($name = const $value,)*
        );
    };
}
use define_stub;

/// The stub's machine code, which runs at any address.
pub fn stub() -> &'static [u8] {
    unsafe extern "C" {
        static leakscan_stub_start: u8;
        static leakscan_stub_end: u8;
    }
    let (start, end) = (&raw const leakscan_stub_start, &raw const leakscan_stub_end);
    // SAFETY: the two labels of `define_stub` enclose it, in read-only data.
    unsafe { std::slice::from_raw_parts(start, end as usize - start as usize) }
}
