//! What a process or a thread may do.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::status::Status;

fn identity(pid: &str, link: &str) -> Option<(u64, u64)> {
    fs::metadata(format!("/proc/{pid}/{link}")).ok().map(|file| (file.dev(), file.ino()))
}

/// Whether that link in `/proc`, such as `root` or `ns/net`, leads elsewhere for the process than for leakscan.
pub fn is_foreign(pid: u32, link: &str) -> bool {
    identity(&pid.to_string(), link) != identity("self", link)
}

/// The job's user can replace the shim's file. So no process may load it that can do more than that user.
#[derive(PartialEq)]
pub struct Rights {
    users: Vec<u32>,
    groups: Vec<u32>,
    capabilities: u64,
    /// Under another root, the same path is another file.
    root: [Option<(u64, u64)>; 2],
}

impl Rights {
    pub fn of(pid: u32, status: &Status) -> Self {
        let root =
            ["root", "ns/mnt"].map(|link| identity(&format!("{pid}/task/{}", status.number("Pid")), link));
        Self {
            users: status.numbers("Uid"),
            groups: status.numbers("Gid"),
            capabilities: status.bits("CapPrm"),
            root,
        }
    }

    /// Whether it can do more than its effective user, as a set-user-id program can.
    pub fn is_raised(&self, pid: u32) -> bool {
        let is_mixed = |ids: &[u32]| ids.iter().any(|id| Some(id) != ids.first());
        // Whoever makes a user namespace has all capabilities inside it.
        let has_capabilities =
            self.capabilities != 0 && !self.users.contains(&0) && !is_foreign(pid, "ns/user");
        is_mixed(&self.users) || is_mixed(&self.groups) || has_capabilities
    }

    pub fn covers(&self, other: &Self) -> bool {
        (&self.users, &self.groups, self.root) == (&other.users, &other.groups, other.root)
            && other.capabilities & !self.capabilities == 0
    }
}

/// Whether a thread has a seccomp filter beyond those that leakscan runs under and the one of a container, all of
/// which allow what loading a library takes.
pub fn has_own_filter(pid: u32, thread: &Status) -> bool {
    const STRICT: u32 = 1;
    // Before Linux 5.9 the kernel only says whether there are any.
    let count = |status: &Status| status.number("Seccomp_filters").max(status.number("Seccomp").min(1));
    let allowed = Status::read("self").map_or(0, |own| count(&own)) + u32::from(is_foreign(pid, "ns/pid"));
    thread.number("Seccomp") == STRICT || count(thread) > allowed
}
