//! A thread's last walk, and the stack slots that it read. If those still hold the same values, the next
//! walk reuses the outer frames instead of unwinding them.

use crate::arch::{self, UnwindRule};
use crate::cache::CacheIndex;
use crate::memory::load_word;
use crate::prefetch::PrefetchHints;
use crate::registers::{Registers, fp_slot, realigned_slot};
use crate::rule::Base;

/// A deeper stack loses its outermost frames.
pub const MAX_FRAMES: usize = 512;

/// A walk with no more new frames than this is too short to gain from prefetching.
pub(crate) const SHORT_WALK: usize = 4;

const MODULE_SHIFT: u32 = 48;

/// The module index and the address in one of [`NativeStack::words`].
#[inline(always)]
pub const fn split_word(word: u64) -> (u16, u64) {
    ((word >> MODULE_SHIFT) as u16, word & ((1 << MODULE_SHIFT) - 1))
}

/// The word for a frame that returns to that address.
#[inline(always)]
pub(crate) fn frame_word(module: u16, return_address: u64) -> u64 {
    u64::from(module) << MODULE_SHIFT | return_address.wrapping_sub(1)
}

/// A frame that the current walk has found. These come innermost first.
#[derive(Clone, Copy)]
struct FoundFrame {
    word: u64,
    sp: u64,
    fp: u64,
    rule: UnwindRule,
}

/// A stack slot that a walk read, and what it held.
#[derive(Clone, Copy)]
struct SlotCheck {
    slot: u64,
    value: u64,
}

/// What must be unchanged for the frames outside one frame to be reused.
#[derive(Clone, Copy)]
struct Dependencies {
    /// The frame's own frame pointer, if `needs_fp`.
    fp: u64,
    /// How many of the stack's checks, counted from the outermost, must pass.
    checks: u32,
    needs_fp: bool,
}

/// Which stack a walk was on, and which modules were loaded. Its frames can be reused only while both are
/// the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WalkContext {
    pub stack_top: u64,
    pub generation: u64,
}

impl WalkContext {
    /// The context of a walk that must not be reused. It matches no other, since no stack has its top at
    /// zero.
    pub const NONE: Self = Self { stack_top: 0, generation: 0 };
}

/// How far a walk has got in comparing itself with the previous one.
pub(crate) struct ReuseSearch {
    /// This many of the old outermost frames may yet match.
    candidates: usize,
    /// The index of a check that is known to fail.
    failed: usize,
}

impl ReuseSearch {
    pub const NOTHING: Self = Self { candidates: 0, failed: 0 };
}

/// The frames of one thread. It is valid when zeroed, and too large to keep on a small stack.
pub struct NativeStack {
    len: usize,
    context: WalkContext,
    words: [u64; MAX_FRAMES],
    pointers: [u64; MAX_FRAMES],
    dependencies: [Dependencies; MAX_FRAMES],
    /// Outermost first. A frame adds at most a return address, a frame pointer and a stack pointer.
    checks: [SlotCheck; 3 * MAX_FRAMES],
    found: [FoundFrame; MAX_FRAMES],
    hints: PrefetchHints,
}

impl Default for NativeStack {
    fn default() -> Self {
        Self::new()
    }
}

impl NativeStack {
    /// A stack with no frames.
    pub const fn new() -> Self {
        // SAFETY: every field is made of integers, booleans and an enum that has a zero variant.
        unsafe { core::mem::zeroed() }
    }

    /// The frames, outermost first, as `module_index << 48 | address`. The address lies inside the
    /// call instruction, or is that of the instruction which a signal interrupted. Index 0 is no module.
    #[inline]
    pub fn words(&self) -> &[u64] {
        self.words.get(..self.len).unwrap_or_default()
    }

    /// Each frame's stack pointer at its call, in the order of [`NativeStack::words`].
    #[inline]
    pub fn pointers(&self) -> &[u64] {
        self.pointers.get(..self.len).unwrap_or_default()
    }

    /// The index of the frame that holds a stack address, if it is among that many of the outermost.
    #[inline(always)]
    pub fn frame_holding(&self, address: u64, frames: usize) -> Option<usize> {
        // A frame reaches from its own stack pointer up to its caller's.
        let caller = self.pointers().get(..frames)?.iter().rposition(|pointer| *pointer > address)?;
        Some(caller + 1).filter(|index| *index < frames)
    }

    #[inline(always)]
    pub(crate) fn start_reuse_search(&self, context: WalkContext) -> ReuseSearch {
        ReuseSearch { candidates: if self.context == context { self.len } else { 0 }, failed: usize::MAX }
    }

    /// If the previous walk passed through this very frame, and would go on from it as it did
    /// then, the number of frames from here outwards. Successive calls must move outwards.
    #[inline(always)]
    pub(crate) fn find_reusable_frames(&self, search: &mut ReuseSearch, regs: Registers) -> Option<usize> {
        let index = loop {
            let index = search.candidates.checked_sub(1)?;
            let sp = *self.pointers.get(index)?;
            if sp > regs.sp {
                return None;
            }
            search.candidates = index;
            if sp == regs.sp {
                break index;
            }
        };
        let dependency = self.dependencies.get(index)?;
        if return_address(*self.words.get(index)?) != regs.return_address
            || (dependency.needs_fp && dependency.fp != regs.fp)
            || dependency.checks as usize > search.failed
        {
            return None;
        }
        match first_failure(self.checks.get(..dependency.checks as usize)?) {
            Some(failed) => {
                search.failed = failed;
                None
            }
            None => Some(index + 1),
        }
    }

