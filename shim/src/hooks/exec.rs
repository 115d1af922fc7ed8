//! `exec` and `posix_spawn`, so that a program which the shim cannot follow is at least named.
//! These may run in a vfork child, which shares its parent's memory and ring.

use core::ffi::{c_char, c_int};

use leakscan_protocol::{Event, Text};
use leakscan_unwind::is_readable;
use libc::pid_t;

use crate::arch::{SavedCall, observe_then_jump};
use crate::real::{self, Pointer, Strings};
use crate::session;
use crate::sys::{self, syscall};

const PATH_BYTES: usize = 1024;

/// # Safety
/// The file must be null or a string, and the environment null or valid.
unsafe fn announce(pid: u32, file: *const c_char, search: bool, environment: Option<Strings>) {
    if session::settings().is_none() {
        return;
    }
    let _errno = sys::KeepErrno::new();
    session::check_collector();
    // SAFETY: the caller vouches for both.
    let (file, environment_kept) = unsafe { (sys::bytes_of(file), session::keeps_tracing(environment)) };
    let mut path = Text::<PATH_BYTES>::EMPTY;
    let mut runnable = |parts: &[&[u8]]| {
        path = Text::of(parts);
        // SAFETY: the path is a string.
        unsafe { syscall!(SYS_faccessat, libc::AT_FDCWD, path.as_ptr(), libc::X_OK) == 0 }
    };
    let found = if search && !file.contains(&b'/') {
        let folders = session::variable(c"PATH").unwrap_or(b"/bin:/usr/bin");
        folders.split(|byte| *byte == b':').any(|folder| runnable(&[folder, b"/", file]))
    } else if file.starts_with(b"/") {
        runnable(&[file])
    } else {
        let mut folder = [0; PATH_BYTES];
        sys::working_folder(&mut folder).is_some_and(|folder| runnable(&[folder, b"/", file]))
    };
    if found {
        session::emit(&Event::Executing { pid, environment_kept, path: path.as_bytes() });
    }
}

macro_rules! executors {
    ($($name:ident = $real:ident, $observer:ident, search: $search:literal, environment: $environment:expr;)*) => {$(
        observe_then_jump!(#[unsafe(no_mangle)] fn $name, $observer);

        unsafe extern "C" fn $observer(call: &mut SavedCall) -> usize {
            real::resolve();
            let environment: Option<usize> = $environment;
            let environment = environment.map(|index| call.arguments[index] as Strings);
            // A bad pointer is an error to `exec`, not a crash.
            let is_valid = |pointer: usize| pointer == 0 || is_readable(pointer as u64, 1);
            if is_valid(call.arguments[0]) && environment.is_none_or(|list| is_valid(list as usize)) {
                // SAFETY: the first argument is the file, and that one the environment.
                unsafe { announce(sys::pid(), call.arguments[0] as *const c_char, $search, environment) };
            }
            real::$real.address()
        }
    )*};
}

executors! {
    execve = EXECVE, before_execve, search: false, environment: Some(2);
    execv = EXECV, before_execv, search: false, environment: None;
    execl = EXECL, before_execl, search: false, environment: None;
    execvpe = EXECVPE, before_execvpe, search: true, environment: Some(2);
    execvp = EXECVP, before_execvp, search: true, environment: None;
    execlp = EXECLP, before_execlp, search: true, environment: None;
}

macro_rules! spawners {
    ($($name:ident = $real:ident, search: $search:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: *mut pid_t,
            file: *const c_char,
            actions: Pointer,
            attributes: Pointer,
            arguments: Strings,
            environment: Strings,
        ) -> c_int {
            real::resolve();
            let mut unwanted = 0;
            let pid = if pid.is_null() { &raw mut unwanted } else { pid };
            // SAFETY: the arguments are the caller's, and on success the pid is set.
            unsafe {
                let error = real::$real.get()(pid, file, actions, attributes, arguments, environment);
                if error == 0 {
                    announce(*pid as u32, file, $search, Some(environment));
                }
                error
            }
        }
    )*};
}

spawners! {
    posix_spawn = POSIX_SPAWN, search: false;
    posix_spawnp = POSIX_SPAWNP, search: true;
}
