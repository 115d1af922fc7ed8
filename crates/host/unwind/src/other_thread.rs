//! Finds out whether another thread of this process is inside a call of some library, without stopping it.
//!
//! That thread's registers are unknown. So its stack is copied, and each word that points into the library is
//! taken for a return address and unwound. If none leads to the thread's first function, it is not inside. If
//! some do, it probably is: a call that has returned leaves its words behind, and now and then they fit.

use core::ops::Range;

use crate::arch::{self, without_signature};
use crate::memory::ReadMemory;
use crate::registers::Registers;
use crate::rule::Base;
use crate::stack::{MAX_FRAMES, frame_word, split_word};
use crate::unwinder::Unwinder;

/// How many of a stack's outermost words are searched.
const ROOM: usize = 16 << 10;
/// They are copied this many at a time.
const PIECE: usize = 2 << 10;
/// The frame of a thread's first function ends this close to the top of its stack.
const TOP_BYTES: u64 = 64;
/// A function saves its caller's frame pointer within this many words of its return address.
const SAVED_WORDS: usize = 16;
/// A function that makes a call has a frame of at least this size, with its return address.
const LEAST_FRAME_BYTES: u64 = 16;
/// The innermost saved return address is sought within this many words of a sleeping thread's stack pointer.
const INNERMOST_WORDS: usize = 128;
/// The depth of a word that leads nowhere.
const BROKEN: u16 = u16::MAX;

/// Fills the words from an address of this process, or returns false. It never faults.
pub trait CopyWords: FnMut(u64, &mut [u64]) -> bool {}
impl<T: FnMut(u64, &mut [u64]) -> bool> CopyWords for T {}

/// The outer end of another thread's stack, and the calls found in it. Valid when zeroed.
pub struct OtherStack {
    copy: StackCopy,
    /// For each word that was unwound: how many frames there are from it outwards, and the index of the next.
    links: [(u16, u16); ROOM],
    /// Outermost first, as in [`NativeStack::words`](crate::NativeStack::words).
    frames: [u64; MAX_FRAMES],
    frame_count: usize,
    /// The words that the current attempt has passed.
    path: [u16; MAX_FRAMES],
}

struct StackCopy {
    /// Filled from the end, which stands for the address `top`.
    words: [u64; ROOM],
    filled: usize,
    top: u64,
}

impl StackCopy {
    fn lowest(&self) -> usize {
        ROOM.saturating_sub(self.filled)
    }

    fn address_of(&self, index: usize) -> u64 {
        self.top.wrapping_sub(8 * (ROOM - index) as u64)
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let distance = usize::try_from(self.top.checked_sub(address)? / 8).ok()?;
        (1..=self.filled).contains(&distance).then(|| ROOM - distance)
    }

    /// Copies one more piece. False at the end of what the thread has ever used.
    fn extend(&mut self, copy: &mut impl CopyWords) -> bool {
        let Some(start) = self.lowest().checked_sub(PIECE) else { return false };
        let address = self.address_of(start);
        let Some(piece) = self.words.get_mut(start..start + PIECE) else { return false };
        let is_copied = copy(address, piece);
        self.filled += if is_copied { PIECE } else { 0 };
        is_copied && piece.iter().take(PIECE / 2).any(|word| *word != 0)
    }

    /// The state of the function that the word with that index returns to, if it is a return address.
    fn returning_through(&self, unwinder: &Unwinder, index: usize) -> Option<Registers> {
        let address = without_signature(*self.words.get(index)?);
        let rule = || Some(unwinder.rule_in_module(address)?.1);
        Registers::returning_through(self.address_of(index), address, rule, &mut &*self)
    }

    fn is_outermost(&self, regs: Registers) -> bool {
        regs.sp.saturating_add(TOP_BYTES) >= self.top
    }
}

impl ReadMemory for &StackCopy {
    fn read(&mut self, address: u64) -> Option<u64> {
        self.words.get(self.index_of(address)?).copied()
    }
}

impl OtherStack {
    /// The frames that [`Self::find_call`] found, outermost first. The last is the library's.
    pub fn frames(&self) -> &[u64] {
        self.frames.get(..self.frame_count).unwrap_or_default()
    }

    /// Whether the stack that ends at `top` seems to hold a call of the module `library`. No library may be
    /// unloaded meanwhile.
    pub fn find_call(
        &mut self,
        unwinder: &Unwinder,
        top: u64,
        library: u16,
        copy: &mut impl CopyWords,
    ) -> bool {
        (self.copy.top, self.copy.filled, self.frame_count) = (top, 0, 0);
        let code = unwinder.module_range(library);
        // A real call is seldom the only chain of frames, but it is the longest: it overwrites the others.
        let (mut longest, mut searched) = ((0, 0), ROOM);
        loop {
            let (was_lowest, longest_before) = (self.copy.lowest(), longest);
            let goes_on = self.copy.extend(copy);
            self.links.get_mut(self.copy.lowest()..was_lowest).unwrap_or_default().fill((0, 0));
            let end = (self.copy.lowest() + if goes_on { SAVED_WORDS } else { 0 }).min(searched);
            for index in (end..searched).rev() {
                if self.copy.words.get(index).is_some_and(|word| code.contains(&without_signature(*word))) {
                    longest = longest.max((self.unwind_word(unwinder, index).unwrap_or(0), index));
                }
            }
            searched = end;
            if !goes_on || (longest.0 > 0 && longest == longest_before) {
                return longest.0 > 0 && self.list_frames(unwinder, longest, library).is_some();
            }
        }
    }