    /// The slots that decided this walk, innermost first, each with the point of the stack at which the walk
    /// used it. None unless the walk was complete, in that context, and depended on nothing else.
    pub(crate) fn slots_read(&self, context: WalkContext) -> Option<impl Iterator<Item = (u64, u64)>> {
        let innermost = self.dependencies.get(self.len.checked_sub(1)?)?;
        let checks = self.checks.get(..innermost.checks as usize)?;
        // A saved pointer is used in the frame that it points into. A return address is used at once.
        let with_use = move |&SlotCheck { slot, value }| {
            (slot, if (slot..context.stack_top).contains(&value) { value } else { slot })
        };
        // Where the shim needs its frame pointer, that is part of the fingerprint.
        (self.context == context && (arch::SHIM_USES_FP || !innermost.needs_fp))
            .then(|| checks.iter().rev().map(with_use))
    }

    /// Notes the frame `depth` calls out from the innermost. Returns false if there is no room.
    #[inline(always)]
    pub(crate) fn note_frame(
        &mut self,
        depth: usize,
        regs: Registers,
        module: u16,
        rule: UnwindRule,
    ) -> bool {
        let word = frame_word(module, regs.return_address);
        self.found
            .get_mut(depth)
            .map(|found| *found = FoundFrame { word, sp: regs.sp, fp: regs.fp, rule })
            .is_some()
    }

    /// Where earlier walks from the same start found their rules. One frame must have been noted.
    #[inline(always)]
    pub(crate) fn likely_cache_indexes(&mut self) -> &[CacheIndex] {
        self.hints.starting_at(self.found[0].sp).map_or(&[], |hint| hint.cache_indexes())
    }

    /// Ends a walk: the stack becomes its `kept` outermost frames, then the `found` noted ones.
    #[inline(always)]
    pub(crate) fn finish_walk(&mut self, kept: usize, found: usize, context: WalkContext) {
        self.context = context;
        self.len = kept;
        if found > 0 && self.append_found_frames(found).is_none() {
            self.context = WalkContext::NONE;
        }
    }

    fn append_found_frames(&mut self, found: usize) -> Option<()> {
        if found > SHORT_WALK {
            let cache_indexes = self
                .found
                .get(..found)?
                .iter()
                .map(|found| CacheIndex::for_address(split_word(found.word).1));
            self.hints.starting_at(self.found[0].sp)?.record_walk(cache_indexes);
        }
        let has_signatures = arch::SIGNS_RETURN_ADDRESSES && self.context != WalkContext::NONE;
        let mut len = self.len;
        let mut outer = match len.checked_sub(1) {
            Some(last) => {
                Some((*self.words.get(last)?, *self.pointers.get(last)?, *self.dependencies.get(last)?))
            }
            None => None,
        };
        for &FoundFrame { word, sp, fp, rule } in self.found.get(..found)?.iter().rev() {
            let mut dependency = Dependencies { fp, checks: 0, needs_fp: false };
            if let Some((outer_word, outer_sp, outer_dependency)) = outer {
                dependency.checks = outer_dependency.checks;
                dependency.needs_fp = rule.base != Base::Sp;
                let mut check = |slot, value| {
                    *self.checks.get_mut(dependency.checks as usize)? = SlotCheck { slot, value };
                    dependency.checks += 1;
                    Some(())
                };
                if rule.base == Base::Realigned {
                    check(realigned_slot(rule, fp), outer_sp)?;
                }
                if outer_dependency.needs_fp {
                    match fp_slot(rule, fp, outer_sp) {
                        Some(slot) => check(slot, outer_dependency.fp)?,
                        None => dependency.needs_fp = true,
                    }
                }
                // Last, so that from the inner end it comes before the slots that it decides on.
                if let Some(slot) = rule.return_address_slot(outer_sp) {
                    // SAFETY: a walk that has a context has just read this slot of the thread's stack.
                    let signed = has_signatures.then(|| unsafe { load_word(slot) });
                    check(slot, signed.unwrap_or(return_address(outer_word)))?;
                }
            }
            *self.words.get_mut(len)? = word;
            *self.pointers.get_mut(len)? = sp;
            *self.dependencies.get_mut(len)? = dependency;
            outer = Some((word, sp, dependency));
            len += 1;
        }
        self.len = len;
        Some(())
    }
}

#[inline(always)]
fn return_address(word: u64) -> u64 {
    split_word(word).1 + 1
}

/// No load here depends on another's result, which is what makes a reused frame cheap.
#[inline(always)]
fn first_failure(checks: &[SlotCheck]) -> Option<usize> {
    // SAFETY: an earlier walk in the same context read this slot, so it is in this thread's stack.
    let difference = |check: &SlotCheck| unsafe { load_word(check.slot) } ^ check.value;
    let (groups, _) = checks.as_chunks::<4>();
    let passed =
        4 * groups.iter().take_while(|group| group.iter().fold(0, |any, c| any | difference(c)) == 0).count();
    checks.get(passed..)?.iter().position(|check| difference(check) != 0).map(|index| passed + index)
}
