//! `/proc/<pid>/status` and `stat`.

use std::fmt::Display;
use std::fs;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

fn read_text(path: String) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The status of a process or a thread.
#[derive(Default)]
pub struct Status(String);

impl Status {
    /// `folder` is its path below `/proc`.
    pub fn read(folder: impl Display) -> Option<Self> {
        read_text(format!("/proc/{folder}/status")).map(Self)
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
    }

    pub fn numbers(&self, name: &str) -> Vec<u32> {
        self.text(name).split_whitespace().filter_map(|word| word.parse().ok()).collect()
    }

    /// Zero if the kernel does not say.
    pub fn number(&self, name: &str) -> u32 {
        self.numbers(name).first().copied().unwrap_or(0)
    }

    /// The effective one of `Uid` or `Gid`.
    pub fn effective(&self, name: &str) -> u32 {
        self.numbers(name).get(1).copied().unwrap_or(0)
    }

    /// A set of signals or capabilities.
    pub fn bits(&self, name: &str) -> u64 {
        u64::from_str_radix(self.text(name), 16).unwrap_or(0)
    }

    pub fn is_dead(&self) -> bool {
        self.text("State").starts_with(['Z', 'X'])
    }
}

/// Where a process comes from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub parent: u32,
    /// It has run no program since it was forked.
    pub is_fork: bool,
    started_ticks: u64,
}

impl Origin {
    pub fn read(pid: u32) -> Option<Self> {
        const FORKED_WITHOUT_EXEC: u64 = 0x40;
        let text = read_text(format!("/proc/{pid}/stat"))?;
        // The name may hold anything. The third field follows it.
        let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            parent: field(4)? as u32,
            is_fork: field(9)? & FORKED_WITHOUT_EXEC != 0,
            started_ticks: field(22)?,
        })
    }

    pub fn age(&self) -> Duration {
        let started = self.started_ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
        let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
        now.saturating_sub(Duration::from_secs_f64(started))
    }

    /// Whether both are of one process, and not of two that had the same pid.
    pub fn is_same_process(&self, other: &Self) -> bool {
        self.started_ticks == other.started_ticks
    }
}

/// The numbers in a folder of `/proc`: the processes, or the threads of one.
pub fn list_ids(folder: impl Display) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{folder}")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