    /// How many frames there are from a supposed return address outwards, if they reach the top.
    fn unwind_word(&mut self, unwinder: &Unwinder, first: usize) -> Option<u16> {
        let (mut regs, mut slot) =
            (self.copy.returning_through(unwinder, first)?, self.copy.address_of(first));
        let (mut passed, mut needed_fp) = (0, false);
        let outer = loop {
            let index = self.copy.index_of(slot)?;
            match self.links.get(index)?.0 {
                0 => *self.path.get_mut(passed)? = index as u16,
                BROKEN => break None,
                depth => break Some((depth, index as u16)),
            }
            passed += 1;
            let Some((_, rule)) = unwinder.rule_in_module(regs.return_address) else { break None };
            if passed > 1 && self.copy.is_outermost(regs) {
                break Some((0, 0));
            }
            if matches!(rule.base, Base::Fp | Base::Realigned) {
                needed_fp = true;
                regs.fp = if regs.fp == 0 { self.guess_fp(unwinder, first, regs.sp)? } else { regs.fp };
            }
            match regs.caller_registers(rule, &mut &self.copy) {
                Some(caller) if caller.sp.wrapping_sub(regs.sp) >= LEAST_FRAME_BYTES => {
                    (regs, slot) = (caller, rule.return_address_slot(caller.sp)?)
                }
                _ => break None,
            }
        };
        // A word further in may bring the right frame pointer, so such a failure is not remembered.
        let (mut depth, mut caller) = outer.or((!needed_fp).then_some((BROKEN, 0)))?;
        for &index in self.path.get(..passed)?.iter().rev() {
            depth = depth.saturating_add(1);
            *self.links.get_mut(usize::from(index))? = (depth, caller);
            caller = index;
        }
        (depth != BROKEN).then_some(depth)
    }

    /// The frame pointer, at or above `sp`, that the function which returns through word `index` has saved.
    fn guess_fp(&self, unwinder: &Unwinder, index: usize, sp: u64) -> Option<u64> {
        let is_return_address = |address: u64| {
            let rule = (&self.copy).read(address).and_then(|word| unwinder.rule_in_module(word));
            rule.is_some_and(|(_, rule)| rule.base != Base::End)
        };
        let slots = (1..=SAVED_WORDS as u64).map(|words| self.copy.address_of(index).wrapping_sub(8 * words));
        slots.enumerate().find_map(|(position, slot)| {
            let fp = (&self.copy).read(slot).filter(|fp| (sp..self.copy.top).contains(fp))?;
            // One that lies beside another return address belongs to that.
            (is_return_address(fp + 8) && (position == 0 || !is_return_address(slot + 8))).then_some(fp)
        })
    }

    fn list_frames(
        &mut self,
        unwinder: &Unwinder,
        (depth, mut index): (u16, usize),
        library: u16,
    ) -> Option<()> {
        let frames = self.frames.get_mut(..usize::from(depth))?;
        for frame in frames.iter_mut().rev() {
            let return_address = without_signature(*self.copy.words.get(index)?);
            *frame = frame_word(unwinder.rule_in_module(return_address)?.0, return_address);
            index = self.links.get(index)?.1.into();
        }
        self.frame_count = frames.iter().position(|frame| split_word(*frame).0 == library)? + 1;
        Some(())
    }

    /// Whether the same thread is inside the module, now that it is known to be asleep with those registers.
    /// None if its stack cannot be unwound that far.
    pub fn confirm_call(
        &mut self,
        unwinder: &Unwinder,
        mut regs: Registers,
        library: u16,
        copy: &mut impl CopyWords,
    ) -> Option<bool> {
        self.copy.filled = 0;
        while self.copy.index_of(regs.sp).is_none() && self.copy.extend(copy) {}
        let mut is_innermost = true;
        loop {
            let (module, rule) = unwinder.rule_in_module(regs.return_address)?;
            if module == library || self.copy.is_outermost(regs) {
                return Some(module == library);
            }
            regs = match regs.caller_registers(rule, &mut &self.copy) {
                Some(caller) => caller,
                // The kernel does not tell the link register, so this skips to the caller of the function that
                // is unknown. The call instruction may yet tell whose function that is.
                None if arch::HAS_LINK_REGISTER && is_innermost => {
                    let mut words = (self.copy.index_of(regs.sp)?..).take(INNERMOST_WORDS);
                    let outer = words.find_map(|index| self.copy.returning_through(unwinder, index))?;
                    let code = unwinder.module_range(unwinder.rule_in_module(outer.return_address)?.0);
                    let skipped = arch::call_target(outer.return_address, code, copy)?;
                    if unwinder.module_range(library).contains(&skipped) {
                        return Some(true);
                    }
                    outer
                }
                None => return None,
            };
            is_innermost = false;
        }
    }

    /// Whether the call instructions agree with the frames found, wherever one module calls another.
    pub fn calls_agree(&self, unwinder: &Unwinder, copy: &mut impl CopyWords) -> bool {
        let calls = self.frames().iter().zip(self.frames().iter().skip(1));
        calls.map(|(caller, callee)| (split_word(*caller), split_word(*callee).0)).all(
            |((module, at), callee)| {
                let leads_to =
                    |code: Range<u64>, target: Option<u64>| target.is_none_or(|to| code.contains(&to));
                module == callee
                    || leads_to(
                        unwinder.module_range(callee),
                        arch::call_target(at + 1, unwinder.module_range(module), copy),
                    )
            },
        )
    }
}
