//! Registers and frame layout of aarch64 Linux.

mod calls;
mod rule;

use core::arch::asm;
use core::mem::offset_of;

pub(crate) use calls::call_target;
use leakscan_loader::holds_value;
pub(crate) use rule::UnwindRule;

use crate::memory::ReadMemory;
use crate::registers::Registers;
use crate::rule::Base;

pub(crate) const DWARF_FP: u64 = 29;
pub(crate) const DWARF_SP: u64 = 31;
pub(crate) const DWARF_RETURN_ADDRESS: u64 = 30;

/// Whether a return address on the stack may carry a signature.
pub(crate) const SIGNS_RETURN_ADDRESSES: bool = true;
/// Whether a function that makes no call can keep its return address in a register.
pub(crate) const HAS_LINK_REGISTER: bool = true;
/// Whether the compiler finds the shim's own frames by the frame pointer.
pub(crate) const SHIM_USES_FP: bool = true;

/// Where a signal's trampoline has the registers, from its stack pointer. A `siginfo_t` comes first.
const SAVED_CONTEXT: usize = size_of::<libc::siginfo_t>() + offset_of!(libc::ucontext_t, uc_mcontext);

impl Registers {
    /// The state of the calling function. It can be walked until that function returns.
    #[inline(always)]
    pub fn here() -> Self {
        let (return_address, sp, fp);
        // SAFETY: only copies registers.
        unsafe {
            asm!(
                "mov {}, sp", "mov {}, x29", "adr {}, . + 4",
                out(reg) sp, out(reg) fp, out(reg) return_address,
                // This makes the function save its own return address first.
                out("x30") _,
                options(nomem, preserves_flags),
            );
        }
        Self { return_address, sp, fp }
    }

    /// The state that a signal interrupted, given the state of its trampoline.
    pub(crate) fn interrupted_registers(self, memory: &mut impl ReadMemory) -> Option<Self> {
        Some(Self {
            // No call was made. Adding one cancels the step back into the call instruction.
            return_address: self.saved_word(offset_of!(libc::mcontext_t, pc), memory)?.wrapping_add(1),
            sp: self.saved_word(offset_of!(libc::mcontext_t, sp), memory)?,
            fp: self.saved_register(DWARF_FP, memory)?,
        })
    }

    /// The state of the caller of a function that a signal interrupted, given also the trampoline's.
    pub(crate) fn caller_of_interrupted(
        self,
        trampoline: Self,
        rule: UnwindRule,
        memory: &mut impl ReadMemory,
    ) -> Option<Self> {
        if rule.base != Base::Sp || rule.return_address_slot(self.sp).is_some() {
            return self.caller_registers(rule, memory);
        }
        let return_address = without_signature(trampoline.saved_register(DWARF_RETURN_ADDRESS, memory)?);
        Some(Self { return_address, sp: self.sp.wrapping_add(rule.offset()), fp: self.fp })
    }

    fn saved_register(self, number: u64, memory: &mut impl ReadMemory) -> Option<u64> {
        self.saved_word(offset_of!(libc::mcontext_t, regs) + 8 * number as usize, memory)
    }

    fn saved_word(self, offset: usize, memory: &mut impl ReadMemory) -> Option<u64> {
        memory.read(self.sp.wrapping_add((SAVED_CONTEXT + offset) as u64))
    }

    /// The state of the function that is returned to through `slot`, which holds that address.
    ///
    /// The slot says nothing of where that function's frame is. But its frame pointer was saved beside the slot,
    /// and points at where the function has saved its own caller's.
    pub(crate) fn returning_through(
        slot: u64,
        return_address: u64,
        rule: impl FnOnce() -> Option<UnwindRule>,
        memory: &mut impl ReadMemory,
    ) -> Option<Self> {
        let fp = memory.read(slot.wrapping_sub(8)).filter(|fp| *fp > slot && memory.read(*fp).is_some())?;
        let rule = rule().filter(|rule| rule.saved_fp != 0)?;
        let sp = match rule.base {
            Base::Sp => fp.wrapping_add(8 * u64::from(rule.saved_fp)).wrapping_sub(rule.offset()),
            // Any lower bound will do, since the step to the caller does not use it.
            _ => slot + 8,
        };
        (sp > slot).then_some(Self { return_address, sp, fp })
    }
}

/// The address in a word that a function saved as its return address. With pointer authentication, its unused
/// bits hold a signature.
#[inline(always)]
pub(crate) fn without_signature(mut word: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which changes only that register, and on older processors nothing.
    unsafe { asm!("hint 7", inout("x30") word, options(pure, nomem, nostack, preserves_flags)) };
    word
}

/// Whether a return past the instruction at `address` ends a signal handler, and no table says so. The kernel's
/// trampoline has no table, so it is known by its code: `mov x8, SYS_rt_sigreturn` and `svc 0`.
pub(crate) fn is_signal_return(address: u64) -> bool {
    let next = (address | 3) + 1;
    holds_value(next, 0xd280_1168) && holds_value(next + 4, 0xd400_0001)
}
