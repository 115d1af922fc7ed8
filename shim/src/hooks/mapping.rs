//! `mmap` and its family. Mappings are rare, so all are recorded.

use core::ffi::{c_char, c_int};

use leakscan_tracer::real::{self, Pointer};
use leakscan_tracer::sys::page_size;
use leakscan_tracer::{mappings, session};
use libc::{MAP_FAILED, off_t};

macro_rules! mappers {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            at: Pointer,
            length: usize,
            access: c_int,
            flags: c_int,
            fd: c_int,
            offset: off_t,
        ) -> Pointer {
            let tracing = session::is_tracing();
            // SAFETY: the arguments are the caller's.
            let address = unsafe { real::MMAP.get()(at, length, access, flags, fd, offset) };
            if tracing && address != MAP_FAILED {
                mappings::record_mmap(address, length, flags, fd, offset);
            }
            address
        }
    )*};
}

// They are one function on 64-bit systems. Neither may call the other, since that could be the program's own.
mappers!(mmap, mmap64);

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(at: Pointer, length: usize) -> c_int {
    let announced = mappings::record_unmap(at, length);
    // SAFETY: the arguments are the caller's.
    let result = unsafe { real::MUNMAP.get()(at, length) };
    if announced && result != 0 {
        mappings::record_failed_unmap(at);
    }
    result
}

/// Variadic in C. The last argument is passed on whether or not the caller set it.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(
    from: Pointer,
    old_length: usize,
    length: usize,
    flags: c_int,
    to: Pointer,
) -> Pointer {
    let announced = mappings::record_unmap(from, old_length);
    // SAFETY: the arguments are the caller's.
    let address = unsafe { real::MREMAP.get()(from, old_length, length, flags, to) };
    if announced && address != MAP_FAILED {
        mappings::record_mremap(from, address, length);
    }
    if announced && (address == MAP_FAILED || flags & libc::MREMAP_DONTUNMAP != 0) {
        mappings::record_failed_unmap(from);
    }
    address
}

/// glibc's `malloc` does not call this hook. Memory that other code takes with `sbrk` lies in the same
/// heap, and unless it is recorded it would look like `malloc`'s fragmentation.
#[unsafe(no_mangle)]
unsafe extern "C" fn sbrk(increment: isize) -> Pointer {
    let tracing = session::is_tracing();
    // SAFETY: the argument is the caller's.
    let old_end = unsafe { real::SBRK.get()(increment) };
    if tracing && old_end != MAP_FAILED && increment.unsigned_abs() >= page_size() {
        mappings::record_sbrk(old_end, increment);
    }
    old_end
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memfd_create(name: *const c_char, flags: u32) -> c_int {
    let tracing = session::is_tracing();
    // SAFETY: the arguments are the caller's.
    let fd = unsafe { real::MEMFD_CREATE.get()(name, flags) };
    if tracing && fd >= 0 {
        mappings::record_memfd(fd);
    }
    fd
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmget(key: libc::key_t, length: usize, flags: c_int) -> c_int {
    let tracing = session::is_tracing();
    // SAFETY: the arguments are the caller's.
    let id = unsafe { real::SHMGET.get()(key, length, flags) };
    if tracing && id >= 0 && (key == libc::IPC_PRIVATE || flags & libc::IPC_CREAT != 0) {
        mappings::record_segment(id);
    }
    id
}
