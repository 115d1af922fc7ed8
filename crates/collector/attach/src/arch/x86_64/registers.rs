//! A stopped thread's registers, on x86-64.

use crate::call::StubPlace;
use crate::thread::StoppedThread;

/// Its DWARF number.
pub const STACK_POINTER: usize = 7;
/// A call puts its return address on the stack.
pub const LINK_REGISTER: Option<usize> = None;

#[derive(Clone, Copy)]
pub struct Registers(pub libc::user_regs_struct);

impl Registers {
    pub fn new(general: libc::user_regs_struct, _: &StoppedThread) -> Self {
        Self(general)
    }

    pub fn general(&self) -> libc::user_regs_struct {
        self.0
    }

    pub fn instruction(&self) -> u64 {
        self.0.rip
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    pub fn by_dwarf_number(&self) -> [u64; 16] {
        let r = &self.0;
        [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
            r.r14, r.r15,
        ]
    }

    pub fn entering_stub(self, StubPlace { code, frame }: StubPlace) -> Self {
        Self(libc::user_regs_struct { rip: code, rsp: frame, rbx: frame, orig_rax: u64::MAX, ..self.0 })
    }
}

/// Return addresses are not signed here.
pub fn without_signature(return_address: u64) -> u64 {
    return_address
}
