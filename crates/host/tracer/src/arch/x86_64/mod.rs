//! Thread-local storage, stubs and system calls on x86-64.

mod va_list;

use core::arch::asm;
use core::ffi::CStr;

pub(crate) use va_list::VaList;

/// A symbol version of `dlsym` that every glibc for this architecture has.
pub(crate) const DLSYM_VERSION: &CStr = c"GLIBC_2.2.5";

/// The address of a static. Rust reaches a static that two crates use through the global offset
/// table, which would add a load to every `malloc` and `free`.
macro_rules! address_of_static {
    ($name:path) => {{
        let address: *const ();
        core::arch::asm!(
            "lea {}, [rip + {}]",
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
            "mov {}, qword ptr [rip + {}]",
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
    let slot;
    // SAFETY: it reads the thread pointer and a GOT entry, both constant for a thread.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:0",
            "add {0}, qword ptr [rip + leakscan_thread@GOTTPOFF]",
            out(reg) slot,
            options(pure, nomem, nostack),
        );
    }
    slot
}

/// The instruction pointer, the stack pointer and the callee-saved registers, in the caller's frame.
#[inline(always)]
pub(crate) fn registers_here() -> [u64; 8] {
    let mut registers = [0u64; _];
    // SAFETY: it writes only the array.
    unsafe {
        asm!(
            "lea rcx, [rip]",
            "mov [r9], rcx", "mov [r9 + 8], rsp", "mov [r9 + 16], rbx", "mov [r9 + 24], rbp",
            "mov [r9 + 32], r12", "mov [r9 + 40], r13", "mov [r9 + 48], r14", "mov [r9 + 56], r15",
            in("r9") registers.as_mut_ptr(),
            out("rcx") _,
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
    // SAFETY: the caller's promise. Another thread may be changing one of its bits.
    unsafe { (block as *const usize).sub(1).read_volatile() }
}

/// `poll` for one descriptor, without being a cancellation point. Newer architectures have only `ppoll`.
pub(crate) fn poll_descriptor(entry: &mut libc::pollfd, timeout_ms: usize) -> libc::c_long {
    // SAFETY: the kernel reads and writes the one entry.
    unsafe { libc::syscall(libc::SYS_poll, core::ptr::from_mut(entry), 1usize, timeout_ms) }
}

/// Makes a sequentially consistent exchange come before all later loads, relaxed ones too. Here it always does.
#[inline(always)]
pub(crate) fn fence_after_exchange() {}

/// Asks glibc what [`top_of_stack`] needs to know. It may lock and allocate.
pub(crate) fn learn_thread_layout() {}

/// An address in the top page of the calling thread's stack, given its `pthread_t`. That descriptor lies there,
/// with the thread-local variables beneath it.
pub(crate) fn top_of_stack(thread: u64) -> u64 {
    thread
}

/// A call as [`observe_then_jump`] saved it. The first two fields are laid out as the register save
/// area of a `va_list`, and arguments beyond them follow the struct.
#[repr(C, align(16))]
pub struct SavedCall {
    /// The integer and pointer arguments. Changes to them are passed on.
    pub arguments: [usize; 6],
    vectors: [[u64; 2]; 8],
    vector_count: usize,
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
                "sub rsp, 184",
                ".cfi_def_cfa_offset 192",
                "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
                "movups [rsp + 48], xmm0", "movups [rsp + 64], xmm1", "movups [rsp + 80], xmm2",
                "movups [rsp + 96], xmm3", "movups [rsp + 112], xmm4", "movups [rsp + 128], xmm5",
                "movups [rsp + 144], xmm6", "movups [rsp + 160], xmm7", "mov [rsp + 176], rax",
                "mov rdi, rsp",
                "call {observer}",
                "mov r11, rax",
                "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
                "mov rcx, [rsp + 24]", "mov r8, [rsp + 32]", "mov r9, [rsp + 40]",
                "movups xmm0, [rsp + 48]", "movups xmm1, [rsp + 64]", "movups xmm2, [rsp + 80]",
                "movups xmm3, [rsp + 96]", "movups xmm4, [rsp + 112]", "movups xmm5, [rsp + 128]",
                "movups xmm6, [rsp + 144]", "movups xmm7, [rsp + 160]", "mov rax, [rsp + 176]",
                "add rsp, 184",
                ".cfi_def_cfa_offset 8",
                "jmp r11",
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
            "push rdi",
            ".cfi_def_cfa_offset 16",
            "call [rip + {real}]",
            "pop rsi",
            ".cfi_def_cfa_offset 8",
            "mov rdi, rax",
            "jmp {after}",
            ".cfi_endproc",
            real = sym $real,
            after = sym $after,
        )
    };
}

pub(crate) use call_then_jump;
