//! The assembly of the exported hooks on x86-64.

/// A function body that jumps to the address in `$real`, unless that is still zero or the call is
/// for a standard stream. Then it jumps to `$observed`.
#[rustfmt::skip]
macro_rules! pass_other_files {
    (Stdout, $($rest:tt)*) => { pass_other_files!(["jmp {observed}"], $($rest)*) };
    (Descriptor, $($rest:tt)*) => {
        pass_other_files!(["lea r11d, [rdi - 1]", "cmp r11d, 2", "jb {observed}"], $($rest)*)
    };
    (File(0), $($rest:tt)*) => { pass_other_files!("cmp rdi, [r11]", $($rest)*) };
    (File(1), $($rest:tt)*) => { pass_other_files!("cmp rsi, [r11]", $($rest)*) };
    (File(3), $($rest:tt)*) => { pass_other_files!("cmp rcx, [r11]", $($rest)*) };
    ($compare:literal, $($rest:tt)*) => {
        pass_other_files!([
            "mov r11, [rip + stdout@GOTPCREL]", $compare, "je {observed}",
            "mov r11, [rip + stderr@GOTPCREL]", $compare, "je {observed}"
        ], $($rest)*)
    };
    ([$($test:literal),*], $real:path, $observed:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $($test,)*
            "mov r11, [rip + {real}]", "test r11, r11", "jz {observed}", "jmp r11",
            ".cfi_endproc",
            real = sym $real,
            observed = sym $observed,
        )
    };
}

pub(crate) use pass_other_files;

/// The address of the process's first definition of a function that the shim exports too. The compiler would
/// take the name for the shim's own.
macro_rules! first_definition {
    ($name:literal) => {{
        let address: usize;
        core::arch::asm!(
            concat!("mov {}, [rip + ", $name, "@GOTPCREL]"),
            out(reg) address,
            options(pure, nomem, nostack, preserves_flags),
        );
        address
    }};
}

pub(crate) use first_definition;

// The precompiled `core` names this symbol, though nothing here unwinds. It must not be exported,
// or it would replace that of a Rust host.
#[cfg(not(test))]
core::arch::global_asm!(
    ".globl rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: ud2"
);
