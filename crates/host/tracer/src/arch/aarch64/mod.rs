//! Thread-local storage, stubs and system calls on aarch64.
//!
//! The stubs jump through `x16`, since a library with branch target identification accepts only that and `x17`.

mod va_list;

use core::arch::asm;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicUsize, fence};

pub(crate) use va_list::VaList;

/// A symbol version of `dlsym` that every glibc for this architecture has.
pub(crate) const DLSYM_VERSION: &CStr = c"GLIBC_2.17";

/// The address of a static. Rust reaches a static that two crates use through the global offset
/// table, which would add a load to every `malloc` and `free`.
macro_rules! address_of_static {
    ($name:path) => {{
        let address: *const ();
        core::arch::asm!(
            "adrp {0}, {1}",
            "add {0}, {0}, :lo12:{1}",
            out(reg) address,
            sym $name,
            options(pure, nomem, nostack, preserves_flags),
        );
        address
    }};
}
pub(crate) use address_of_static;

/// A relaxed load of a static `AtomicPtr` or `AtomicUsize`, which likewise avoids the global offset table.
macro_rules! load_static_word {
    ($name:path) => {{
        let value: usize;
        core::arch::asm!(
            "adrp {0}, {1}",
            "ldr {0}, [{0}, :lo12:{1}]",
            out(reg) value,
            sym $name,
            options(readonly, nostack, preserves_flags),
        );
        value
    }};
}
pub(crate) use load_static_word;

/// The calling thread's state, zeroed when the thread starts.
#[inline(always)]
pub(crate) fn thread_slot() -> *const () {
    let offset: usize;
    // SAFETY: it reads a GOT entry, which is constant.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:leakscan_thread",
            "ldr {0}, [{0}, :gottprel_lo12:leakscan_thread]",
            out(reg) offset,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    thread_pointer().wrapping_add(offset) as *const ()
}

#[inline(always)]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: it reads a register that is constant for a thread.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags)) };
    pointer
}

/// The instruction pointer, the stack pointer and the callee-saved registers, in the caller's frame.
#[inline(always)]
pub(crate) fn registers_here() -> [u64; 13] {
    let mut registers = [0u64; _];
    // SAFETY: it writes only the array.
    unsafe {
        asm!(
            "adr x30, .", "mov x10, sp",
            "stp x30, x10, [x9]", "stp x19, x20, [x9, 16]", "stp x21, x22, [x9, 32]", "stp x23, x24, [x9, 48]",
            "stp x25, x26, [x9, 64]", "stp x27, x28, [x9, 80]", "str x29, [x9, 96]",
            in("x9") registers.as_mut_ptr(),
            // Using the link register makes the function save it, where the copy's reader looks for it.
            out("x10") _, out("x30") _,
            options(nostack, preserves_flags),
        );
    }
    registers
}

/// The word before a block of glibc's `malloc`.
///
/// # Safety
/// The block is live.
#[inline(always)]
pub(crate) unsafe fn word_before_block(block: usize) -> usize {
    const HWCAP2_MTE: u64 = 1 << 18;
    let mut word = block.wrapping_sub(size_of::<usize>());
    // With memory tagging the word has a tag of its own, and a read with any other would fault.
    // SAFETY: this reads the auxiliary vector. glibc has this entry at hand, so `errno` is left alone.
    if unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_MTE != 0 {
        // SAFETY: the processor has `ldg x0, [x0]`, which only puts the memory's tag into the pointer.
        unsafe { asm!(".inst 0xd9600000", inout("x0") word, options(readonly, nostack, preserves_flags)) };
    }
    // SAFETY: the caller's promise. Another thread may be changing one of its bits.
    unsafe { (word as *const usize).read_volatile() }
}

/// `poll` for one descriptor, without being a cancellation point. The kernel has only `ppoll` here.
pub(crate) fn poll_descriptor(entry: &mut libc::pollfd, timeout_ms: usize) -> libc::c_long {
    let milliseconds = timeout_ms as i64;
    let mut timeout =
        libc::timespec { tv_sec: milliseconds / 1000, tv_nsec: milliseconds % 1000 * 1_000_000 };
    // SAFETY: the kernel reads and writes the one entry and the time.
    unsafe { crate::sys::syscall!(SYS_ppoll, core::ptr::from_mut(entry), 1, &raw mut timeout, 0, 0) }
}

