//! The state that belongs to one process. A fork child starts with all of it zeroed.

use crate::arch::PAGE;
use crate::sys::syscall;
use crate::{arch, generation, modules, output, python, sampled_blocks, session, snapshot, stacks};

/// Valid when zeroed. Its alignment keeps it in anonymous pages of its own.
#[repr(C, align(4096))]
pub(crate) struct State {
    pub session: session::Session,
    pub announced: modules::SentModules,
    pub lines: output::LinePool,
    pub python: python::PerProcess,
    pub copies: snapshot::Copies,
    pub sampled: sampled_blocks::SampledBlocks,
    pub sites: leakscan_sampler::Sites,
    pub known_stacks: stacks::KnownStacks,
    pub sent_stacks: generation::SentStacks,
    pub waiters: crate::waiters::PerProcess,
    pub stacks: stacks::WorkspacePool,
}

const _: () = assert!(align_of::<State>() == PAGE);

// SAFETY: every field is made of integers, atomics and null pointers.
static PROCESS_STATE: State = unsafe { core::mem::zeroed() };

/// This process's state.
#[inline(always)]
pub fn current() -> &'static State {
    // SAFETY: it is the address of that static.
    unsafe { &*(arch::address_of_static!(PROCESS_STATE) as *const State) }
}

fn advise_kernel(advice: libc::c_int) {
    // SAFETY: the range is exactly `PROCESS_STATE`, which all callers' advice leaves valid.
    unsafe { syscall!(SYS_madvise, &raw const PROCESS_STATE, size_of::<State>(), advice) };
}

/// Has the kernel zero the state in copies of this process, also those made by a raw `clone`.
pub fn wipe_on_fork() {
    advise_kernel(libc::MADV_WIPEONFORK);
    // The tables are sparse, so huge pages would only waste the job's memory.
    advise_kernel(libc::MADV_NOHUGEPAGE);
}

/// Does the same in a fork child, for kernels before 4.14.
pub fn wipe_now() {
    advise_kernel(libc::MADV_DONTNEED);
}
