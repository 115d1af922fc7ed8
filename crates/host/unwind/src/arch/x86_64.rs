//! Registers and frame layout of x86-64 Linux.

use core::arch::asm;

use crate::memory::ReadMemory;
use crate::rule::{Base, UnwindRule};

pub(crate) const DWARF_FP: u64 = 6;
pub(crate) const DWARF_SP: u64 = 7;
pub(crate) const DWARF_RETURN_ADDRESS: u64 = 16;

/// A call leaves its return address this many bytes from the caller's stack pointer.
pub(crate) const RETURN_ADDRESS_OFFSET: i64 = -8;

/// User addresses have this many bits, unless a program asks the kernel for more.
pub(crate) const ADDRESS_BITS: u32 = 47;

/// The state of a function at a call that it makes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// Where the call returns to.
    pub return_address: u64,
    /// The stack pointer, just above the return address.
    pub sp: u64,
    /// `rbp`, whether or not it holds a frame pointer.
    pub fp: u64,
}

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

    /// The state of this function's caller, or `None` where the stack makes no sense.
    #[inline(always)]
    pub(crate) fn caller_registers(self, rule: UnwindRule, memory: &mut impl ReadMemory) -> Option<Self> {
        let sp = match rule.base {
            Base::Sp => self.sp.wrapping_add(rule.offset()),
            Base::Fp => self.fp.wrapping_add(rule.offset()),
            Base::Realigned => memory.read(realigned_slot(rule, self.fp))?,
            Base::Signal | Base::End => return None,
        };
        if sp <= self.sp {
            return None;
        }
        let return_address = memory.read(return_address_slot(sp))?;
        let fp = match fp_slot(rule, self.fp, sp) {
            Some(slot) => memory.read(slot)?,
            None => self.fp,
        };
        Some(Self { return_address, sp, fp })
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
}

#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: it is only a hint, and every x86-64 processor has it.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[inline(always)]
pub(crate) fn return_address_slot(caller_sp: u64) -> u64 {
    caller_sp.wrapping_add_signed(RETURN_ADDRESS_OFFSET)
}

/// Where a function that realigned its stack keeps its caller's stack pointer.
#[inline(always)]
pub(crate) fn realigned_slot(rule: UnwindRule, fp: u64) -> u64 {
    fp.wrapping_sub(rule.offset())
}

/// Where a function keeps its caller's `rbp`, unless it left the register alone.
#[inline(always)]
pub(crate) fn fp_slot(rule: UnwindRule, fp: u64, caller_sp: u64) -> Option<u64> {
    match (rule.base, rule.saved_fp) {
        (Base::Realigned, _) => Some(fp),
        (_, 0) => None,
        (_, words) => Some(caller_sp.wrapping_sub(8 * u64::from(words))),
    }
}
