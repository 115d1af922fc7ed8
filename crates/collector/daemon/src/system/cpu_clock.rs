//! The processor time of another process.

use std::time::Duration;

/// What all its threads have used, also those that have ended. None once it has been reaped.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    // Zero stands for an unknown process here, but for the caller in the calls below.
    let pid = libc::pid_t::try_from(pid).ok().filter(|pid| *pid != 0)?;
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the variable that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// What the calling thread has used, which a busy machine does not stretch.
pub fn thread_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
