//! The walk, and keeping its caches right while libraries come and go.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use leakscan_loader::{ObjectFinder, Probed};
use leakscan_table::mix;

use crate::arch::{self, UnwindRule};
use crate::cache::{RuleCache, is_plausible};
use crate::fingerprint::{Fingerprint, MAX_SLOTS, SlotTrie, TriePath, offset_of};
use crate::memory::{LiveStack, StackBounds};
use crate::modules::{ModuleInfo, ModuleTable};
use crate::registers::Registers;
use crate::rule::Base;
use crate::stack::{MAX_FRAMES, NativeStack, ReuseSearch, SHORT_WALK, WalkContext};

/// The low half of `Unwinder::state` counts the calls of `dlclose` in flight.
const CLOSING: u64 = u32::MAX as u64;
/// Its high half counts the times that a known module went away.
const NEXT_GENERATION: u64 = CLOSING + 1;

/// What all threads share. It is all zeros at first, so a `static` of it takes no room in the file.
pub struct Unwinder {
    /// Changed with release after the caches are put right, and read with acquire before they are used.
    state: AtomicU64,
    finder: ObjectFinder,
    cache: RuleCache,
    modules: ModuleTable,
}

impl Default for Unwinder {
    fn default() -> Self {
        Self::new()
    }
}

impl Unwinder {
    /// An unwinder that knows no module yet.
    pub const fn new() -> Self {
        Self {
            state: AtomicU64::new(0),
            finder: ObjectFinder::new(),
            cache: RuleCache::new(),
            modules: ModuleTable::new(),
        }
    }

    /// Looks for glibc's fast way to find modules. Walks work without it.
    /// This calls `dlvsym`, which locks and may allocate, so it belongs in a constructor.
    pub fn init(&self) {
        self.finder.init();
    }

    /// Walks this thread's stack from `regs` and leaves the frames in `stack`. Returns how many of
    /// the outermost frames are known to be those of the previous walk with the same `stack`.
    ///
    /// `regs` may be garbage, but `bounds` must be this thread's, or unknown.
    #[inline]
    pub fn walk(&self, regs: Registers, bounds: StackBounds, stack: &mut NativeStack) -> usize {
        let state = self.state.load(Acquire);
        match LiveStack::new(regs.sp, bounds) {
            Some(memory) if state & CLOSING == 0 => {
                self.walk_live(regs, memory, WalkContext { stack_top: bounds.high, generation: state }, stack)
            }
            _ => self.walk_probing(regs, 0, stack),
        }
    }

    /// The fingerprint of the stack that a walk from `regs` would find, if `trie` has its slots. Otherwise it
    /// is None, or one that [`Self::remember_stack`] never gave. A right `guess` at the path makes it faster.
    #[inline(always)]
    pub fn recognize_stack(
        &self,
        regs: Registers,
        bounds: StackBounds,
        trie: &SlotTrie,
        guess: TriePath,
    ) -> Option<(Fingerprint, TriePath)> {
        let (start, _) = self.start_of_fingerprint(regs, bounds)?;
        trie.read_stack(start, guess, &LiveStack::new(regs.sp, bounds)?)
    }

    /// Adds the slots of `stack`, which was just walked from `regs`, and gives its fingerprint. None for a
    /// stack that has hundreds of frames, reaches over 256 KiB below the top of `bounds`, or could not be walked to its end.
    pub fn remember_stack(
        &self,
        regs: Registers,
        bounds: StackBounds,
        stack: &NativeStack,
        trie: &SlotTrie,
    ) -> Option<Fingerprint> {
        let (start, context) = self.start_of_fingerprint(regs, bounds)?;
        let memory = LiveStack::new(regs.sp, bounds)?;
        // Sorted by their use, so that each slot follows from those before it, whatever the stack's outer end is.
        let (mut offsets, mut uses, mut count) = ([0; MAX_SLOTS], [0; MAX_SLOTS], 0usize);
        for (slot, used_at) in stack.slots_read(context)? {
            let (offset, used_at, mut place) =
                (offset_of(slot, &memory)?, offset_of(used_at, &memory)?, count);
            while let Some(before) = place.checked_sub(1).filter(|before| uses.get(*before) > Some(&used_at))
            {
                (*offsets.get_mut(place)?, *uses.get_mut(place)?) =
                    (*offsets.get(before)?, *uses.get(before)?);
                place = before;
            }
            (*offsets.get_mut(place)?, *uses.get_mut(place)?) = (offset, used_at);
            count += 1;
        }
        trie.add_stack(start, offsets.get(..count)?, &memory)
    }

    #[inline(always)]
    fn start_of_fingerprint(&self, regs: Registers, bounds: StackBounds) -> Option<(u64, WalkContext)> {
        let state = self.state.load(Acquire);
        let frame = if arch::SHIM_USES_FP { mix(regs.fp.wrapping_sub(regs.sp), 0) } else { 0 };
        let start = mix(regs.return_address ^ frame, bounds.high.wrapping_sub(regs.sp) ^ state);
        (state & CLOSING == 0).then_some((start, WalkContext { stack_top: bounds.high, generation: state }))
    }

