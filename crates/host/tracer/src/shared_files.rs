//! Tells the collector where to find shared memory that can outlive its mappings.

use core::ffi::c_int;

use leakscan_protocol::{Event, FixedText, StackId};

use crate::session;
use crate::sys::{self, syscall};

/// A longer name is left out, and the file is then followed by its descriptor alone.
const NAME_BYTES: usize = 320;

/// A descriptor's status, and whether it is of a file that lives in memory.
pub(crate) fn status_of(fd: c_int) -> (libc::stat, bool) {
    // SAFETY: the kernel fills in the status. `F_GET_SEALS` succeeds only for files that live in memory.
    unsafe {
        let mut status = core::mem::zeroed::<libc::stat>();
        syscall!(SYS_fstat, fd, &raw mut status);
        (
            status,
            status.st_mode & libc::S_IFMT == libc::S_IFREG && syscall!(SYS_fcntl, fd, libc::F_GET_SEALS) >= 0,
        )
    }
}

/// Records that this stack has made or mapped a file that lives in memory.
#[inline(never)]
pub(crate) fn record_file(fd: c_int, status: &libc::stat, stack: StackId) {
    let mut buffer = [0; NAME_BYTES];
    let name = if status.st_nlink == 0 { None } else { name_of(fd as u32, &mut buffer) };
    session::emit_event(&Event::SharedFile {
        device: status.st_dev,
        inode: status.st_ino,
        descriptor: fd as u32,
        length: status.st_size as u64,
        changed_ns: (status.st_ctime as u64)
            .wrapping_mul(1_000_000_000)
            .wrapping_add(status.st_ctime_nsec as u64),
        stack,
        name: name.unwrap_or_default(),
    });
}

fn name_of(fd: u32, buffer: &mut [u8; NAME_BYTES]) -> Option<&[u8]> {
    let mut link = FixedText::<32>::of(&[b"/proc/self/fd/"]);
    for place in (0..=fd.checked_ilog10().unwrap_or(0)).rev() {
        link.push(&[b'0' + (fd.checked_div(10u32.wrapping_pow(place))? % 10) as u8]);
    }
    // SAFETY: the kernel reads the link's name, and writes at most the buffer's length.
    let length =
        unsafe { syscall!(SYS_readlinkat, libc::AT_FDCWD, link.as_ptr(), buffer.as_mut_ptr(), NAME_BYTES) };
    usize::try_from(length)
        .ok()
        .filter(|length| *length < NAME_BYTES)
        .map(|length| sys::at_most(buffer, length))
}
