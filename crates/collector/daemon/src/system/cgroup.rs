//! The memory that the job may use, and the kernel's count of kills for lack of it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use leakscan_trace::{LimitSource, MemoryLimit};

use super::parse_field;

/// The groups of a job that was attached. Any other job is in the collector's.
static ATTACHED_GROUPS: OnceLock<String> = OnceLock::new();

/// The job's memory control group: v1 or v2, or none.
pub struct Cgroup {
    /// From the job's own group up to the top of the mount.
    folders: Vec<PathBuf>,
}

fn read(path: impl AsRef<Path>) -> String {
    super::read_text(path).unwrap_or_default()
}

impl Cgroup {
    pub fn of_job() -> Self {
        let groups = ATTACHED_GROUPS.get().cloned().unwrap_or_else(|| read("/proc/self/cgroup"));
        Self::find_group(&groups, &read("/proc/self/mountinfo"))
    }

    /// Makes that process's group the job's.
    pub fn follow_attached(pid: u32) {
        ATTACHED_GROUPS.get_or_init(|| read(super::procfs::path(pid, "cgroup")));
    }

    fn find_group(groups: &str, mounts: &str) -> Self {
        let has_memory = |list: &str| list.split(',').any(|controller| controller == "memory");
        let entries = || groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let version_1 = entries().find(|(controllers, _)| has_memory(controllers));
        let group = version_1.or_else(|| entries().find(|(controllers, _)| controllers.is_empty()));
        let folders = mounts.lines().find_map(|line| {
            let (place, kind) = line.split_once(" - ")?;
            let (place, kind): (Vec<_>, Vec<_>) = (place.split(' ').collect(), kind.split(' ').collect());
            let wanted = match kind[..] {
                ["cgroup", _, options] => has_memory(options),
                ["cgroup2", ..] => version_1.is_none(),
                _ => false,
            };
            // A container's mount shows only the part of the tree below its root.
            let below_root = Path::new(group?.1).strip_prefix(place.get(3)?).ok().filter(|_| wanted)?;
            let mount = Path::new(place.get(4)?);
            Some(below_root.ancestors().map(|ancestor| mount.join(ancestor)).collect())
        });
        Self { folders: folders.unwrap_or_default() }
    }

    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    pub fn memory_limit(&self) -> Option<MemoryLimit> {
        let own_stat = self.folders.first().map(|own| read(own.join("memory.stat"))).unwrap_or_default();
        let files = self
            .folders
            .iter()
            .flat_map(|folder| ["memory.max", "memory.limit_in_bytes"].map(|name| folder.join(name)));
        // Version 1 gives the limit that applies, even from a parent that the mount does not show.
        let of_groups = parse_field(&own_stat, "hierarchical_memory_limit ")
            .or_else(|| files.filter_map(|file| read(file).trim().parse().ok()).min())
            .map(|bytes| (bytes, LimitSource::Cgroup));
        let of_machine =
            parse_field(&read("/proc/meminfo"), "MemTotal:").map(|bytes| (bytes, LimitSource::Machine));
        let (bytes, source) = of_machine.into_iter().chain(of_groups).min_by_key(|(bytes, _)| *bytes)?;
        Some(MemoryLimit { bytes, source })
    }

    /// The count of the group that the job's memory is charged to. Zero if there is none: the machine's
    /// count would not say whose process was killed.
    pub fn out_of_memory_kills(&self) -> u64 {
        let mut own = self
            .folders
            .iter()
            .flat_map(|folder| ["memory.events", "memory.oom_control"].map(|name| folder.join(name)));
        own.find_map(|file| parse_field(&read(file), "oom_kill ")).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let mount = tempfile::tempdir().unwrap();
        fs::create_dir_all(mount.path().join("job/step")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(mount.path().join(name), text).unwrap());
        mount
    }

    #[test]
    fn version_2_takes_the_lowest_limit_above_the_job() {
        let events = ("job/step/memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n");
        let mount = tree(&[("job/step/memory.max", "max\n"), ("job/memory.max", "1048576\n"), events]);
        let mounts = format!("30 1 0:26 / {} rw shared:4 - cgroup2 cgroup2 rw\n", mount.path().display());
        let group = Cgroup::find_group("0::/job/step\n", &mounts);
        assert_eq!(group.memory_limit(), Some(MemoryLimit { bytes: 1 << 20, source: LimitSource::Cgroup }));
        assert_eq!(group.out_of_memory_kills(), 2);
    }

    #[test]
    fn version_1_takes_the_limit_of_a_parent_that_the_mount_hides() {
        let stat = "cache 0\nrss 4096\nhierarchical_memory_limit 2097152\nhierarchical_memsw_limit 4194304\n";
        let mount = tree(&[("memory.limit_in_bytes", "9223372036854771712\n"), ("memory.stat", stat)]);
        let mounts = format!(
            "30 1 0:26 /slurm/job_7/step_0 {} rw - cgroup cgroup rw,memory\n",
            mount.path().display()
        );
        let group = Cgroup::find_group("4:memory:/slurm/job_7/step_0\n", &mounts);
        assert_eq!(group.memory_limit(), Some(MemoryLimit { bytes: 2 << 20, source: LimitSource::Cgroup }));
    }

    #[test]
    fn kills_elsewhere_on_the_machine_are_not_the_jobs() {
        let mount =
            tree(&[("job/memory.events", "oom_kill 7\n"), ("job/step/memory.events", "oom_kill 0\n")]);
        let mounts = format!("30 1 0:26 / {} rw - cgroup2 cgroup2 rw\n", mount.path().display());
        assert_eq!(Cgroup::find_group("0::/job/step\n", &mounts).out_of_memory_kills(), 0);
    }

    #[test]
    fn version_1_in_a_container_with_no_limit_gives_the_machines() {
        let control = ("job/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n");
        let mount = tree(&[("job/memory.limit_in_bytes", "9223372036854771712\n"), control]);
        let mounts = format!(
            "29 1 0:25 / /x rw - cgroup2 cgroup2 rw\n30 1 0:26 /docker/abc {} rw - cgroup cgroup rw,memory\n",
            mount.path().display()
        );
        let group = Cgroup::find_group("4:memory:/docker/abc/job\n0::/\n", &mounts);
        assert_eq!(group.memory_limit().unwrap().source, LimitSource::Machine);
        assert_eq!(group.out_of_memory_kills(), 3);
    }
}
