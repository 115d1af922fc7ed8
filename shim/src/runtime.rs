//! What Rust needs from a program that has no `std`.

// Before glibc 2.34 these were separate libraries.
#[link(name = "dl")]
#[link(name = "pthread")]
#[link(name = "c")]
unsafe extern "C" {}

/// Only a bug leads here. There is no state to go on from, and unwinding into the host is worse.
#[cfg(not(test))]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    let file = info.location().map_or("", |location| location.file());
    crate::sys::say(&[b"internal error in ", file.as_bytes()]);
    // SAFETY: it has no preconditions.
    unsafe { libc::abort() }
}

// The precompiled `core` names this symbol, though nothing here unwinds. It must not be exported,
// or it would replace that of a Rust host.
#[cfg(not(test))]
core::arch::global_asm!(
    ".globl rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: ud2"
);
