//! A stopped thread's registers, on aarch64.

use std::arch::asm;

use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::call::StubPlace;
use crate::thread::StoppedThread;

/// Its DWARF number.
pub const STACK_POINTER: usize = 31;
/// The DWARF number of the register in which a call puts its return address.
pub const LINK_REGISTER: Option<usize> = Some(30);
/// The register with the number of a system call.
pub const CALL_NUMBER: usize = 8;

#[derive(Clone, Copy)]
pub struct Registers {
    pub(super) general: libc::user_regs_struct,
    /// Whether its next instruction makes a system call.
    pub(super) is_at_call: bool,
}

impl Registers {
    pub fn new(general: libc::user_regs_struct, thread: &StoppedThread) -> Self {
        Self { general, is_at_call: is_system_call(thread.id, general.pc) }
    }

    pub fn general(&self) -> libc::user_regs_struct {
        self.general
    }

    pub fn instruction(&self) -> u64 {
        self.general.pc
    }

    pub fn stack_pointer(&self) -> u64 {
        self.general.sp
    }

    pub fn by_dwarf_number(&self) -> [u64; 32] {
        std::array::from_fn(|number| self.general.regs.get(number).copied().unwrap_or(self.general.sp))
    }

    pub fn entering_stub(self, StubPlace { code, frame }: StubPlace) -> Self {
        // These are set just after an indirect branch. The processor would then fault at any instruction in a
        // guarded library that is not marked as a branch's target.
        const BRANCH_TYPE: u64 = 0b11 << 10;
        let libc::user_regs_struct { mut regs, pstate, .. } = self.general;
        regs[19] = frame;
        let general = libc::user_regs_struct { regs, sp: frame, pc: code, pstate: pstate & !BRANCH_TYPE };
        Self { general, is_at_call: false }
    }
}

/// Whether the instruction at that address in a stopped thread is `svc 0`.
fn is_system_call(thread: Pid, address: u64) -> bool {
    const SVC: u32 = 0xd400_0001;
    ptrace::read(thread, address as ptrace::AddressType).is_ok_and(|word| word as u32 == SVC)
}

/// The address in a return address that pointer authentication may have signed. The signature has the same bits in
/// every process.
pub fn without_signature(mut return_address: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which changes only that register. Older processors pass over it.
    unsafe { asm!("hint 7", inout("x30") return_address, options(pure, nomem, nostack, preserves_flags)) };
    return_address
}

/// Fills `bytes` with the start of one of a stopped thread's sets of registers. False if the processor lacks it.
pub fn read_register_set(thread: Pid, set: usize, bytes: &mut [u8]) -> bool {
    let mut buffer = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel writes only to `buffer`, and to at most the bytes that it describes.
    unsafe { libc::ptrace(libc::PTRACE_GETREGSET, thread.as_raw(), set, &raw mut buffer) == 0 }
}
