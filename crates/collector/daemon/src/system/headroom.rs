//! How much more memory the job may take before the kernel kills or throttles some part of it.

use std::fs::read_to_string;
use std::path::Path;

use super::cgroup::Cgroup;
use super::parse_field;

/// Under the tightest of the job's limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Headroom {
    pub free: u64,
    pub limit: u64,
}

impl Headroom {
    /// That of the machine and of each control group above the job. Cached files count as free.
    pub fn of_job(cgroup: &Cgroup) -> Option<Self> {
        let machine = read_to_string("/proc/meminfo").ok().and_then(|text| {
            let free = parse_field(&text, "MemAvailable:").or_else(|| parse_field(&text, "MemFree:"))?;
            Some(Self { free, limit: parse_field(&text, "MemTotal:")? })
        });
        let groups = cgroup.folders().iter().filter_map(|folder| Self::of_group(folder));
        groups.chain(machine).min_by_key(|room| room.free)
    }

    fn of_group(folder: &Path) -> Option<Self> {
        let read = |name| read_to_string(folder.join(name)).ok();
        let number = |name| read(name)?.trim().parse::<u64>().ok();
        let own_limit =
            ["memory.max", "memory.high", "memory.limit_in_bytes"].into_iter().filter_map(number).min()?;
        let (used, stat) =
            (number("memory.current").or_else(|| number("memory.usage_in_bytes"))?, read("memory.stat")?);
        // Version 1 has the sums for a group and its children under other names.
        let sum = |names: [&str; 2]| names.iter().filter_map(|name| parse_field(&stat, name)).sum::<u64>();
        let (cached, dirty) = match parse_field(&stat, "total_cache ") {
            Some(_) => (
                sum(["total_inactive_file ", "total_active_file "]),
                sum(["total_dirty ", "total_writeback "]),
            ),
            None => (sum(["inactive_file ", "active_file "]), sum(["file_dirty ", "file_writeback "])),
        };
        let limit = parse_field(&stat, "hierarchical_memory_limit ").unwrap_or(own_limit).min(own_limit);
        Some(Self { free: limit.saturating_sub(used.saturating_sub(cached.saturating_sub(dirty))), limit })
    }

    /// What a look must leave free, so that it can be stopped before the job feels it.
    pub fn reserve(self) -> u64 {
        (self.limit / 16).clamp(32 << 20, 4 << 30)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_files(files: &[(&str, &str)]) -> Option<Headroom> {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Headroom::of_group(folder.path())
    }

    #[test]
    fn clean_cache_is_free_and_the_lowest_limit_counts() {
        let stat = ("memory.stat", "anon 500\ninactive_file 200\nactive_file 100\nfile_dirty 50\n");
        let files = [("memory.max", "2000\n"), ("memory.high", "1000\n"), ("memory.current", "900\n"), stat];
        assert_eq!(of_files(&files), Some(Headroom { free: 350, limit: 1000 }));
        assert_eq!(of_files(&[("memory.max", "max\n"), files[2], stat]), None);
    }

    #[test]
    fn version_1_tells_the_limit_of_a_hidden_parent() {
        let stat =
            "inactive_file 7\nhierarchical_memory_limit 1000\ntotal_cache 90\ntotal_inactive_file 90\n";
        let unlimited = ("memory.limit_in_bytes", "9223372036854771712\n");
        let files = [unlimited, ("memory.usage_in_bytes", "990\n"), ("memory.stat", stat)];
        assert_eq!(of_files(&files), Some(Headroom { free: 100, limit: 1000 }));
    }
}