    /// The usual walk: on the thread's own stack, up to a frame of the previous one.
    #[inline(always)]
    fn walk_live(
        &self,
        mut regs: Registers,
        mut memory: LiveStack,
        context: WalkContext,
        stack: &mut NativeStack,
    ) -> usize {
        let mut search = stack.start_reuse_search(context);
        let mut depth = 0;
        let context = loop {
            if let Some(kept) = stack.find_reusable_frames(&mut search, regs) {
                if kept + depth <= MAX_FRAMES {
                    stack.finish_walk(kept, depth, context);
                    return kept;
                }
                search = ReuseSearch::NOTHING;
            }
            let address = regs.return_address.wrapping_sub(1);
            if !is_plausible(address) {
                break WalkContext::NONE;
            }
            if depth == SHORT_WALK {
                stack.likely_cache_indexes().iter().for_each(|location| self.cache.prefetch(*location));
            }
            let (module, rule) = self.cache.get(address).unwrap_or_else(|| self.compute_rule(address));
            if !stack.note_frame(depth, regs, module, rule) {
                break WalkContext::NONE;
            }
            depth += 1;
            regs = match regs.caller_registers(rule, &mut memory) {
                Some(caller) => caller,
                None if rule.base == Base::End => break context,
                None if rule.base == Base::Signal => return self.walk_probing(regs, depth - 1, stack),
                None => break WalkContext::NONE,
            };
        };
        stack.finish_walk(0, depth, context);
        0
    }

    /// The slow walk, which checks each page before reading it. It can follow a signal from one stack to
    /// another.
    #[cold]
    fn walk_probing(&self, regs: Registers, mut depth: usize, stack: &mut NativeStack) -> usize {
        let mut memory = Probed::default();
        let (mut next, mut trampoline) = (Some(regs), None);
        while let Some(regs) = next {
            let address = regs.return_address.wrapping_sub(1);
            if !is_plausible(address) {
                break;
            }
            let cached = if self.is_closing() { None } else { self.cache.get(address) };
            let (module, rule) = cached.unwrap_or_else(|| self.compute_rule(address));
            if !stack.note_frame(depth, regs, module, rule) {
                break;
            }
            depth += 1;
            next = match (rule.base, trampoline) {
                (Base::Signal, _) => regs.interrupted_registers(&mut memory),
                (_, Some(trampoline)) => regs.caller_of_interrupted(trampoline, rule, &mut memory),
                _ => regs.caller_registers(rule, &mut memory),
            };
            trampoline = (rule.base == Base::Signal).then_some(regs);
        }
        stack.finish_walk(0, depth, WalkContext::NONE);
        0
    }

    #[cold]
    fn compute_rule(&self, address: u64) -> (u16, UnwindRule) {
        // This must be read before the module is looked up. A `dlclose` in progress may have seen this
        // module unloaded just before it was loaded again, and may mark it as unloaded after the look-up.
        // Rules cached now would then never be flushed.
        let is_closing = self.is_closing();
        let (module, rule) = match self.modules.locate_address(address, &self.finder, is_closing) {
            Some((module, tables)) => (module, tables.rule_for(address).unwrap_or(UnwindRule::END)),
            None => (0, UnwindRule::END),
        };
        let rule = if arch::is_signal_return(address) { UnwindRule::SIGNAL } else { rule };
        if !is_closing {
            self.cache.insert(address, module, rule);
        }
        (module, rule)
    }

    /// The module and the rule for a word that may be no return address at all. Words outside every module
    /// stay out of the cache.
    pub(crate) fn rule_in_module(&self, return_address: u64) -> Option<(u16, UnwindRule)> {
        let address = Some(return_address.wrapping_sub(1)).filter(|address| is_plausible(*address))?;
        let is_in_module = || !self.finder.rules_out(address) && self.module_of(address) != 0;
        let compute = || is_in_module().then(|| self.compute_rule(address));
        self.cache.get(address).or_else(compute).filter(|(module, _)| *module != 0)
    }

    /// The addresses of a module. Empty unless it is loaded.
    pub(crate) fn module_range(&self, index: u16) -> core::ops::Range<u64> {
        self.modules.address_range(index).unwrap_or_default()
    }

    /// Whether a call of `dlclose` is under way.
    pub fn is_closing(&self) -> bool {
        self.state.load(Acquire) & CLOSING != 0
    }

    /// The module with this index. An index keeps its meaning after its module is unloaded.
    pub fn module(&self, index: u16) -> Option<ModuleInfo<'_>> {
        self.modules.module_info(index)
    }

    /// The index of the module that holds `address`, or 0. That module must stay loaded meanwhile.
    pub fn module_of(&self, address: u64) -> u16 {
        self.modules.locate_address(address, &self.finder, self.is_closing()).map_or(0, |(index, _)| index)
    }

    /// Call before `dlclose`. Until [`Unwinder::after_dlclose`], walks trust nothing that they
    /// remember: another thread may load a new library where the old one was.
    pub fn before_dlclose(&self) {
        self.state.fetch_add(1, AcqRel);
    }

    /// Call after `dlclose`, whatever it returned.
    pub fn after_dlclose(&self) {
        self.forget_unloaded();
        // The count is zero already in a child that a library's destructor forked.
        let _ = self.state.fetch_update(AcqRel, Acquire, |state| (state & CLOSING != 0).then(|| state - 1));
    }

    /// Call in the child of a `fork`, where other threads' calls of `dlclose` will never return.
    pub fn after_fork_in_child(&self) {
        if self.is_closing() {
            self.modules.mark_unloaded();
            self.flush_unloaded_rules();
            self.state.fetch_and(!CLOSING, AcqRel);
        }
    }

    fn forget_unloaded(&self) {
        if self.modules.mark_unloaded() {
            self.flush_unloaded_rules();
        }
    }

    fn flush_unloaded_rules(&self) {
        self.cache.retain(|module| self.modules.is_loaded(module));
        self.state.fetch_add(NEXT_GENERATION, AcqRel);
    }
}
