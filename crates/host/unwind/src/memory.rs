//! Reading memory that may not be there.

use crate::arch::{SMALLEST_PAGE, futex_compare};

/// The addresses of a thread's stack. Everything from the stack pointer up to `high` must be readable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StackBounds {
    /// The lowest address that the stack may grow to.
    pub low: u64,
    /// Just past its highest address.
    pub high: u64,
}

impl StackBounds {
    /// With these bounds a walk costs a system call for each page of stack, and reuses nothing.
    pub const UNKNOWN: Self = Self { low: 0, high: 0 };
}

pub(crate) trait Memory {
    fn read(&mut self, address: u64) -> Option<u64>;
}

/// The part of this thread's stack that is in use.
pub(crate) struct LiveStack {
    sp: u64,
    /// The distance from `sp` to the last word.
    reach: u64,
}

impl LiveStack {
    #[inline(always)]
    pub fn new(sp: u64, bounds: StackBounds) -> Option<Self> {
        let reach = bounds.high.checked_sub(sp)?.checked_sub(8)?;
        (sp >= bounds.low).then_some(Self { sp, reach })
    }
}

impl Memory for LiveStack {
    #[inline(always)]
    fn read(&mut self, address: u64) -> Option<u64> {
        // SAFETY: the word lies between the stack pointer and the top of the stack.
        (address.wrapping_sub(self.sp) <= self.reach).then(|| unsafe { load(address) })
    }
}

/// Any memory. The kernel is asked about each new page before it is read.
#[derive(Default)]
pub(crate) struct Probed {
    readable_page: Option<u64>,
}

impl Probed {
    pub fn is_readable(&mut self, address: u64, len: u64) -> bool {
        let Some(last) = address.checked_add(len.saturating_sub(1)) else { return false };
        (address / SMALLEST_PAGE..=last / SMALLEST_PAGE).all(|page| {
            let readable = self.readable_page == Some(page) || {
                let result = futex_compare(page * SMALLEST_PAGE, 0);
                result == 0 || result == -i64::from(libc::EAGAIN)
            };
            self.readable_page = readable.then_some(page);
            readable
        })
    }
}

impl Memory for Probed {
    fn read(&mut self, address: u64) -> Option<u64> {
        // SAFETY: the kernel has just read the same page.
        self.is_readable(address, 8).then(|| unsafe { load(address) })
    }
}

/// Whether the kernel can read all of these bytes. It costs a system call a page, and keeps `errno`.
pub fn is_readable(address: u64, len: u64) -> bool {
    Probed::default().is_readable(address, len)
}

/// Whether `address` is mapped and holds `value`. It is safe while another thread unmaps it.
pub(crate) fn holds(address: u64, value: u32) -> bool {
    futex_compare(address, value) == 0
}

/// # Safety
/// The eight bytes at `address` must be readable.
#[inline(always)]
pub(crate) unsafe fn load(address: u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { (address as *const u64).read_unaligned() }
}
