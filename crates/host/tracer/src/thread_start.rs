//! `pthread_create`: a new thread learns its stack's bounds and who started it, and its stack counts
//! as memory of that caller.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use leakscan_protocol::{Backing, Event, MemoryKind, StackId};
use leakscan_unwind::StackBounds;
use libc::{pthread_attr_t, pthread_t};

use crate::arch::{PAGE, SavedCall, observe_then_jump};
use crate::stacks::StackWalk;
use crate::thread::{self, HookState};
use crate::{real, session, sys};

#[derive(Clone, Copy)]
struct ThreadStart {
    routine: usize,
    argument: usize,
    creator: StackId,
    stack_bytes: usize,
    /// The caller supplied the stack, so it is counted already.
    supplied: bool,
}

/// Passes a [`ThreadStart`] to the new thread without using the heap.
struct StartSlot {
    taken: AtomicBool,
    start: UnsafeCell<Option<ThreadStart>>,
}

// SAFETY: whoever set `taken` owns `start`, and `pthread_create` passes that on.
unsafe impl Sync for StartSlot {}

static START_SLOTS: [StartSlot; 1024] =
    [const { StartSlot { taken: AtomicBool::new(false), start: UnsafeCell::new(None) } }; _];
/// One more than the key whose destructor sees threads end, or zero.
static EXIT_KEY: AtomicU32 = AtomicU32::new(0);

/// Calls the real `pthread_create`, with a start routine that records the new thread first.
///
/// # Safety
/// As for `pthread_create`.
#[inline(always)]
pub unsafe fn create_thread(
    id: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: usize,
    argument: usize,
) -> c_int {
    let follow = session::is_tracing() && thread::current().activity() == HookState::Outside;
    // The swap pairs with the stores that release a slot.
    let slot = follow.then(|| START_SLOTS.iter().find(|slot| !slot.taken.swap(true, Acquire))).flatten();
    // SAFETY: the arguments are the caller's, and the slot is this thread's until the call succeeds.
    unsafe {
        let Some(slot) = slot else {
            return real::PTHREAD_CREATE.get()(id, attributes, routine, argument);
        };
        {
            let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
            let (creator, _) = StackWalk::from_here().intern_stack(MemoryKind::ThreadStack);
            let (stack_bytes, supplied) = planned_stack(attributes);
            *slot.start.get() = Some(ThreadStart { routine, argument, creator, stack_bytes, supplied });
        }
        let error = real::PTHREAD_CREATE.get()(
            id,
            attributes,
            run_thread as *const () as usize,
            &raw const *slot as usize,
        );
        if error != 0 {
            slot.taken.store(false, Release);
        }
        error
    }
}

/// The size of the stack that those attributes give, and whether they supply its memory.
/// `pthread_getattr_np` would say more, but it locks and allocates.
unsafe fn planned_stack(attributes: *const pthread_attr_t) -> (usize, bool) {
    let (mut bytes, mut supplied_bytes, mut lowest) = (0, 0, core::ptr::null_mut());
    // SAFETY: the caller's attributes are valid, and zeroed ones are glibc's defaults.
    unsafe {
        let defaults = core::mem::zeroed::<pthread_attr_t>();
        let attributes = attributes.as_ref().unwrap_or(&defaults);
        libc::pthread_attr_getstacksize(attributes, &mut bytes);
        libc::pthread_attr_getstack(attributes, &mut lowest, &mut supplied_bytes);
    }
    (bytes, (lowest as usize).wrapping_add(supplied_bytes) != 0)
}

observe_then_jump!(fn run_thread, begin_thread);

unsafe extern "C" fn begin_thread(call: &mut SavedCall) -> usize {
    // SAFETY: the argument is the slot that `create_thread` filled for this thread.
    let (slot, start) = unsafe {
        let slot = &*(call.arguments[0] as *const StartSlot);
        (slot, (*slot.start.get()).unwrap_unchecked())
    };
    slot.taken.store(false, Release);
    let (thread, _errno, _muted) = (thread::current(), sys::KeepErrno::new(), thread::mute_recording());
    // SAFETY: it has no preconditions. glibc keeps a thread's descriptor in the top page of its stack.
    let high = unsafe { libc::pthread_self() };
    let (address, length) = stack_range(high, start.stack_bytes as u64);
    thread.bounds.set(StackBounds { low: address, high });
    thread.creator.set(start.creator);
    if !start.supplied && watch_for_exit() {
        let (backing, stack) = (Backing::Private, start.creator);
        session::emit_event(&Event::Map {
            address,
            length,
            backing,
            stack,
            object: 0,
            offset: 0,
            object_resident: 0,
        });
    }
    call.arguments[0] = start.argument;
    start.routine
}

/// The start and length of the whole pages that surely belong to the stack whose top page holds that thread
/// descriptor.
fn stack_range(descriptor: u64, bytes: u64) -> (u64, u64) {
    let page = PAGE as u64;
    let length = (bytes & !(page - 1)).saturating_sub(page);
    (((descriptor | (page - 1)) + 1).saturating_sub(length), length)
}

fn watch_for_exit() -> bool {
    extern "C" fn end_thread(_: *mut c_void) {
        let StackBounds { low, high } = thread::current().bounds.get();
        session::emit_event(&Event::Unmap { address: low, length: high - low });
    }

    // SAFETY: the key is valid once created, and the value is never dereferenced. The key's use
    // follows its creation through the exchange and the load.
    unsafe {
        let mut key = 0;
        if EXIT_KEY.load(Relaxed) == 0
            && libc::pthread_key_create(&mut key, Some(end_thread)) == 0
            && EXIT_KEY.compare_exchange(0, key + 1, Release, Relaxed).is_err()
        {
            libc::pthread_key_delete(key);
        }
        let key = EXIT_KEY.load(Acquire).checked_sub(1);
        key.is_some_and(|key| libc::pthread_setspecific(key, core::ptr::dangling()) == 0)
    }
}
