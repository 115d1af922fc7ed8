//! `exec` and `posix_spawn`, so that a program which the shim cannot follow is at least named.
//! These may run in a vfork child, which shares its parent's memory and ring.

use core::ffi::{c_char, c_int};

use leakscan_tracer::arch::{SavedCall, observe_then_jump};
use leakscan_tracer::real::{self, Pointer, Strings};
use leakscan_tracer::{exec, sys};
use libc::pid_t;

macro_rules! executors {
    ($($name:ident = $real:ident, $observer:ident, search: $search:literal, environment: $environment:expr;)*) => {$(
        observe_then_jump!(#[unsafe(no_mangle)] fn $name, $observer);

        unsafe extern "C" fn $observer(call: &mut SavedCall) -> usize {
            real::resolve_functions();
            let environment: Option<usize> = $environment;
            let environment = environment.map(|index| call.arguments[index] as Strings);
            // `exec` answers a bad pointer with an error, so the hook must not crash on one.
            let is_valid = |pointer: usize| pointer == 0 || sys::is_readable(pointer as u64, 1);
            if is_valid(call.arguments[0]) && environment.is_none_or(|list| is_valid(list as usize)) {
                // SAFETY: the first argument is the file, and that one the environment.
                unsafe { exec::report_exec(sys::pid(), call.arguments[0] as *const c_char, $search, environment) };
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
            real::resolve_functions();
            let mut unwanted = 0;
            let pid = if pid.is_null() { &raw mut unwanted } else { pid };
            // SAFETY: the arguments are the caller's, and on success the pid is set.
            unsafe {
                let error = real::$real.get()(pid, file, actions, attributes, arguments, environment);
                if error == 0 {
                    exec::report_exec(*pid as u32, file, $search, Some(environment));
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
