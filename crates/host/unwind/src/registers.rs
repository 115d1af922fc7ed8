//! The registers that a walk follows, and the step from a function to its caller.

use crate::arch::{self, UnwindRule};
use crate::memory::ReadMemory;
use crate::rule::Base;

/// The state of a function at a call that it makes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// Where the call returns to.
    pub return_address: u64,
    /// The stack pointer, as it is again after the return.
    pub sp: u64,
    /// The frame pointer's register, whatever it holds.
    pub fp: u64,
}

impl Registers {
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
        let return_address = arch::without_signature(memory.read(rule.return_address_slot(sp)?)?);
        let fp = match fp_slot(rule, self.fp, sp) {
            Some(slot) => memory.read(slot)?,
            None => self.fp,
        };
        Some(Self { return_address, sp, fp })
    }
}

/// Where a function that realigned its stack keeps its caller's stack pointer.
#[inline(always)]
pub(crate) fn realigned_slot(rule: UnwindRule, fp: u64) -> u64 {
    fp.wrapping_sub(rule.offset())
}

/// Where a function keeps its caller's frame pointer, unless it left the register alone.
#[inline(always)]
pub(crate) fn fp_slot(rule: UnwindRule, fp: u64, caller_sp: u64) -> Option<u64> {
    match (rule.base, rule.saved_fp) {
        (Base::Realigned, _) => Some(fp),
        (_, 0) => None,
        (_, words) => Some(caller_sp.wrapping_sub(8 * u64::from(words))),
    }
}
