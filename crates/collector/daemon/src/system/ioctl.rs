//! Two requests that recent kernels know. Both fail cleanly on older ones.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};

/// `struct page_region`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PageRegion {
    pub start: u64,
    pub end: u64,
    categories: u64,
}

const FILE: u64 = 1 << 2;
const PRESENT: u64 = 1 << 3;
const SWAPPED: u64 = 1 << 4;
const ZERO_PAGE: u64 = 1 << 5;

/// `struct pm_scan_arg`.
#[derive(Default)]
#[repr(C)]
struct ScanRequest {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    regions: u64,
    capacity: u64,
    max_pages: u64,
    inverted: u64,
    all_of: u64,
    any_of: u64,
    returned: u64,
}

/// `PAGEMAP_SCAN`, from Linux 6.7: the first runs of pages with memory behind them, and where to go on.
pub fn scan_pages<'a>(
    pagemap: BorrowedFd,
    range: Range<u64>,
    without_file_pages: bool,
    regions: &'a mut [PageRegion],
) -> io::Result<(&'a [PageRegion], u64)> {
    const PAGEMAP_SCAN: libc::Ioctl = 0xc060_6610;
    /// The host cannot map or unmap while a call walks its pages.
    const PAGES_PER_CALL: u64 = 16 << 10;
    let unwanted = if without_file_pages { ZERO_PAGE | FILE } else { ZERO_PAGE };
    let mut request = ScanRequest {
        size: size_of::<ScanRequest>() as u64,
        start: range.start,
        end: range.end,
        regions: regions.as_mut_ptr() as u64,
        capacity: regions.len() as u64,
        max_pages: PAGES_PER_CALL,
        inverted: unwanted,
        all_of: unwanted,
        any_of: PRESENT | SWAPPED,
        ..ScanRequest::default()
    };
    // SAFETY: the kernel writes the request, and at most `capacity` regions.
    let count = unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN, &raw mut request) };
    let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
    Ok((&regions[..count], request.walk_end))
}

/// `PIDFD_GET_INFO`, from Linux 6.15: the wait status of a process that was already reaped.
pub fn reaped_status(pidfd: BorrowedFd) -> Option<i32> {
    const PIDFD_GET_INFO: libc::Ioctl = 0xc040_ff0b;
    const EXIT: u64 = 1 << 3;
    #[repr(C)]
    struct Info {
        mask: u64,
        ids: [u32; 13],
        status: i32,
    }
    let mut info = Info { mask: EXIT, ids: [0; _], status: 0 };
    // SAFETY: the request's number carries the size of `info`, and the kernel writes no more.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), PIDFD_GET_INFO, &raw mut info) };
    (result == 0 && info.mask & EXIT != 0).then_some(info.status)
}
