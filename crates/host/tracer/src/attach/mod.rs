//! Starts and stops tracing in a process that was not started with the shim.
//!
//! `leakscan attach` has one of the process's threads load the shim and call [`serve_request`]. That thread holds
//! the loader's lock and no other, so unlike a hook this code may call the loader. The other threads run on.
//!
//! The shim is never unloaded, since a thread may be inside a hook at any time. A later attach uses it again.

mod header_slots;
mod imports;
mod threads;

use core::cell::UnsafeCell;
use core::ffi::c_char;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU16};

pub(crate) use imports::first_definition;
use leakscan_loader::{PinnedObject, loaded_objects};
use leakscan_protocol::variables::RunAddress;
use leakscan_protocol::{ATTACH_AGAIN, ATTACH_ENTRY, AttachRequest};
pub(crate) use threads::adopt_thread;

use crate::modules::{self, UNWINDER};
use crate::session::{self, JoinError};
use crate::{output, process, python, real, snapshot, sys, thread};

// The loader's lock orders the writes of these, and none guards other data.
static IS_LOADED_LATE: AtomicBool = AtomicBool::new(false);
static ATTACH_COUNT: AtomicU16 = AtomicU16::new(0);
static FAILURE: UnderLoaderLock<JoinError> = UnderLoaderLock(UnsafeCell::new(JoinError::EMPTY));

/// A value that only the holder of the loader's lock uses.
struct UnderLoaderLock<T>(UnsafeCell<T>);

// SAFETY: the lock gives it to one thread at a time.
unsafe impl<T> Sync for UnderLoaderLock<T> {}

/// Whether the shim came in by `dlopen`. No call reaches it then before it is attached.
#[inline(always)]
pub(crate) fn is_loaded_late() -> bool {
    IS_LOADED_LATE.load(Relaxed)
}

/// How often this process, or one that it is a copy of, has been attached.
#[inline(always)]
pub(crate) fn attach_count() -> u16 {
    ATTACH_COUNT.load(Relaxed)
}

/// Called first in the shim's constructor. True if it was not preloaded, and is to do nothing until it is attached.
pub fn notice_late_load() -> bool {
    let defines = |name| {
        // SAFETY: nothing is unloaded while a constructor runs.
        let mut sections = loaded_objects().map(|object| unsafe { object.dynamic_section() });
        sections.position(|section| section.is_some_and(|it| it.find_symbol(name).is_some()))
    };
    let is_late =
        defines(c"gnu_get_libc_version").zip(defines(ATTACH_ENTRY)).is_some_and(|(libc, shim)| libc < shim);
    if is_late {
        IS_LOADED_LATE.store(true, Relaxed);
        session::stop_session();
        real::resolve_functions();
        crate::cuda::next_dlsym();
        // Some releases of glibc hold the lock of the handlers throughout a `fork`, and the thread that loads the
        // shim is the likeliest to be the only one that forks.
        process::install_handlers();
        // SAFETY: the loader holds its lock for constructors.
        unsafe { imports::hide_hooks() };
    }
    is_late
}

/// Returns null, or the reason that it failed.
///
/// # Safety
/// The shim was loaded late. The calling thread holds the loader's lock, or is the only one, and is not inside the allocator.
pub unsafe fn serve_request(request: AttachRequest) -> *const c_char {
    if session::is_collector_recording() {
        return c"another leakscan is recording it".as_ptr();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let was_attached = detach();
        match request {
            AttachRequest::Attach { .. } if was_attached => ATTACH_AGAIN.as_ptr(),
            AttachRequest::Attach { address, has_threads } => match attach(address, has_threads) {
                Ok(()) => core::ptr::null(),
                Err(reason) => {
                    detach();
                    *FAILURE.0.get() = reason;
                    (*FAILURE.0.get()).as_ptr()
                }
            },
            AttachRequest::Detach => core::ptr::null(),
        }
    }
}

/// # Safety
/// As for [`serve_request`].
#[expect(clippy::result_large_err, reason = "there is no heap to put the error in")]
unsafe fn attach(address: RunAddress, has_threads: bool) -> Result<(), JoinError> {
    let _muted = thread::mute_recording();
    ATTACH_COUNT.fetch_add(1, Relaxed);
    // Libraries may have come and gone unseen.
    modules::before_dlclose();
    modules::after_dlclose();
    // Every `free` passes through its hook before the first block is recorded.
    // SAFETY: the caller's promise.
    let has_heap = unsafe { imports::redirect_calls() }?;
    session::join_attached(address)?;
    if !has_heap {
        imports::notice_own_allocator();
    }
    output::load_pattern();
    // SAFETY: the caller's promise.
    unsafe {
        header_slots::fill_slots();
        python::attach_to_interpreter(has_threads);
    }
    Ok(())
}

/// Says whether there was anything to undo.
///
/// # Safety
/// As for [`serve_request`].
unsafe fn detach() -> bool {
    let _errno = sys::KeepErrno::new();
    snapshot::end_copies();
    session::leave_attached();
    // SAFETY: the caller's promise.
    unsafe { imports::restore_calls() }
}

/// Every object but the shim, in the order that the loader searches them.
///
/// # Safety
/// The caller holds the loader's lock while the results are in use.
pub(crate) unsafe fn other_objects() -> impl Iterator<Item = PinnedObject> {
    // SAFETY: the caller's promise.
    unsafe { PinnedObject::all() }.filter(|object| !is_shim(*object))
}

fn is_shim(object: PinnedObject) -> bool {
    UNWINDER.module(modules::shim_index()).is_some_and(|shim| shim.bias as usize == object.bias)
}

/// The shim's entry in the loader's list.
fn shim_object() -> Option<PinnedObject> {
    // SAFETY: only the shim's entry is used, and it is never unloaded.
    unsafe { PinnedObject::all() }.find(|object| is_shim(*object))
}
