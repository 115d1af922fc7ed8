//! The machine code and compiler flags of the tests on aarch64.

/// How a signal's trampoline begins: `mov x8, SYS_rt_sigreturn; svc 0`.
pub const SIGRETURN: [u8; 8] = *b"\x68\x11\x80\xd2\x01\0\0\xd4";
/// A `Frame`: `str x30, [sp, -16]!; mov x2, x0; mov x0, x1; blr x2; ldr x30, [sp], 16; ret`.
pub const FRAME_CODE: &[u8] =
    b"\xfe\x0f\x1f\xf8\xe2\x03\x00\xaa\xe0\x03\x01\xaa\x40\x00\x3f\xd6\xfe\x07\x41\xf8\xc0\x03\x5f\xd6";
/// The offset of its call's last byte.
pub const FRAME_CALL: u64 = 15;
/// Flags that change frames in ways that only this architecture has.
pub const OWN_FLAGS: &[&[&str]] =
    &[&["-mbranch-protection=standard"], &["-mbranch-protection=pac-ret+leaf+b-key", "-fomit-frame-pointer"]];
