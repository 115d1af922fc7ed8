//! Relocations, and the stub in front of a function that may throw, on x86-64.

/// `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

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

pub(super) use call_then_jump;
