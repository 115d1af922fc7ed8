//! Counts page faults, which limit how much new memory a process can have touched.

use std::fs;
use std::sync::LazyLock;

use super::parse_field;
use super::process_handle::ProcessHandle;
use crate::arch::{huge_page_size, page_size};

/// Whether one fault may bring in a run of pages that no counter here tells of (Linux 6.8 and later).
static HAS_MID_SIZED_PAGES: LazyLock<bool> = LazyLock::new(|| {
    let usual = format!("hugepages-{}kB", huge_page_size() >> 10);
    let sizes = fs::read_dir("/sys/kernel/mm/transparent_hugepage").into_iter().flatten().flatten();
    sizes
        .filter(|size| size.file_name() != *usual)
        .any(|size| fs::read_to_string(size.path().join("enabled")).is_ok_and(|it| !it.contains("[never]")))
});

/// The page faults of the whole machine since it started.
#[derive(Clone, Copy)]
pub struct MachineFaults {
    all: u64,
    /// Those that brought in a huge page. The kernel does not count them by process.
    huge: u64,
}

impl MachineFaults {
    /// None where the counts set no limit.
    pub fn read() -> Option<Self> {
        let counters = super::read_text("/proc/vmstat").filter(|_| !*HAS_MID_SIZED_PAGES)?;
        let count = |name| parse_field(&counters, name);
        let huge = count("thp_fault_alloc ").unwrap_or(0) + count("thp_file_alloc ").unwrap_or(0);
        Some(Self { all: count("pgfault ").filter(|all| *all > 0)?, huge })
    }
}

/// The page faults up to one moment, as they bear on one process.
#[derive(Clone, Copy, Default)]
pub struct PageFaults {
    machine: Option<MachineFaults>,
    /// None once the process has been reaped.
    own: Option<u64>,
}

impl PageFaults {
    pub fn of_process(process: &ProcessHandle, machine: Option<MachineFaults>) -> Self {
        Self { machine, own: process.page_faults() }
    }

    /// The most memory that the process can have touched for the first time since `earlier`.
    pub fn touched_since(self, earlier: Self) -> Option<u64> {
        let (now, then) = (self.machine?, earlier.machine?);
        let (faults, before) = self.own.zip(earlier.own).unwrap_or((now.all, then.all));
        let faults = faults.checked_sub(before)?;
        Some(
            faults * page_size()
                + now.huge.saturating_sub(then.huge).min(faults) * (huge_page_size() - page_size()),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(own: Option<u64>, all: u64, huge: u64) -> PageFaults {
        PageFaults { machine: Some(MachineFaults { all, huge }), own }
    }

    #[test]
    fn any_fault_may_be_one_of_the_machines_huge_ones() {
        let start = faults(Some(10), 100, 5);
        assert_eq!(faults(Some(13), 900, 6).touched_since(start), Some(huge_page_size() + 2 * page_size()));
        assert_eq!(faults(Some(13), 900, 50).touched_since(start), Some(3 * huge_page_size()));
    }

    #[test]
    fn the_machines_count_stands_in_for_a_reaped_process() {
        assert_eq!(faults(None, 150, 0).touched_since(faults(Some(10), 100, 0)), Some(50 * page_size()));
    }
}
