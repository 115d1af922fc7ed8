//! Notices when the collector runs out of file descriptors. Most of its readers take a file that does not
//! open for a process that has gone, so the shortage has to be recorded apart from them.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{EventfdFlags, eventfd};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The two that a process keeps, and one for each of the collector's threads to read with.
const NEEDED: u64 = 2 + 4;

static RAN_OUT: AtomicBool = AtomicBool::new(false);

/// The result of a call that makes a descriptor.
pub fn checked<T>(opened: Result<T, impl Into<io::Error>>) -> Option<T> {
    let note = |error: io::Error| {
        RAN_OUT.fetch_or(matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)), Relaxed)
    };
    opened.map_err(|error| note(error.into())).ok()
}

/// Raises the limit as far as it goes. Fails if the collector could then not even answer a process, which would
/// wait for it in vain.
pub fn make_room() -> io::Result<()> {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    check_room(&eventfd(0, EventfdFlags::CLOEXEC)?)
}

/// Fails if one more process would leave too few descriptors to measure the others. `newest` has just been
/// opened, so all lower numbers are taken.
pub fn check_room(newest: &OwnedFd) -> io::Result<()> {
    if (newest.as_raw_fd() as u64).saturating_add(NEEDED) < limit() {
        return Ok(());
    }
    RAN_OUT.store(true, Relaxed);
    Err(io::Error::from_raw_os_error(libc::EMFILE))
}

fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// What to tell the user, if any call has failed for lack of a descriptor.
pub fn shortage() -> Option<String> {
    RAN_OUT.load(Relaxed).then(|| {
        format!(
            "The collector ran out of file descriptors, so some of the job was not recorded. It may open {}, \
             and needs two for each process. Raise the limit with `ulimit -n`.",
            limit()
        )
    })
}
