//! What the kernel says of processes and of the machine.

pub mod budget;
pub mod cgroup;
pub mod cloning;
#[allow(unsafe_code)]
pub mod cpu_clock;
pub mod descriptors;
pub mod headroom;
pub mod identity;
#[allow(unsafe_code)]
mod ioctl;
pub mod memory_status;
pub mod page_faults;
pub mod pagemap;
pub mod process_handle;
pub mod procfs;
pub mod residency;
pub mod shared_files;
pub mod smaps;

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The bytes of one of the kernel's files, or none if it is gone or hidden.
fn read_bytes(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    // Such files have no size. `take` keeps `read_to_end` from asking for it, and most fit one read.
    let mut bytes = Vec::with_capacity(8 << 10);
    descriptors::checked(File::open(path))?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn read_text(path: impl AsRef<Path>) -> Option<String> {
    let text = String::from_utf8(read_bytes(path)?);
    Some(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// A file of `/proc/<pid>`, or none if the process is gone or hides it.
fn read_proc_file(pid: u32, name: &str) -> Option<String> {
    read_text(procfs::path(pid, name))
}

/// The number on the line that begins with `name`, in bytes if its unit is kB.
fn parse_field(text: &str, name: &str) -> Option<u64> {
    let mut words = text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    Some(if words.next() == Some("kB") { number * 1024 } else { number })
}
