//! Registers and frame layout of x86-64 Linux.

mod calls;
mod rule;

use core::arch::asm;

pub(crate) use calls::call_target;
pub(crate) use rule::UnwindRule;

use crate::memory::ReadMemory;
use crate::registers::Registers;

pub(crate) const DWARF_FP: u64 = 6;
pub(crate) const DWARF_SP: u64 = 7;
pub(crate) const DWARF_RETURN_ADDRESS: u64 = 16;

/// Whether a return address on the stack may carry a signature.
pub(crate) const SIGNS_RETURN_ADDRESSES: bool = false;
/// Whether a function that makes no call can keep its return address in a register.
pub(crate) const HAS_LINK_REGISTER: bool = false;
/// Whether the compiler finds the shim's own frames by the frame pointer.
pub(crate) const SHIM_USES_FP: bool = false;

impl Registers {
    /// The state of the calling function. It can be walked until that function returns.
    #[inline(always)]
    pub fn here() -> Self {
        let (return_address, sp, fp);
        // SAFETY: only copies registers.
        unsafe {
            asm!(
                "lea {}, [rip]", "mov {}, rsp", "mov {}, rbp",
                out(reg) return_address, out(reg) sp, out(reg) fp,
                options(nomem, preserves_flags),
            );
        }
        Self { return_address, sp, fp }
    }

    /// The state that a signal interrupted, given the state of its trampoline, whose stack pointer
    /// is the address of a `ucontext_t`.
    pub(crate) fn interrupted_registers(self, memory: &mut impl ReadMemory) -> Option<Self> {
        let saved = self.sp.wrapping_add(core::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64);
        let mut register = |number: i32| memory.read(saved.wrapping_add(8 * number as u64));
        Some(Self {
            // No call was made. Adding one cancels the step back into the call instruction.
            return_address: register(libc::REG_RIP)?.wrapping_add(1),
            sp: register(libc::REG_RSP)?,
            fp: register(libc::REG_RBP)?,
        })
    }

    /// The state of the caller of a function that a signal interrupted, given also the trampoline's.
    pub(crate) fn caller_of_interrupted(
        self,
        _trampoline: Self,
        rule: UnwindRule,
        memory: &mut impl ReadMemory,
    ) -> Option<Self> {
        self.caller_registers(rule, memory)
    }

    /// The state of the function that is returned to through `slot`, which holds that address. The frame pointer
    /// is zero if it is unknown.
    pub(crate) fn returning_through(
        slot: u64,
        return_address: u64,
        _rule: impl FnOnce() -> Option<UnwindRule>,
        _memory: &mut impl ReadMemory,
    ) -> Option<Self> {
        Some(Self { return_address, sp: slot.wrapping_add(8), fp: 0 })
    }
}

/// The address in a word that a function saved as its return address.
#[inline(always)]
pub(crate) fn without_signature(word: u64) -> u64 {
    word
}

/// Whether a return past the instruction at `address` ends a signal handler, and no table says so. Here glibc's
/// tables do.
pub(crate) fn is_signal_return(_address: u64) -> bool {
    false
}
