//! Learns of the threads that were running before the attach what `thread_start` learns of new ones.

use leakscan_protocol::{Event, MemoryKind, StackId};
use leakscan_unwind::{Registers, StackBounds};

use super::attach_count;
use crate::stacks::StackWalk;
use crate::thread::{self, ThreadState};
use crate::{session, sys, waiters};

/// A stack pointer this far below the thread's descriptor is on some other stack.
const LARGEST_STACK_IN_USE: u64 = 8 << 20;

/// Called before a walk, by a thread that is muted. True if the thread's origin may have changed.
#[inline(always)]
pub fn adopt_thread(walk: &mut StackWalk) -> bool {
    super::is_loaded_late() && update_thread(thread::current(), walk)
}

#[cold]
fn update_thread(thread: &ThreadState, walk: &mut StackWalk) -> bool {
    let (sp, bounds) = (Registers::here().sp, thread::stack_bounds(thread));
    if !(bounds.low..bounds.high).contains(&sp) && !sys::is_main_thread() {
        extend_bounds(thread, sp);
    }
    if thread.adopted_in.replace(attach_count()) == attach_count() {
        return false;
    }
    walk.walk_from_here();
    let is_main = sys::is_main_thread();
    let role = waiters::Role::of_running_thread(walk.modules().rev().filter(|_| !is_main));
    if !is_main {
        // Who started it is not known. Pools share their answers by creator, so each has its own.
        let (id, none) = (StackId::NONE.extend(u64::MAX).extend(role.pool().into()), StackId::NONE);
        let memory = MemoryKind::ThreadStack;
        session::emit_event(&Event::Stack {
            id,
            memory,
            native: none,
            python: none,
            creator: none,
            thread: b"",
        });
        thread.creator.set(id);
    }
    role.assume(thread::stack_bounds(thread).high);
    true
}

/// glibc keeps a thread's descriptor at the top of its stack. How far down the stack reaches is only known of the
/// pages that it has been seen to use: a guard page would lie between them and any other stack.
fn extend_bounds(thread: &ThreadState, sp: u64) {
    // SAFETY: it has no preconditions.
    let high = unsafe { libc::pthread_self() };
    let known = thread.bounds.get();
    let proven = if known.high == high { known.low } else { high };
    if sp < proven && high - sp < LARGEST_STACK_IN_USE && sys::is_readable(sp, proven - sp) {
        thread.bounds.set(StackBounds { low: sp, high });
    }
}