/// Makes a sequentially consistent exchange come before all later loads, relaxed ones too.
#[inline(always)]
pub(crate) fn fence_after_exchange() {
    fence(SeqCst);
}

/// The size of each thread's static thread-local storage. It is set before any thread is followed.
static THREAD_LOCAL_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Asks glibc what [`top_of_stack`] needs to know. It may lock and allocate.
pub(crate) fn learn_thread_layout() {
    type GetInfo = unsafe extern "C" fn(*mut usize, *mut usize);
    let (function, mut bytes, mut alignment) =
        (crate::real::look_up(libc::RTLD_NEXT, c"_dl_get_tls_static_info"), 0, 0);
    // SAFETY: every glibc has given it this type, on which the compilers' sanitizers rely too.
    unsafe {
        if let Some(get_info) = core::mem::transmute::<crate::real::Pointer, Option<GetInfo>>(function) {
            get_info(&mut bytes, &mut alignment);
        }
    }
    THREAD_LOCAL_BYTES.store(bytes, Relaxed);
}

/// An address in the top page of the calling thread's stack, given its `pthread_t`. Its thread-local variables
/// lie there, above the descriptor.
pub(crate) fn top_of_stack(_thread: u64) -> u64 {
    (thread_pointer() + THREAD_LOCAL_BYTES.load(Relaxed) - 1) as u64
}

/// A call as [`observe_then_jump`] saved it. The registers lie as a `va_list` expects them, and arguments beyond
/// them follow the struct.
#[repr(C, align(16))]
pub struct SavedCall {
    /// The first integer and pointer arguments. Changes to them are passed on.
    pub arguments: [usize; 6],
    more_arguments: [usize; 2],
    vectors: [[u64; 2]; 8],
    /// Where a large result goes, and padding.
    result: [usize; 2],
    frame_pointer: usize,
    /// Where the call returns to.
    pub return_address: usize,
}

/// Defines a function that calls `observer: unsafe extern "C" fn(&mut SavedCall) -> usize`, and
/// then jumps to the address that it returns. No frame of the shim stays on the stack, so variadic
/// arguments, the caller's identity, exceptions and cancellation all pass through untouched.
#[macro_export]
macro_rules! observe_then_jump {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident, $observer:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "sub sp, sp, 224",
                ".cfi_def_cfa_offset 224",
                "stp x29, x30, [sp, 208]",
                ".cfi_offset x29, -16", ".cfi_offset x30, -8",
                "add x29, sp, 208",
                "stp x0, x1, [sp]", "stp x2, x3, [sp, 16]", "stp x4, x5, [sp, 32]", "stp x6, x7, [sp, 48]",
                "stp q0, q1, [sp, 64]", "stp q2, q3, [sp, 96]", "stp q4, q5, [sp, 128]", "stp q6, q7, [sp, 160]",
                "str x8, [sp, 192]",
                "mov x0, sp",
                "bl {observer}",
                "mov x16, x0",
                "ldp x0, x1, [sp]", "ldp x2, x3, [sp, 16]", "ldp x4, x5, [sp, 32]", "ldp x6, x7, [sp, 48]",
                "ldp q0, q1, [sp, 64]", "ldp q2, q3, [sp, 96]", "ldp q4, q5, [sp, 128]", "ldp q6, q7, [sp, 160]",
                "ldr x8, [sp, 192]",
                "ldp x29, x30, [sp, 208]",
                ".cfi_restore x29", ".cfi_restore x30",
                "add sp, sp, 224",
                ".cfi_def_cfa_offset 0",
                "br x16",
                ".cfi_endproc",
                observer = sym $observer,
            )
        }
    };
}

pub use observe_then_jump;

/// A function body that calls the address in `$real`, and then jumps to
/// `$after: extern "C" fn(result, first_argument) -> result`. An exception from the call meets no
/// Rust frame and leaves nothing half done.
macro_rules! call_then_jump {
    ($real:path, $after:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, -32]!",
            ".cfi_def_cfa_offset 32",
            ".cfi_offset x29, -32",
            ".cfi_offset x30, -24",
            "mov x29, sp",
            "str x0, [sp, 16]",
            "adrp x16, {real}",
            "ldr x16, [x16, :lo12:{real}]",
            "blr x16",
            "ldr x1, [sp, 16]",
            "ldp x29, x30, [sp], 32",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "b {after}",
            ".cfi_endproc",
            real = sym $real,
            after = sym $after,
        )
    };
}

pub(crate) use call_then_jump;
