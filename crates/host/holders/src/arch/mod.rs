//! What depends on the processor. Each architecture has a module with the same items.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

pub type Callback = unsafe extern "C" fn(*mut core::ffi::c_void);

/// The stack pointer of the innermost [`call_recoverably`], or 0.
pub static RECOVERY_POINT: core::sync::atomic::AtomicUsize = core::sync::atomic::AtomicUsize::new(0);

/// Leaves the innermost [`call_recoverably`], from any depth and any stack.
///
/// # Safety
/// There is one, and nothing depends on the destructors of the frames that are left.
pub unsafe fn abandon_call() -> ! {
    // SAFETY: the caller's promise.
    unsafe { leave_call(0) }
}
