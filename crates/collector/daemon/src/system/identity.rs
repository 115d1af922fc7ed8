//! What a process is.

use std::ffi::CStr;
use std::fs;
use std::path::PathBuf;

use leakscan_protocol::variables;
use leakscan_trace::limits;

use super::procfs;

/// Long enough for any real command, and short of what would bloat a trace with many of them.
const COMMAND_BYTES: usize = 32 << 10;

/// Read from `/proc` while the process waits to join. What it hides is left empty.
#[derive(Default)]
pub struct ProcessIdentity {
    pub command: Vec<String>,
    pub program: PathBuf,
    pub folder: PathBuf,
    pub rank: Option<u32>,
    /// As the program began with it.
    environment: Vec<u8>,
}

fn find_variable<'a>(environment: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    environment.split(|byte| *byte == 0).find_map(|entry| entry.strip_prefix(name)?.strip_prefix(b"="))
}

impl ProcessIdentity {
    pub fn of(pid: u32) -> Self {
        let link = |name: &str| fs::read_link(procfs::path(pid, name)).unwrap_or_default();
        let list = |name: &str| super::read_bytes(procfs::path(pid, name)).unwrap_or_default();
        let (mut command, environment) = (list("cmdline"), list("environ"));
        command.truncate(COMMAND_BYTES);
        let words = command.split_inclusive(|byte| *byte == 0).take(limits::LIST_ITEMS);
        let variable = |name: &CStr| find_variable(&environment, name.to_bytes());
        Self {
            command: words
                .map(|word| String::from_utf8_lossy(word).trim_end_matches('\0').to_owned())
                .collect(),
            program: link("exe"),
            folder: link("cwd"),
            rank: variables::rank(variable).and_then(|rank| str::from_utf8(rank).ok()?.parse().ok()),
            environment,
        }
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        find_variable(&self.environment, name.as_bytes())
            .map(|value| String::from_utf8_lossy(value).into_owned())
    }
}
