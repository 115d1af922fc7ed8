//! What the kernel says of processes and of the machine.

pub mod cgroup;
#[allow(unsafe_code)]
pub mod cpu_clock;
pub mod identity;
#[allow(unsafe_code)]
mod ioctl;
pub mod memory_status;
pub mod page_faults;
pub mod process_handle;
mod procfs;
pub mod residency;

/// A file of `/proc/<pid>`, or none if the process is gone or hides it.
fn read_proc_file(pid: u32, name: &str) -> Option<String> {
    std::fs::read(procfs::path(pid, name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The number on the line that begins with `name`, in bytes if its unit is kB.
fn parse_field(text: &str, name: &str) -> Option<u64> {
    let mut words = text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    Some(if words.next() == Some("kB") { number * 1024 } else { number })
}
