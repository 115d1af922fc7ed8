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
    leakscan_tracer::sys::print_warning(&[b"internal error in ", file.as_bytes()]);
    // SAFETY: it has no preconditions.
    unsafe { libc::abort() }
}
