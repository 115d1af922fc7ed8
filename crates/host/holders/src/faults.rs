//! Lets a scan go on after it has read a bad pointer, or after an extension's `tp_traverse` has crashed or
//! waited for a lock whose owner is not in the copy. Only for a process that does nothing but scan.

use core::ffi::{c_int, c_void};
use core::mem::{offset_of, transmute, zeroed};
use core::ptr::null_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::{self, Callback};

const FAULTS: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS, libc::SIGABRT];
const TICK: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 50_000 };
const SCAN_STACK_BYTES: usize = 4 << 20;
const SIGNAL_STACK_BYTES: usize = 256 << 10;

// Both are set before the handlers that call them, in a process with one thread.
static ON_TICK: AtomicUsize = AtomicUsize::new(0);
static ON_FAULT: AtomicUsize = AtomicUsize::new(0);

/// Takes over the process's signals. `on_tick` is called many times a second. `on_fault` is given the address
/// of a bad access, and returns whether it has made that readable.
///
/// # Safety
/// The process has one thread, and is there only for the scan.
pub unsafe fn contain_faults(on_tick: fn(), on_fault: fn(usize) -> bool) {
    ON_TICK.store(on_tick as usize, Relaxed);
    ON_FAULT.store(on_fault as usize, Relaxed);
    // SAFETY: the caller's promise. The kernel only reads these structures.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        if let Some(stack) = map_stack(SIGNAL_STACK_BYTES) {
            let stack = libc::stack_t { ss_sp: stack as _, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
            libc::sigaltstack(&stack, null_mut());
        }
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = handle_signal as *const () as usize;
        // A handler that abandons a call never returns, so it must leave no signal blocked.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        let mut blocked = zeroed();
        libc::sigfillset(&mut blocked);
        for signal in FAULTS.into_iter().chain([libc::SIGALRM]) {
            libc::sigaction(signal, &action, null_mut());
            libc::sigdelset(&mut blocked, signal);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &blocked, null_mut());
        let timer = libc::itimerval { it_interval: TICK, it_value: TICK };
        libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL as usize, &raw const timer, 0usize);
    }
    arch::stop_checking_tags();
    forbid_signals_to_others();
}

/// Makes it a fault to signal another process. Before glibc 2.25, `abort` signals the pid that it remembers,
/// which in a copy is the job's.
fn forbid_signals_to_others() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
    let rule = |code: u32, k, jt| sock_filter { code: code as u16, jt, jf: 0, k };
    let load = |offset: usize| rule(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let skip_if = |value: libc::c_long, rules| rule(BPF_JMP | BPF_JEQ, value as u32, rules);
    let mut rules = [
        load(offset_of!(seccomp_data, nr)),
        skip_if(libc::SYS_kill, 3),
        skip_if(libc::SYS_tkill, 2),
        skip_if(libc::SYS_tgkill, 1),
        rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        load(offset_of!(seccomp_data, args)),
        // SAFETY: it has no arguments.
        skip_if(unsafe { libc::syscall(libc::SYS_getpid) }, 1),
        rule(BPF_RET, libc::SECCOMP_RET_TRAP, 0),
        rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
    // SAFETY: the kernel only reads the filter.
    unsafe {
        libc::syscall(libc::SYS_prctl, libc::PR_SET_NO_NEW_PRIVS as usize, 1usize, 0usize, 0usize, 0usize);
        let mode = libc::SECCOMP_MODE_FILTER as usize;
        libc::syscall(libc::SYS_prctl, libc::PR_SET_SECCOMP as usize, mode, &raw const filter);
    }
}

unsafe extern "C" fn handle_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let can_recover = arch::RECOVERY_POINT.load(Relaxed) != 0;
    // SAFETY: `contain_faults` stored these functions, the kernel passed the rest, and `try_step` says what
    // may be abandoned.
    unsafe {
        if signal == libc::SIGALRM {
            transmute::<usize, fn()>(ON_TICK.load(Relaxed))();
            if !can_recover || !arch::was_waiting(&*context.cast()) {
                return;
            }
        } else if signal == libc::SIGSEGV
            && transmute::<usize, fn(usize) -> bool>(ON_FAULT.load(Relaxed))((*info).si_addr() as usize)
        {
            return;
        }
        if can_recover {
            arch::abandon_call();
        }
        libc::syscall(libc::SYS_exit_group, 1usize);
    }
}

/// The mapping is a shared one, since no search for pointers looks into those.
fn map_stack(bytes: usize) -> Option<usize> {
    let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let flags = (libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as usize;
    // SAFETY: a new mapping. The raw call keeps it from the shim's hooks.
    let address = unsafe { libc::syscall(libc::SYS_mmap, 0usize, bytes, access, flags, -1isize, 0usize) };
    usize::try_from(address).ok()
}

fn as_callback<F: FnMut()>(closure: &mut F) -> (*mut c_void, Callback) {
    unsafe extern "C" fn call<F: FnMut()>(closure: *mut c_void) {
        // SAFETY: it is the one given below.
        unsafe { (*closure.cast::<F>())() }
    }
    (core::ptr::from_mut(closure).cast(), call::<F>)
}

/// Runs a step of the scan. None if it crashed or hung, and then its destructors have not run.
#[inline(always)]
pub fn try_step<T>(mut step: impl FnMut() -> T) -> Option<T> {
    let mut result = None;
    let mut closure = || result = Some(step());
    let (argument, function) = as_callback(&mut closure);
    // SAFETY: they belong together, and only one thread scans.
    unsafe { arch::call_recoverably(argument, function) };
    result
}

/// Runs the scan away from the thread's own stack, which may be small and is searched for pointers later.
pub fn on_own_stack(mut scan: impl FnMut()) {
    let Some(stack) = map_stack(SCAN_STACK_BYTES) else { return };
    let (argument, function) = as_callback(&mut scan);
    // SAFETY: they belong together, and the stack is this call's alone.
    unsafe {
        arch::call_on_stack(argument, function, stack + SCAN_STACK_BYTES);
        libc::syscall(libc::SYS_munmap, stack, SCAN_STACK_BYTES);
    }
}
