//! The state that belongs to one process. A fork child starts with all of it zeroed.

use leakscan_loader::PAGE_SIZES;

use crate::sys::{page_size, syscall};
use crate::{arch, generation, modules, output, python, session, snapshot, stacks};

/// The loader may not honour an alignment beyond the size of a page, so padding makes up for larger pages.
type Padding = [u8; PAGE_SIZES[1] - PAGE_SIZES[0]];

/// Valid when zeroed. Its alignment and its padding keep its fields in anonymous pages of their own.
#[repr(C, align(4096))]
pub(crate) struct State {
    before: Padding,
    pub session: session::Session,
    pub announced: modules::SentModules,
    pub lines: output::LinePool,
    pub python: python::PerProcess,
    pub copies: snapshot::Copies,
    pub sampled: leakscan_sampler::SampledBlocks,
    pub sites: leakscan_sampler::Sites,
    pub known_stacks: stacks::KnownStacks,
    pub sent_stacks: generation::SentStacks,
    pub waiters: crate::waiters::PerProcess,
    pub stacks: stacks::WorkspacePool,
    after: Padding,
}

const _: () = assert!(align_of::<State>() == PAGE_SIZES[0]);

// SAFETY: every field is made of integers, atomics and null pointers.
static PROCESS_STATE: State = unsafe { core::mem::zeroed() };

/// This process's state.
#[inline(always)]
pub fn current() -> &'static State {
    // SAFETY: it is the address of that static.
    unsafe { &*(arch::address_of_static!(PROCESS_STATE) as *const State) }
}

fn advise_kernel(advice: libc::c_int) {
    let (address, page) = (&raw const PROCESS_STATE as usize, page_size());
    let (start, end) = (address.next_multiple_of(page), (address + size_of::<State>()) & !(page - 1));
    // SAFETY: the range lies within `PROCESS_STATE`, which all callers' advice leaves valid.
    unsafe { syscall!(SYS_madvise, start, end - start, advice) };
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

/// Forgets what holds for one run only, and gives its pages back. What is keyed by the generation can stay.
pub fn forget_run() {
    let State { session, announced, sampled, sites, .. } = current();
    session.forget_run();
    // SAFETY: these hold only atomics, and are valid when zeroed.
    unsafe {
        zero(announced);
        zero(sampled);
        zero(sites);
    }
}

/// # Safety
/// It is a part of the state that holds only atomics, and is valid when zeroed.
pub unsafe fn zero<T>(part: &T) {
    let start = core::ptr::from_ref(part) as usize;
    let (end, page) = (start + size_of::<T>(), page_size());
    let pages =
        start.next_multiple_of(page).min(end)..(end / page * page).max(start.next_multiple_of(page).min(end));
    // SAFETY: the caller's promise. The state is anonymous memory, whose dropped pages read as zeros.
    unsafe {
        let is_dropped = syscall!(SYS_madvise, pages.start, pages.len(), libc::MADV_DONTNEED) == 0;
        let dropped = if is_dropped { pages } else { end..end };
        (start..dropped.start).chain(dropped.end..end).for_each(|byte| (byte as *mut u8).write_volatile(0));
    }
}
