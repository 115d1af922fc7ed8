//! Records the allocation and release of blocks. These are the slow paths, taken when
//! [`skips_allocation`](crate::sampler::skips_allocation) is false or [`may_be_recorded`] is true.

use leakscan_protocol::{BlockEvent, BlockHome, Event, Interval, MemoryKind};

use crate::real::{self, Pointer};
use crate::sampler::Domain;
use crate::thread::{self, HookState};
use crate::{python, session, stacks, state, sys};

/// The fast path of a release: false if the block surely was not recorded.
#[inline(always)]
pub fn may_be_recorded(block: Pointer) -> bool {
    state::current().sampled.may_hold(block as usize)
}

/// Calls the real allocator and records the block that it returns.
#[inline(always)]
pub fn allocate_and_record(domain: Domain, size: usize, allocator: impl FnOnce() -> Pointer) -> Pointer {
    let thread = thread::current();
    let interval = thread.countdowns.take_interval(domain, size);
    if thread.activity() != HookState::Outside {
        return allocator();
    }
    if !session::is_tracing() {
        thread.countdowns.disable_if_off(domain, size);
        return allocator();
    }
    let block = {
        let _calling = thread.begin_activity(HookState::InAllocator);
        allocator()
    };
    if !block.is_null() {
        record_allocation(domain, block, size, interval);
    }
    block
}

#[inline(always)]
fn record_allocation(domain: Domain, block: Pointer, size: usize, interval: Interval) {
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
    let (memory, home) = match domain {
        Domain::Heap => (MemoryKind::Heap, home_of(block)),
        Domain::Python => (MemoryKind::Python, BlockHome::Region),
    };
    let (stack, effort) = stacks::StackWalk::from_here().intern_stack(memory);
    state::current().sampled.insert(block as usize);
    session::emit_event(&BlockEvent::Allocate {
        address: block as u64,
        size: size as u64,
        interval,
        home,
        stack,
    });
    if !python::is_starting() {
        thread::current().countdowns.restart_countdown(domain, size, session::sampling(), effort);
    }
}

#[inline(always)]
fn home_of(block: Pointer) -> BlockHome {
    const IS_MMAPPED: usize = 2;
    const NON_MAIN_ARENA: usize = 4;
    if !real::allocator_is_glibc() {
        return BlockHome::Region;
    }
    // SAFETY: glibc keeps a chunk's size and flags in the word before the block. Another thread may
    // be changing a different bit of it.
    let flags = unsafe { block.cast::<usize>().sub(1).read_volatile() };
    match flags & (IS_MMAPPED | NON_MAIN_ARENA) {
        0 => BlockHome::Region,
        NON_MAIN_ARENA => BlockHome::Arena,
        _ => BlockHome::OwnMapping,
    }
}

/// Records that a block is about to be freed.
#[inline(always)]
pub fn record_release(block: Pointer) {
    if !block.is_null() && state::current().sampled.remove(block as usize) {
        python::before_release();
        session::emit_event(&BlockEvent::Free { address: block as u64 });
    }
}

/// Records that `realloc` releases the old block. The closure makes the call, and returns the new block and
/// whether the call failed, in which case the old block is still live.
#[inline(always)]
pub fn resize_and_record(block: Pointer, realloc: impl FnOnce() -> (Pointer, bool)) -> Pointer {
    let recorded =
        !block.is_null() && may_be_recorded(block) && state::current().sampled.remove(block as usize);
    if recorded {
        session::emit_event(&Event::Resize { address: block as u64 });
    }
    let (moved, failed) = realloc();
    if recorded && failed {
        state::current().sampled.insert(block as usize);
        session::emit_event(&Event::ResizeFailed { address: block as u64 });
    }
    moved
}
