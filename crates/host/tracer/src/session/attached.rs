//! Joins and leaves the runs of `leakscan attach`, of which a process may see many.
//!
//! A thread that was preempted inside a hook may still use the shared pages of an earlier run. So those are never
//! unmapped: they become anonymous memory, and the next run's pages take their place.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_protocol::variables::RunAddress;
use leakscan_protocol::{RunPage, RunState};

use super::join::{self, SharedMemory};
use super::{CHANNEL, CHANNEL_BYTES, GAVE_UP, JoinError, RUN, connection, environment, join_error};
use crate::generation::Generation;
use crate::sys::syscall;
use crate::{stacks, state, thread};

pub(crate) fn is_collector_recording() -> bool {
    connection().is_some_and(|link| link.run.state() == RunState::Recording)
}

/// The process is not tracing, and the thread is muted.
pub(crate) fn join_attached(address: RunAddress) -> Result<(), JoinError> {
    stacks::wait_for_walks();
    state::wipe_on_fork();
    state::forget_run();
    thread::find_main_stack();
    // SAFETY: the process is not tracing, so no other thread joins.
    unsafe { environment::set_address(address) };
    let SharedMemory { run, channel, channel_bytes } = join::try_join(None).map_err(|reason| {
        let unsaid = "it cannot reach leakscan's socket; it may run as another user, or have another network";
        if reason.as_bytes().is_empty() { join_error(unsaid) } else { reason }
    })?;
    let run = core::ptr::from_ref(run).cast_mut();
    // SAFETY: both were just mapped with these sizes, nothing else refers to them, and they stay mapped.
    let shared = unsafe {
        SharedMemory {
            run: &*take_place_of(&RUN, size_of::<RunPage>(), run, size_of::<RunPage>()),
            channel: take_place_of(&CHANNEL, CHANNEL_BYTES.load(Relaxed), channel, channel_bytes),
            channel_bytes,
        }
    };
    Generation::refresh_from_collector();
    GAVE_UP.store(false, Relaxed);
    super::begin_tracing(&shared);
    Ok(())
}

/// Stops tracing, and gives back the memory that it took.
pub(crate) fn leave_attached() {
    super::stop_session();
    let places = [
        (RUN.load(Relaxed) as usize, size_of::<RunPage>()),
        (CHANNEL.load(Relaxed) as usize, CHANNEL_BYTES.load(Relaxed)),
    ];
    for (address, bytes) in places.into_iter().filter(|(address, _)| *address != 0) {
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the range is the shim's, and any bytes are valid in it.
        unsafe { syscall!(SYS_mmap, address, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1i32, 0) };
    }
    state::forget_run();
}

/// Moves a mapping over the earlier run's, if there is one of its size. Returns where it is now.
///
/// # Safety
/// Both are the shim's own mappings of those sizes, and nothing refers to the new one yet.
unsafe fn take_place_of<T>(old: &AtomicPtr<T>, old_bytes: usize, new: *mut T, bytes: usize) -> *mut T {
    let (old, flags) = (old.load(Relaxed), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
    // SAFETY: the caller's promise.
    let is_moved = !old.is_null()
        && old_bytes == bytes
        && unsafe { syscall!(SYS_mremap, new, bytes, bytes, flags, old) } != -1;
    if is_moved { old } else { new }
}
