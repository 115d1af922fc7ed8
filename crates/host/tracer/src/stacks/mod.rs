//! Walks the calling stack and gives it an id, which is its hash. The frames are sent to the collector only
//! the first time.

mod known;
mod prefixes;
mod workspaces;

use known::StackKey;
pub use known::{KnownStacks, LastStack};
use leakscan_protocol::{Event, MemoryKind, NativeFrame, StackId};
use leakscan_unwind::{Fingerprint, Registers, TriePath};
use workspaces::{Claim, Workspace};
pub use workspaces::{WorkspacePool, wait_for_walks};

use crate::generation::Generation;
use crate::modules::{self, UNWINDER};
use crate::sys::{self, syscall};
use crate::{python, session, state, thread, waiters};

/// The stack that a block is blamed on.
#[derive(Clone, Copy, Default)]
pub struct BlamedStack {
    pub id: StackId,
    /// It leaves out what the import of a library called.
    pub ends_at_import: bool,
}

/// The stack that allocates a block of that size. Only a stack that has not repeated yet is walked.
/// The thread must be muted.
#[inline(always)]
pub fn identify_stack(memory: MemoryKind, size: usize) -> BlamedStack {
    let (thread, known) = (thread::current(), &state::current().known_stacks);
    let (regs, bounds, creator) =
        (Registers::here(), thread::stack_bounds(thread), waiters::origin(thread, memory));
    // Python's frames may be read only with a workspace, for which finalization waits.
    let walk = python::is_present().then(|| StackWalk(Claim::new(thread)));
    let guess = known.guess_next(&thread.last_stack);
    if let Some((native, path)) = UNWINDER.recognize_stack(regs, bounds, &known.slots, guess.path)
        && let Some(python) = walk.as_ref().map_or(Some(0), StackWalk::python_fingerprint)
        && let Some(id) =
            known.find_next(&thread.last_stack, guess, StackKey::new(native, python, creator, memory), path)
    {
        return BlamedStack { id, ends_at_import: false };
    }
    walk.unwrap_or_else(|| StackWalk(Claim::new(thread))).walk_and_remember(regs, creator, memory, size)
}

/// The same, for a path that is seldom taken.
#[cold]
#[inline(never)]
pub fn identify_stack_again(memory: MemoryKind, size: usize) -> BlamedStack {
    identify_stack(memory, size)
}

/// Whether a walk from `hook` shows that a stack address lies in no frame of the shim's that called it.
pub fn is_outside_calling_hooks(hook: Registers, address: u64) -> bool {
    let (_errno, mut walk) = (sys::KeepErrno::new(), StackWalk(Claim::new(thread::current())));
    walk.walk_from(hook);
    let Some(Workspace { native, .. }) = walk.0.workspace() else { return false };
    let index = native.frame_holding(address, native.words().len());
    match index.and_then(|index| native.words().get(index..)) {
        Some([_hook]) => true,
        Some([frame, ..]) => NativeFrame(*frame).module() != modules::shim_index(),
        _ => false,
    }
}

/// The calling thread's native stack. Empty in the unlikely event that no workspace is free.
pub struct StackWalk(Claim);

impl StackWalk {
    /// Walks from the caller. The thread must be muted.
    #[inline(always)]
    pub fn from_here() -> Self {
        let mut walk = Self(Claim::new(thread::current()));
        crate::attach::adopt_thread(&mut walk);
        walk.walk_from_here();
        walk
    }

    #[inline(always)]
    pub fn walk_from_here(&mut self) {
        self.walk_from(Registers::here());
    }

    #[inline(always)]
    fn walk_from(&mut self, regs: Registers) {
        if let Some(workspace) = self.0.workspace() {
            let unchanged =
                UNWINDER.walk(regs, thread::stack_bounds(thread::current()), &mut workspace.native);
            workspace.hashed = workspace.hashed.min(unchanged);
        }
    }

    #[inline(always)]
    fn python_fingerprint(&self) -> Option<u64> {
        if python::is_present() { self.0.is_held().then(python::python_fingerprint)? } else { Some(0) }
    }

