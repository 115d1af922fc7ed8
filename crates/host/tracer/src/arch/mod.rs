//! What depends on the processor. Each architecture has a module with the same items.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// Reserves a zeroed `$type` for each thread, which [`thread_slot`] finds. Stable Rust cannot ask for
/// the initial-exec model of thread-local storage, the only one whose accesses never allocate.
macro_rules! define_thread_slot {
    ($type:ty) => {
        core::arch::global_asm!(
            ".pushsection .tbss,\"awT\",%nobits",
            ".balign {align}",
            ".globl leakscan_thread",
            ".hidden leakscan_thread",
            ".type leakscan_thread,%object",
            "leakscan_thread: .zero {size}",
            ".popsection",
            align = const align_of::<$type>(),
            size = const size_of::<$type>(),
        );
    };
}
pub(crate) use define_thread_slot;

/// `fork` without libc's handlers, and with `clone`'s flags, which include the signal that the parent gets.
///
/// # Safety
/// The flags must not share memory. The child has only this thread, may take no lock, and must never return to the
/// job's code.
pub(crate) unsafe fn raw_fork(flags: libc::c_int) -> libc::pid_t {
    // SAFETY: with such flags and no stack, `clone` copies the process.
    unsafe { libc::syscall(libc::SYS_clone, flags as usize, 0usize, 0usize, 0usize, 0usize) as libc::pid_t }
}

impl SavedCall {
    /// For an observer that has made the call itself: the address to jump to, so that it returns `status`.
    pub fn answer_with(&mut self, status: libc::c_int) -> usize {
        extern "C" fn first_argument(status: libc::c_int) -> libc::c_int {
            status
        }

        self.arguments[0] = status as usize;
        first_argument as *const () as usize
    }
}
