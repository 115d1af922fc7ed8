//! The assembly of the exported hooks on aarch64.

/// A function body that jumps to the address in `$real`, unless that is still zero or the call is
/// for a standard stream. Then it jumps to `$observed`.
#[rustfmt::skip]
macro_rules! pass_other_files {
    (Stdout, $($rest:tt)*) => { pass_other_files!(["b 2f"], $($rest)*) };
    (Descriptor, $($rest:tt)*) => { pass_other_files!(["sub w16, w0, 1", "cmp w16, 2", "b.lo 2f"], $($rest)*) };
    (File(0), $($rest:tt)*) => { pass_other_files!("cmp x0, x16", $($rest)*) };
    (File(1), $($rest:tt)*) => { pass_other_files!("cmp x1, x16", $($rest)*) };
    (File(3), $($rest:tt)*) => { pass_other_files!("cmp x3, x16", $($rest)*) };
    ($compare:literal, $($rest:tt)*) => {
        pass_other_files!([
            "adrp x16, :got:stdout", "ldr x16, [x16, :got_lo12:stdout]", "ldr x16, [x16]", $compare, "b.eq 2f",
            "adrp x16, :got:stderr", "ldr x16, [x16, :got_lo12:stderr]", "ldr x16, [x16]", $compare, "b.eq 2f"
        ], $($rest)*)
    };
    ([$($test:literal),*], $real:path, $observed:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $($test,)*
            "adrp x16, {real}", "ldr x16, [x16, :lo12:{real}]", "cbz x16, 2f", "br x16",
            // A conditional branch reaches only 1 MiB.
            "2: b {observed}",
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
            concat!("adrp {0}, :got:", $name),
            concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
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
    ".balign 4",
    "rust_eh_personality: udf 0"
);
