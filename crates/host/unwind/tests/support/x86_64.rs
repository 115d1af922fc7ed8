//! The machine code and compiler flags of the tests on x86-64.

/// How a signal's trampoline begins: `mov rax, SYS_rt_sigreturn; syscall`.
pub const SIGRETURN: [u8; 8] = *b"\x48\xc7\xc0\x0f\0\0\0\x0f";
/// A `Frame`: `push rax; mov rax, rdi; mov rdi, rsi; call rax; pop rax; ret`.
pub const FRAME_CODE: &[u8] = b"\x50\x48\x89\xf8\x48\x89\xf7\xff\xd0\x58\xc3";
/// The offset of its call's last byte.
pub const FRAME_CALL: u64 = 8;
/// Flags that change frames in ways that only this architecture has.
pub const OWN_FLAGS: &[&[&str]] = &[];
