//! `exec` and `posix_spawn`, so that a program which the shim cannot follow is at least named.
//! These may run in a vfork child, which shares its parent's memory and ring.

use core::ffi::{CStr, c_char, c_int};

use leakscan_tracer::arch::{SavedCall, observe_then_jump};
use leakscan_tracer::real::{self, Strings};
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
    ($($name:ident = $real:ident, $symbol:literal, $observer:ident, search: $search:literal;)*) => {$(
        observe_then_jump!(#[unsafe(no_mangle)] fn $name, $observer);

        unsafe extern "C" fn $observer(call: &mut SavedCall) -> usize {
            real::resolve_functions();
            // SAFETY: the stub saved a call of this function.
            let error = unsafe { spawn_and_report(call, $symbol, real::$real.address(), $search) };
            call.answer_with(error)
        }
    )*};
}

spawners! {
    posix_spawn = POSIX_SPAWN, c"posix_spawn", on_posix_spawn, search: false;
    posix_spawnp = POSIX_SPAWNP, c"posix_spawnp", on_posix_spawnp, search: true;
}

/// # Safety
/// `call` is a call of `name`, and `next` is the next definition of that.
unsafe fn spawn_and_report(call: &SavedCall, name: &CStr, next: usize, search: bool) -> c_int {
    type Spawn = unsafe extern "C" fn(*mut pid_t, usize, usize, usize, usize, usize) -> c_int;
    let [pid, file, actions, attributes, arguments, environment] = call.arguments;
    let mut unwanted = 0;
    let pid = if pid == 0 { &raw mut unwanted } else { pid as *mut pid_t };
    // SAFETY: the arguments are the caller's, and on success the pid is set.
    unsafe {
        // The old version runs a script that has no `#!` line, and the new one refuses it.
        let spawn =
            core::mem::transmute::<usize, Spawn>(real::version_for_caller(name, next, call.return_address));
        let error = spawn(pid, file, actions, attributes, arguments, environment);
        if error == 0 {
            exec::report_exec(*pid as u32, file as *const c_char, search, Some(environment as Strings));
        }
        error
    }
}
