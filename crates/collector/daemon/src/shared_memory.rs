//! The memory that the collector shares with hosts.

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;

use leakscan_protocol::{Channel, RunPage, Sampling, Settings};
use leakscan_ring::RingSet;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// A zeroed memfd and its mapping. The seals keep a host from shrinking it under the collector.
fn create<T>(bytes: usize) -> io::Result<(OwnedFd, NonNull<T>)> {
    let file = memfd_create("leakscan", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    ftruncate(&file, bytes as u64)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping, at an address of the kernel's choice.
    let memory = unsafe { mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, &file, 0) }?;
    Ok((file, NonNull::new(memory.cast()).ok_or(io::ErrorKind::OutOfMemory)?))
}

/// The run's page. Hosts see the collector as alive for as long as the calling thread is.
pub fn create_run_page(settings: Settings) -> io::Result<(OwnedFd, &'static RunPage)> {
    let (file, page) = create::<RunPage>(size_of::<RunPage>())?;
    // SAFETY: nobody else has the page yet, it is valid when zeroed, and it is never unmapped.
    unsafe {
        (&raw mut (*page.as_ptr()).settings).write(settings);
        let (page, mut attributes) = (page.as_ref(), std::mem::zeroed());
        libc::pthread_mutexattr_init(&mut attributes);
        libc::pthread_mutexattr_setpshared(&mut attributes, libc::PTHREAD_PROCESS_SHARED);
        libc::pthread_mutexattr_setrobust(&mut attributes, libc::PTHREAD_MUTEX_ROBUST);
        // Where the kernel has no robust futexes, hosts learn of a death by waiting in vain.
        if libc::pthread_mutex_init(page.liveness_mutex.get(), &attributes) != 0 {
            libc::pthread_mutex_init(page.liveness_mutex.get(), std::ptr::null());
        }
        libc::pthread_mutex_lock(page.liveness_mutex.get());
        Ok((file, page))
    }
}

/// One host's channel and rings.
pub struct SharedChannel {
    memory: NonNull<Channel>,
    bytes: usize,
}

// SAFETY: the mapping belongs to no thread, and holds only atomics.
unsafe impl Send for SharedChannel {}
// SAFETY: as above.
unsafe impl Sync for SharedChannel {}

impl SharedChannel {
    pub fn create(sampling: Sampling) -> io::Result<(OwnedFd, Self)> {
        let bytes = Channel::mapping_bytes(sampling);
        create(bytes).map(|(file, memory)| (file, Self { memory, bytes }))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes as u64
    }

    pub fn header(&self) -> &Channel {
        // SAFETY: it stays mapped while `self` lives, and any bytes are a valid channel.
        unsafe { self.memory.as_ref() }
    }

    pub fn rings(&self) -> RingSet<'_> {
        // SAFETY: as in `header`.
        unsafe { Channel::rings(self.memory.as_ptr(), self.bytes) }.expect("the mapping has room for a ring")
    }
}

impl Drop for SharedChannel {
    fn drop(&mut self) {
        // SAFETY: every reference into the mapping borrowed from `self`.
        let _ = unsafe { munmap(self.memory.as_ptr().cast(), self.bytes) };
    }
}