    #[inline(never)]
    fn walk_and_remember(
        mut self,
        regs: Registers,
        creator: StackId,
        memory: MemoryKind,
        size: usize,
    ) -> BlamedStack {
        let is_adopted = crate::attach::adopt_thread(&mut self);
        let creator = if is_adopted { waiters::origin(thread::current(), memory) } else { creator };
        let (known, generation) = (&state::current().known_stacks, Generation::current());
        let bounds = thread::stack_bounds(thread::current());
        let import = self.0.is_held().then(|| python::import_fingerprint(size)).flatten();
        let import = import.map(|python| StackKey::new(Fingerprint(0), python, creator, memory));
        let (last, ends_at_import) = (&thread::current().last_stack, import.is_some());
        if let Some(id) =
            import.and_then(|key| known.find_next(last, known.guess_next(last), key, TriePath::default()))
        {
            return BlamedStack { id, ends_at_import };
        }
        self.walk_from(regs);
        let Some((id, has_repeated)) = self.define_stack(creator, memory, ends_at_import) else {
            return BlamedStack::default();
        };
        let key = import.or_else(|| {
            let python = has_repeated.then(|| self.python_fingerprint())??;
            let native = UNWINDER.remember_stack(regs, bounds, &self.0.workspace()?.native, &known.slots)?;
            Some(StackKey::new(native, python, creator, memory))
        });
        if let Some(key) = key.filter(|_| generation.0 == Generation::current().0) {
            known.add_next(last, key, id);
        }
        BlamedStack { id, ends_at_import }
    }

    /// The module of each frame, innermost first.
    pub fn modules(&mut self) -> impl DoubleEndedIterator<Item = u16> {
        let words = self.0.workspace().map(|workspace| workspace.native.words()).unwrap_or_default();
        words.iter().rev().map(|word| NativeFrame(*word).module())
    }

    /// The module that called the hook.
    pub fn calling_module(&mut self) -> Option<u16> {
        self.modules().find(|module| *module != modules::shim_index())
    }

    /// Adds the Python frames, and gives the id for events to carry.
    #[inline(always)]
    pub fn intern_stack(mut self, memory: MemoryKind) -> StackId {
        waiters::update_origin(thread::current(), memory, true);
        self.define_stack(waiters::origin(thread::current(), memory), memory, false).unwrap_or_default().0
    }

    /// The id, and whether the collector knew it already. `ends_at_import` leaves out what an import called.
    #[inline(always)]
    fn define_stack(
        &mut self,
        creator: StackId,
        memory: MemoryKind,
        ends_at_import: bool,
    ) -> Option<(StackId, bool)> {
        let Workspace { hashed, prefixes, python_prefixes, python, native } = self.0.workspace()?;
        let (python_words, python_unchanged) = python::python_stack(native, *hashed, python);
        prefixes.hash_words(native.words(), *hashed);
        python_prefixes.hash_words(python_words, python_unchanged);
        *hashed = native.words().len();
        let lengths = ends_at_import.then(|| python::lengths_to_import(python_words)).flatten();
        let (python_length, native_length) = lengths.unwrap_or((usize::MAX, usize::MAX));
        let python_words = sys::at_most(python_words, python_length);
        let native_words = sys::at_most(native.words(), native_length);
        let native_id = prefixes.id_of_prefix(native_words.len());
        let python_id = python_prefixes.id_of_prefix(python_words.len());
        let id = StackId(native_id.0 ^ python_id.0.rotate_left(21) ^ creator.0.rotate_left(42))
            .extend(memory as u64);
        let generation = Generation::current();
        let has_repeated = generation.is_defined(id);
        if !has_repeated {
            prefixes.send_segments(native_words, generation, |word| {
                modules::send_definition(NativeFrame(word).module())
            });
            python_prefixes.send_segments(python_words, generation, |_| {});
            send_stack(id, memory, native_id, python_id, creator);
            generation.mark_defined(id);
            Generation::refresh_from_collector();
        }
        Some((id, has_repeated))
    }
}

#[cold]
fn send_stack(id: StackId, memory: MemoryKind, native: StackId, python: StackId, creator: StackId) {
    let mut name = [0u8; 16];
    if creator != StackId::NONE {
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { syscall!(SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr()) };
    }
    let thread = name.split(|byte| *byte == 0).next().unwrap_or_default();
    session::emit_event(&Event::Stack { id, memory, native, python, creator, thread });
}
