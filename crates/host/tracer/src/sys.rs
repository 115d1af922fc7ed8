//! Calls into the system that neither allocate nor act as cancellation points.

use core::ffi::{CStr, c_char, c_int};
use core::time::Duration;

pub use leakscan_loader::{is_readable, page_size, untagged};
use leakscan_protocol::FixedText;

/// `libc::syscall`, with every argument widened to a register.
macro_rules! syscall {
    ($number:ident $(, $argument:expr)* $(,)?) => {
        libc::syscall(libc::$number $(, $argument as usize)*)
    };
}
pub(crate) use syscall;

#[inline(always)]
pub(crate) fn errno() -> c_int {
    // SAFETY: the location is valid for the life of the thread.
    unsafe { *libc::__errno_location() }
}

/// Sets this thread's `errno`.
#[inline(always)]
pub fn set_errno(value: c_int) {
    // SAFETY: as in `errno`.
    unsafe { *libc::__errno_location() = value }
}

/// Puts `errno` back when dropped.
pub(crate) struct KeepErrno(c_int);

impl KeepErrno {
    #[inline(always)]
    pub fn new() -> Self {
        Self(errno())
    }
}

impl Drop for KeepErrno {
    #[inline(always)]
    fn drop(&mut self) {
        set_errno(self.0);
    }
}

/// A descriptor that is closed when dropped.
pub(crate) struct Descriptor(pub c_int);

impl Descriptor {
    /// From the result of a system call.
    pub fn new(result: libc::c_long) -> Option<Self> {
        (result >= 0).then(|| Self(result as c_int))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        unsafe { syscall!(SYS_close, self.0) };
    }
}

/// Blocks all signals of this thread until dropped.
pub(crate) struct BlockSignals(u64);

impl BlockSignals {
    pub fn new() -> Self {
        let (all, mut before) = (u64::MAX, 0u64);
        // SAFETY: both sets have the kernel's size of eight bytes.
        unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_BLOCK, &raw const all, &raw mut before, 8) };
        Self(before)
    }
}

impl Drop for BlockSignals {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const self.0, 0, 8) };
    }
}

/// Writes one line to stderr.
#[cold]
pub fn print_warning(parts: &[&[u8]]) {
    let mut line = FixedText::<700>::of(&[b"leakscan: "]);
    for byte in parts.iter().flat_map(|part| part.iter()).take(680) {
        line.push(&[if byte.is_ascii_control() { b'?' } else { *byte }]);
    }
    line.push(b"\n");
    let (_errno, _blocked) = (KeepErrno::new(), BlockSignals::new());
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel only reads the line, the set and the time-out.
    unsafe {
        if syscall!(SYS_write, 2, line.as_ptr(), line.as_bytes().len()) < 0 {
            // The signal that this write raised would kill the host.
            let raised = match errno() {
                libc::EPIPE => 1u64 << (libc::SIGPIPE - 1),
                libc::EFBIG => 1u64 << (libc::SIGXFSZ - 1),
                _ => return,
            };
            syscall!(SYS_rt_sigtimedwait, &raw const raised, 0, &raw const at_once, 8);
        }
    }
}

fn read_clock(id: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes `time`.
    unsafe { libc::clock_gettime(id, &mut time) };
    Duration::from_nanos((time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64))
}

/// The monotonic clock.
pub(crate) fn now() -> Duration {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// How long the calling thread has run. It takes a system call.
pub(crate) fn thread_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The monotonic clock to within a few milliseconds, and cheaper.
pub(crate) fn coarse_now() -> Duration {
    read_clock(libc::CLOCK_MONOTONIC_COARSE)
}

/// This process's id.
pub fn pid() -> u32 {
    // SAFETY: it has no arguments. Old glibc caches `getpid`, which is wrong after a raw `clone`.
    unsafe { syscall!(SYS_getpid) as u32 }
}

/// The effective user, as the kernel knows it. `fakeroot` and the like replace `geteuid`.
pub(crate) fn user() -> libc::uid_t {
    // SAFETY: it has no arguments.
    unsafe { syscall!(SYS_geteuid) as libc::uid_t }
}

pub(crate) fn is_main_thread() -> bool {
    // SAFETY: it has no arguments.
    pid() == unsafe { syscall!(SYS_gettid) } as u32
}

/// The bytes of a C string, or none for null.
///
/// # Safety
/// The pointer must be null or a string that outlives `'a`.
pub unsafe fn bytes_of<'a>(string: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if string.is_null() { &[] } else { unsafe { CStr::from_ptr(string) }.to_bytes() }
}

/// The first `limit` bytes.
pub(crate) fn at_most<T>(items: &[T], limit: usize) -> &[T] {
    items.get(..limit).unwrap_or(items)
}

/// The same of UTF-8 text, less a character that the limit would split.
pub(crate) fn whole_characters(text: &[u8], limit: usize) -> &[u8] {
    let is_boundary = |end: &usize| text.get(*end).is_none_or(|byte| byte & 0xc0 != 0x80);
    at_most(text, (limit.saturating_sub(3)..=limit).rev().find(is_boundary).unwrap_or(limit))
}

pub(crate) fn working_folder(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the kernel writes at most the buffer's length, and counts the NUL.
    let length = unsafe { syscall!(SYS_getcwd, buffer.as_mut_ptr(), buffer.len()) };
    buffer.get(..usize::try_from(length - 1).ok()?)
}
