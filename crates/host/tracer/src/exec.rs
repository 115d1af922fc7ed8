//! Tells the collector which program a process is about to run.

use core::ffi::c_char;

use leakscan_protocol::{Event, FixedText};

use crate::real::Strings;
use crate::session;
use crate::sys::{self, syscall};

const PATH_BYTES: usize = 1024;

/// Reports that process `pid` runs `file`, which is looked for on `PATH` if `search` is set.
///
/// # Safety
/// The file must be null or a string, and the environment null or valid.
pub unsafe fn report_exec(pid: u32, file: *const c_char, search: bool, environment: Option<Strings>) {
    if session::settings().is_none() {
        return;
    }
    let _errno = sys::KeepErrno::new();
    session::check_collector();
    if pid == sys::pid() {
        crate::snapshot::end_copies();
    }
    // `leakscan attach` finds new programs by itself.
    if crate::attach::is_loaded_late() {
        return;
    }
    // SAFETY: the caller vouches for both.
    let (file, environment_kept) = unsafe { (sys::bytes_of(file), session::keeps_tracing(environment)) };
    let mut path = FixedText::<PATH_BYTES>::EMPTY;
    let mut is_runnable = |parts: &[&[u8]]| {
        path = FixedText::of(parts);
        // SAFETY: the path is a string.
        unsafe { syscall!(SYS_faccessat, libc::AT_FDCWD, path.as_ptr(), libc::X_OK) == 0 }
    };
    let found = if search && !file.contains(&b'/') {
        let folders = session::variable(c"PATH").unwrap_or(b"/bin:/usr/bin");
        folders.split(|byte| *byte == b':').any(|folder| is_runnable(&[folder, b"/", file]))
    } else if file.starts_with(b"/") {
        is_runnable(&[file])
    } else {
        let mut folder = [0; PATH_BYTES];
        sys::working_folder(&mut folder).is_some_and(|folder| is_runnable(&[folder, b"/", file]))
    };
    if found {
        session::emit_event(&Event::Executing { pid, environment_kept, path: path.as_bytes() });
    }
}
