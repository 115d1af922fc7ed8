//! The life of a copy. It has one thread, and the host's other threads may have left any lock taken.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use leakscan_holders::{PythonRuntime, Tracked};
use leakscan_protocol::{COPY_NAME, HolderRequest, RunPage};

use crate::once::Once;
use crate::sys::{self, Descriptor, syscall};

/// For a collector that was stopped, or whose death the kernel does not show.
const LONGEST_LIFE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Orders {
    pub request: &'static HolderRequest,
    pub run: &'static RunPage,
    pub number: u32,
}

/// Set only in a copy, with the time of its birth.
static ORDERS: Once<(Orders, Duration)> = Once::new();

/// A copy that starts by sharing the host's table of descriptors never keeps a file open that the host has
/// closed. It can leave that table only with `close_range`, from Linux 5.9.
pub fn clone_flags() -> c_int {
    // SAFETY: no descriptor has that number.
    let can_leave = unsafe { syscall!(SYS_close_range, u32::MAX, u32::MAX, 0) } == 0;
    libc::CLONE_UNTRACED | if can_leave { libc::CLONE_FILES } else { 0 }
}

/// Lets go of all that is the host's but its memory.
///
/// # Safety
/// Only for a fresh copy, made with those flags.
pub unsafe fn leave_host(orders: Orders, flags: c_int) {
    // SAFETY: the kernel only reads the strings and the limit, and this process needs no descriptor.
    unsafe {
        if flags & libc::CLONE_FILES == 0 {
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            syscall!(SYS_getrlimit, libc::RLIMIT_NOFILE, &raw mut limit);
            (0..limit.rlim_cur.min(1 << 20)).for_each(|descriptor| _ = syscall!(SYS_close, descriptor));
        } else if syscall!(SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) != 0 {
            exit();
        }
        let score = c"/proc/self/oom_score_adj".as_ptr();
        if let Some(file) = Descriptor::new(syscall!(SYS_openat, libc::AT_FDCWD, score, libc::O_WRONLY)) {
            syscall!(SYS_write, file.0, c"1000".as_ptr(), 4);
        }
        syscall!(SYS_chdir, c"/".as_ptr());
        syscall!(SYS_prctl, libc::PR_SET_PTRACER, orders.request.collector_pid.load(Relaxed), 0, 0, 0);
        syscall!(SYS_prctl, libc::PR_SET_NAME, COPY_NAME.as_ptr(), 0, 0, 0);
    }
    crate::state::wipe_now();
    ORDERS.set((orders, sys::now()));
    // SAFETY: the process is there only for the scan.
    unsafe { leakscan_holders::contain_faults(exit_unless_needed, |_| false) };
}

/// Answers when its turn comes, and then sleeps while the collector reads its memory.
///
/// # Safety
/// Only for a copy that has left its host. The arguments describe its interpreter.
pub unsafe fn serve(orders: Orders, runtime: Option<&PythonRuntime>, objects: Tracked) -> ! {
    // SAFETY: the caller's promise.
    unsafe { leakscan_holders::answer_request(orders.request, orders.number, runtime, objects, None) };
    loop {
        // SAFETY: it touches no memory.
        unsafe { syscall!(SYS_ppoll, 0, 0, 0, 0, 0) };
    }
}

/// Called many times a second.
fn exit_unless_needed() {
    let is_needed = |(Orders { request, run, number }, born): &(Orders, Duration)| {
        request.dismissed.load(Relaxed) < *number
            && run.is_collector_alive()
            && sys::now().saturating_sub(*born) < LONGEST_LIFE
    };
    if !ORDERS.get().is_some_and(is_needed) {
        exit();
    }
}

fn exit() -> ! {
    loop {
        // SAFETY: it ends only the copy.
        unsafe { syscall!(SYS_exit_group, 0) };
    }
}
