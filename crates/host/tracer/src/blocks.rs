//! Records the allocation and release of blocks. These are the slow paths, taken when
//! [`skips_allocation`](crate::sampler::skips_allocation) is false or [`may_be_recorded`] is true.

use leakscan_protocol::{BlockEvent, BlockHome, Event, MemoryKind};
use leakscan_sampler::{Candidate, Fate, Sample, SiteIndex, Sites};

use crate::real::{self, Pointer};
use crate::sampler::{self, Domain};
use crate::state::State;
use crate::thread::{self, HookState};
use crate::{python, session, stacks, state, sys, waiters};

/// The fast path of a release: false if the block surely was not recorded.
#[inline(always)]
pub fn may_be_recorded(block: Pointer) -> bool {
    state::current().sampled.may_hold(block as usize)
}

/// Calls the real allocator, and records the block that it returns if the sampler picks it.
#[inline(always)]
pub fn allocate_and_record(domain: Domain, size: usize, allocator: impl FnOnce() -> Pointer) -> Pointer {
    allocate_with_home(domain, size, allocator, home_of)
}

/// The same, for an allocator whose `home` tells where it put a block of the heap.
#[inline(always)]
pub(crate) fn allocate_with_home(
    domain: Domain,
    size: usize,
    allocator: impl FnOnce() -> Pointer,
    home: impl FnOnce(Pointer) -> BlockHome,
) -> Pointer {
    let thread = thread::current();
    let chance = thread.countdowns.take_chance(domain, size);
    if thread.activity() != HookState::Outside {
        return allocator();
    }
    if !session::is_tracing() {
        if session::is_off() {
            skip_from_now_on(domain, size);
        }
        return allocator();
    }
    let block = {
        let _calling = thread.begin_activity(HookState::InAllocator);
        allocator()
    };
    if !block.is_null() {
        record_allocation(block, Candidate { domain, size, chance }, home);
    }
    block
}

/// Takes a process that has stopped recording off the slow path.
#[cold]
#[inline(never)]
fn skip_from_now_on(domain: Domain, size: usize) {
    match domain {
        _ if !crate::attach::is_loaded_late() => thread::current().countdowns.disable_class(domain, size),
        // A later attach could not reset this thread's countdowns, so they stay. The hooks go instead.
        Domain::Heap => {}
        // SAFETY: Python's allocators are called with the GIL.
        Domain::Python => unsafe { python::stop_sampling_objects() },
    }
}

#[inline(always)]
fn record_allocation(block: Pointer, candidate: Candidate, home: impl FnOnce(Pointer) -> BlockHome) {
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
    let (memory, home) = match candidate.domain {
        Domain::Heap => (MemoryKind::Heap, home(block)),
        Domain::Python => (MemoryKind::Python, BlockHome::Region),
    };
    let sampling = session::sampling();
    let _timer = sampler::time_candidate(sampling);
    let mut stack = stacks::identify_stack(memory, candidate.size);
    if let Some(Sample { chance, site, fate }) = sampler::decide(candidate, stack, sampling) {
        if waiters::update_origin(thread::current(), memory, fate == Fate::Kept) {
            stack = stacks::identify_stack_again(memory, candidate.size);
        }
        state::current().sampled.insert(block as usize, site);
        let (address, size) = (address_of(block), candidate.size as u64);
        session::emit_event(&BlockEvent::Allocate { address, size, chance, home, stack: stack.id });
    }
    crate::snapshot::poll();
}

#[inline(always)]
fn address_of(block: Pointer) -> u64 {
    sys::untagged(block as usize) as u64
}

#[inline(always)]
fn home_of(block: Pointer) -> BlockHome {
    const IS_MMAPPED: usize = 2;
    const NON_MAIN_ARENA: usize = 4;
    if !real::allocator_is_glibc() {
        return BlockHome::Region;
    }
    // SAFETY: the block has just been allocated. glibc keeps its size and flags there.
    let flags = unsafe { crate::arch::word_before_block(block as usize) };
    match flags & (IS_MMAPPED | NON_MAIN_ARENA) {
        0 => BlockHome::Region,
        NON_MAIN_ARENA => BlockHome::Arena,
        _ => BlockHome::OwnMapping,
    }
}

/// Forgets a block, and tells its site with `note`. False if it surely was not recorded.
#[inline(always)]
fn forget_block(block: Pointer, note: impl FnOnce(&Sites, SiteIndex)) -> bool {
    let State { sampled, sites, .. } = state::current();
    !block.is_null() && sampled.remove(block as usize, |site| note(sites, site))
}

/// Records that a block is about to be freed.
#[inline(always)]
pub fn record_release(block: Pointer) {
    if forget_block(block, Sites::note_release) {
        python::before_release();
        session::emit_event(&BlockEvent::Free { address: address_of(block) });
    }
}

/// Records that `realloc` releases the old block. The closure makes the call, and returns the new block and
/// whether the call failed, in which case the old block is still live.
#[inline(always)]
pub fn resize_and_record(block: Pointer, realloc: impl FnOnce() -> (Pointer, bool)) -> Pointer {
    let recorded = may_be_recorded(block) && forget_block(block, Sites::note_resize);
    if recorded {
        session::emit_event(&Event::Resize { address: address_of(block) });
    }
    let (moved, failed) = realloc();
    if recorded && failed {
        state::current().sampled.insert(block as usize, SiteIndex::default());
        session::emit_event(&Event::ResizeFailed { address: address_of(block) });
    }
    moved
}
