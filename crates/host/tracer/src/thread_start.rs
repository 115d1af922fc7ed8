//! The life of a thread. A new one learns its stack's bounds and who started it. Its stack counts as memory of
//! that caller, until the thread has ended and has been joined or detached.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use leakscan_protocol::{Backing, Event, MemoryKind, StackId};
use leakscan_unwind::{Registers, StackBounds};
use libc::pthread_attr_t;

use crate::arch::{SavedCall, observe_then_jump, top_of_stack};
use crate::stacks::StackWalk;
use crate::thread::{self, HookState};
use crate::{session, sys, waiters};

#[derive(Clone, Copy)]
struct ThreadStart {
    routine: usize,
    argument: usize,
    creator: StackId,
    role: waiters::Role,
    stack_bytes: usize,
    stack: StackLife,
}

/// How long a thread's stack counts. It is the value of the key that sees threads end, so it is never zero.
#[derive(Clone, Copy, PartialEq)]
enum StackLife {
    /// The caller supplied it, so it is counted already.
    Supplied = 1,
    UntilEnd,
    UntilJoined,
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

/// Starts a thread, with a routine that records it first. `create` is given the routine and its argument, and
/// returns zero if it succeeds.
///
/// # Safety
/// `attributes` is null or valid, and `create` is a real function that starts a thread with them.
#[inline(always)]
pub unsafe fn create_thread(
    attributes: *const pthread_attr_t,
    routine: usize,
    argument: usize,
    create: impl FnOnce(usize, usize) -> c_int,
) -> c_int {
    let follow = session::is_tracing() && thread::current().activity() == HookState::Outside;
    // The swap pairs with the stores that release a slot.
    let slot = follow.then(|| START_SLOTS.iter().find(|slot| !slot.taken.swap(true, Acquire))).flatten();
    let Some(slot) = slot else { return create(routine, argument) };
    {
        let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
        let mut walk = StackWalk::from_here();
        let role = waiters::Role::of_new_thread(walk.modules());
        let creator = walk.intern_stack(MemoryKind::ThreadStack);
        // SAFETY: the attributes are the caller's, and the slot is this thread's until the call succeeds.
        unsafe {
            let (stack_bytes, stack) = planned_stack(attributes);
            *slot.start.get() = Some(ThreadStart { routine, argument, creator, role, stack_bytes, stack });
        }
    }
    let error = create(run_thread as *const () as usize, &raw const *slot as usize);
    if error != 0 {
        slot.taken.store(false, Release);
    }
    error
}

/// Records that the thread with that `pthread_t` is about to be joined or detached.
pub fn record_release(thread: usize) {
    if session::is_tracing() {
        let _errno = sys::KeepErrno::new();
        session::emit_event(&Event::ThreadReleased { thread: thread as u64 });
    }
}

/// The size and the life of the stack that those attributes give. `pthread_getattr_np` would say more, but it
/// locks and allocates.
unsafe fn planned_stack(attributes: *const pthread_attr_t) -> (usize, StackLife) {
    unsafe extern "C" {
        fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut c_int) -> c_int;
    }
    let (mut bytes, mut supplied_bytes, mut lowest, mut state) = (0, 0, core::ptr::null_mut(), 0);
    // SAFETY: the caller's attributes are valid, and zeroed ones are glibc's defaults.
    unsafe {
        let defaults = core::mem::zeroed::<pthread_attr_t>();
        let attributes = attributes.as_ref().unwrap_or(&defaults);
        libc::pthread_attr_getstacksize(attributes, &mut bytes);
        libc::pthread_attr_getstack(attributes, &mut lowest, &mut supplied_bytes);
        pthread_attr_getdetachstate(attributes, &mut state);
    }
    let life = match state {
        _ if (lowest as usize).wrapping_add(supplied_bytes) != 0 => StackLife::Supplied,
        libc::PTHREAD_CREATE_DETACHED => StackLife::UntilEnd,
        _ => StackLife::UntilJoined,
    };
    (bytes, life)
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
    // SAFETY: it has no preconditions. glibc keeps a thread's descriptor above its frames.
    let high = unsafe { libc::pthread_self() };
    let (address, length) = stack_range(top_of_stack(high), start.stack_bytes as u64);
    thread.bounds.set(StackBounds { low: address, high });
    thread.creator.set(start.creator);
    thread.adopted_in.set(crate::attach::attach_count());
    let is_watched = watch_for_exit(start.stack);
    if is_watched {
        start.role.assume((&raw const call.return_address).wrapping_add(1) as u64);
    }
    if is_watched && start.stack != StackLife::Supplied {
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

/// The start and length of the whole pages that surely belong to the stack whose top page holds that
/// address.
fn stack_range(top: u64, bytes: u64) -> (u64, u64) {
    let page = sys::page_size() as u64;
    let length = (bytes & !(page - 1)).saturating_sub(page);
    (((top | (page - 1)) + 1).saturating_sub(length), length)
}

extern "C" fn end_thread(life: *mut c_void) {
    waiters::end_thread();
    if life as usize != StackLife::Supplied as usize {
        let StackBounds { low, high } = thread::current().bounds.get();
        let page = sys::page_size() as u64;
        // glibc gives back the pages of an ended thread's stack, except those in use and this much below them.
        let kept_below = libc::PTHREAD_STACK_MIN as u64 + page;
        let end = (top_of_stack(high) | (page - 1)) + 1;
        let in_use = end.saturating_sub(Registers::here().sp).next_multiple_of(page);
        let kept = if life as usize == StackLife::UntilJoined as usize { in_use + kept_below } else { 0 };
        session::emit_event(&Event::ThreadEnded { thread: high, address: low, length: end - low, kept });
    }
}

fn watch_for_exit(life: StackLife) -> bool {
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
        key.is_some_and(|key| libc::pthread_setspecific(key, life as usize as *const c_void) == 0)
    }
}
