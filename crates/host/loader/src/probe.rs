//! Reading memory that may not be mapped.

use core::slice;

use crate::arch::{PAGE_SIZES, futex_compare};

/// Memory is probed in steps of the smallest page, which suits every kernel.
const PAGE: u64 = PAGE_SIZES[0] as u64;

/// Any memory. The kernel is asked about each new page before it is read.
#[derive(Default)]
pub struct Probed {
    readable_page: Option<u64>,
}

impl Probed {
    /// The word at `address`, if it is readable.
    pub fn read_word(&mut self, address: u64) -> Option<u64> {
        // SAFETY: the kernel has just read the same page.
        self.is_readable(address, 8).then(|| unsafe { (address as *const u64).read_unaligned() })
    }

    fn is_readable(&mut self, address: u64, len: u64) -> bool {
        let Some(last) = address.checked_add(len.saturating_sub(1)) else { return false };
        (address / PAGE..=last / PAGE).all(|page| {
            let readable = self.readable_page == Some(page) || {
                // Within the range, since a pointer's tag may be good for that alone.
                let result = futex_compare((page * PAGE).max(address & !3), 0);
                result == 0 || result == -i64::from(libc::EAGAIN)
            };
            self.readable_page = readable.then_some(page);
            readable
        })
    }
}

/// Whether the kernel can read all of these bytes. It costs a system call a page, and keeps `errno`.
pub fn is_readable(address: u64, len: u64) -> bool {
    Probed::default().is_readable(address, len)
}

/// Whether `address` is mapped and holds `value`. It is safe while another thread unmaps it.
pub fn holds_value(address: u64, value: u32) -> bool {
    futex_compare(address, value) == 0
}

/// The `count` items at `address`, if they are readable. `T` must be valid for any bits.
pub(crate) fn probed_slice<T>(address: u64, count: usize) -> Option<&'static [T]> {
    let first = address as *const T;
    let len = size_of::<T>().checked_mul(count)? as u64;
    let usable = !first.is_null() && first.is_aligned() && is_readable(address, len);
    // SAFETY: the memory is aligned, and the kernel could read it.
    usable.then(|| unsafe { slice::from_raw_parts(first, count) })
}

/// The C string at `address`, without its terminator.
pub(crate) fn probed_string(address: u64) -> Option<&'static [u8]> {
    let mut memory = Probed::default();
    for len in 0..libc::PATH_MAX as u64 {
        let next = address.wrapping_add(len);
        if !memory.is_readable(next, 1) {
            break;
        }
        // SAFETY: the kernel could read this byte.
        if unsafe { *(next as *const u8) } == 0 {
            return probed_slice(address, len as usize);
        }
    }
    None
}
