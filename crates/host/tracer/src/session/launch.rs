//! Starts the collector under a bare preload, so that the host never sees it as a child.

use core::ffi::{c_char, c_int};

use leakscan_protocol::variables::BINARY;
use leakscan_protocol::{COLLECT_COMMAND, FixedText, LISTENER_FD};

use super::environment::{self, PRELOAD, variable};
use super::error::{JoinError, join_error};
use crate::sys::{self, Descriptor, syscall};
use crate::{arch, modules, output};

type ProgramPath = FixedText<4096>;

/// Hands the run's socket to a new `leakscan collect`.
pub fn launch_collector(listener: Descriptor) -> Result<(), JoinError> {
    let mut program = ProgramPath::EMPTY;
    find_program(&mut program)?;
    // The collector is started by an intermediate child, which then exits. But PID 1 and subreapers adopt
    // orphans, so the collector would become their child. For those hosts the intermediate child stays
    // alive.
    let stays = sys::pid() == 1 || is_subreaper();
    let root = FixedText::<24>::of(&[output::format_decimal(sys::pid().into(), &mut [0; _])]);
    // The collector keeps this mask, and so outlives a signal to the whole job.
    let _blocked = sys::BlockSignals::new();
    // SAFETY: the children only make system calls, and end in `execve` or `exit`. The intermediate child
    // has no exit signal, so it raises no SIGCHLD and is invisible to the host's `wait`.
    unsafe {
        match arch::raw_fork(0) {
            -1 => return Err(join_error("cannot start a process for the collector")),
            0 => run_intermediate_child(&program, root.as_ptr(), listener.0, stays),
            child if !stays => _ = syscall!(SYS_wait4, child, 0, libc::__WCLONE, 0),
            _ => {}
        }
    }
    Ok(())
}

fn find_program(program: &mut ProgramPath) -> Result<(), JoinError> {
    let mut is_runnable = |parts: &[&[u8]]| {
        *program = ProgramPath::EMPTY;
        parts.iter().for_each(|part| program.push(part));
        // SAFETY: the path is a string, and the kernel fills in the status.
        unsafe {
            let mut status = core::mem::zeroed::<libc::stat>();
            syscall!(SYS_newfstatat, libc::AT_FDCWD, program.as_ptr(), &raw mut status, 0) == 0
                && status.st_mode & libc::S_IFMT == libc::S_IFREG
                && syscall!(SYS_faccessat, libc::AT_FDCWD, program.as_ptr(), libc::X_OK) == 0
        }
    };
    if let Some(named) = variable(BINARY).filter(|named| !named.is_empty()) {
        let error = || FixedText::of(&[b"LEAKSCAN_BIN is not a program: ", named]);
        return is_runnable(&[named]).then_some(()).ok_or_else(error);
    }
    let beside = modules::file_name(modules::shim_index()).rsplitn(2, |byte| *byte == b'/').nth(1);
    let on_path = variable(c"PATH").unwrap_or_default().split(|byte| *byte == b':');
    let found = beside.into_iter().chain(on_path).any(|folder| is_runnable(&[folder, b"/leakscan"]));
    let error =
        || join_error("the leakscan program is not beside the shim or on PATH; set LEAKSCAN_BIN to it");
    found.then_some(()).ok_or_else(error)
}

fn is_subreaper() -> bool {
    let mut flag: c_int = 0;
    // SAFETY: the kernel writes one int.
    unsafe { syscall!(SYS_prctl, libc::PR_GET_CHILD_SUBREAPER, &raw mut flag) };
    flag != 0
}

/// Starts the collector from a fresh copy of the host. It first drops the host's terminal and descriptors,
/// so that the host's pipelines end when the host does.
///
/// # Safety
/// Only for a fresh copy of the process.
unsafe fn run_intermediate_child(
    program: &ProgramPath,
    root: *const c_char,
    listener: c_int,
    stays: bool,
) -> ! {
    // SAFETY: this copy has one thread, and its descriptors and environment are its own to change.
    unsafe {
        syscall!(SYS_setsid);
        let listener = syscall!(SYS_fcntl, listener, libc::F_DUPFD, LISTENER_FD + 1);
        syscall!(SYS_dup3, listener, LISTENER_FD, 0);
        close_all_but_listener();
        for _standard_stream in 0..3 {
            syscall!(SYS_openat, libc::AT_FDCWD, c"/dev/null".as_ptr(), libc::O_RDWR);
        }
        if arch::raw_fork(libc::SIGCHLD) == 0 {
            let environment = environment::current_entries().cast_mut();
            for (index, entry) in environment::entries_of(environment).enumerate() {
                if environment::value_of(entry, PRELOAD).is_some() {
                    *environment.add(index) = c"LD_PRELOAD=".as_ptr();
                }
            }
            let arguments: [*const c_char; 4] =
                [program.as_ptr(), COLLECT_COMMAND.as_ptr(), root, core::ptr::null()];
            syscall!(SYS_execve, program.as_ptr(), arguments.as_ptr(), environment);
        } else if stays {
            syscall!(SYS_close, LISTENER_FD);
            syscall!(SYS_wait4, -1i32, 0, 0, 0);
        }
        loop {
            syscall!(SYS_exit_group, 0);
        }
    }
}

/// # Safety
/// Nothing else in the process may use a descriptor.
unsafe fn close_all_but_listener() {
    // SAFETY: the caller vouches for it, and the kernel fills in the limit.
    unsafe {
        let mut limit = libc::rlimit { rlim_cur: LISTENER_FD as _, rlim_max: 0 };
        // `close_range` came with Linux 5.9.
        if syscall!(SYS_close_range, LISTENER_FD + 1, u32::MAX, 0) != 0 {
            syscall!(SYS_getrlimit, libc::RLIMIT_NOFILE, &raw mut limit);
        }
        for descriptor in (0..limit.rlim_cur.min(1 << 16)).filter(|fd| *fd != LISTENER_FD as u64) {
            syscall!(SYS_close, descriptor);
        }
    }
}
