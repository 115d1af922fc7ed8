//! Reading memory that another thread may unmap at any moment.

use core::sync::atomic::AtomicI64;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::{ADDRESS_BITS, PAGE};

pub const WORD: usize = size_of::<usize>();

/// The id of the scanning thread, which is the only one to use this. `process_vm_readv` would refuse the
/// process's id once the main thread has ended.
static THREAD: AtomicI64 = AtomicI64::new(0);

/// Whether a word could be the address of an object or a block.
#[inline(always)]
pub fn is_plausible(address: usize) -> bool {
    address.is_multiple_of(WORD) && (1 << 16..1 << ADDRESS_BITS).contains(&address)
}

/// Has the kernel copy as many words as are readable.
pub fn try_read(address: usize, buffer: &mut [usize]) -> &[usize] {
    let (bytes, piece) =
        (size_of_val(buffer), |at: usize, iov_len| libc::iovec { iov_base: at as _, iov_len });
    // The source is split at the page boundary, because the kernel promises a partial read only between two
    // `iovec`s.
    let first = bytes.min(PAGE - address % PAGE);
    let from = [piece(address, first), piece(address.wrapping_add(first), bytes - first)];
    let to = piece(buffer.as_mut_ptr() as usize, bytes);
    // SAFETY: the kernel checks the source, and writes only to the buffer.
    let copied = unsafe {
        let thread = THREAD.load(Relaxed);
        libc::syscall(
            libc::SYS_process_vm_readv,
            thread,
            &raw const to,
            1usize,
            from.as_ptr(),
            2usize,
            0usize,
        )
    };
    buffer.get(..copied.max(0) as usize / WORD).unwrap_or_default()
}

pub fn try_read_word(address: usize) -> Option<usize> {
    is_plausible(address).then(|| try_read(address, &mut [0]).first().copied())?
}

/// Each scan must call this first. False in a sandbox that refuses the system call.
pub fn start_checked_reads() -> bool {
    // SAFETY: it has no arguments.
    THREAD.store(unsafe { libc::syscall(libc::SYS_gettid) }, Relaxed);
    let word = 1usize;
    try_read_word(&raw const word as usize).is_some()
}

/// # Safety
/// A `T` is readable at that address.
#[inline(always)]
pub unsafe fn read_unchecked<T: Copy>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read_unaligned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_stops_where_the_mapping_ends() {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping, of which the second page is closed.
        let end = unsafe {
            let pages = libc::mmap(core::ptr::null_mut(), 8192, libc::PROT_READ, flags, -1, 0);
            libc::mprotect(pages.add(4096), 4096, libc::PROT_NONE);
            pages as usize + 4096
        };
        assert!(start_checked_reads());
        assert_eq!(try_read(end - 2 * WORD, &mut [1; 8]), [0, 0]);
        assert_eq!(try_read_word(end), None);
    }
}
