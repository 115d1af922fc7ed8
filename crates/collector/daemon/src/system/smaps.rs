//! The figures for which the kernel walks all pages of a process: about 16 ms for each GiB.

use std::ops::Range;
use std::sync::LazyLock;

use super::{parse_field, read_proc_file, read_text};

/// Whether `smaps_rollup` tells anonymous pages from others, as it does from Linux 5.3.
pub static HAS_ROLLUP: LazyLock<bool> =
    LazyLock::new(|| read_text("/proc/self/smaps_rollup").is_some_and(|text| text.contains("Pss_Anon:")));

/// The devices of the file systems that live in memory, as `smaps` writes them.
static TMPFS_DEVICES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let device = |mount: &str| {
        let (major, minor) = mount.split(' ').nth(2)?.split_once(':')?;
        Some(format!("{:02x}:{:02x}", major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?))
    };
    let mounts = read_text("/proc/self/mountinfo").unwrap_or_default();
    mounts.lines().filter(|mount| mount.contains(" - tmpfs ")).filter_map(device).collect()
});

/// One area of an address space, or all of them.
#[derive(Clone, Debug, Default)]
pub struct AreaUsage {
    pub range: Range<u64>,
    pub is_shared_memory: bool,
    pub rss: u64,
    pub anonymous: u64,
    pub swap: u64,
    pss: u64,
    swap_pss: Option<u64>,
    /// The pages that no other process maps.
    private: u64,
}

/// None if the process is gone or hides them.
pub fn areas(pid: u32) -> Option<Vec<AreaUsage>> {
    Some(parse_areas(&read_proc_file(pid, "smaps")?)).filter(|areas| !areas.is_empty())
}

fn parse_areas(text: &str) -> Vec<AreaUsage> {
    let mut areas: Vec<AreaUsage> = Vec::new();
    for line in text.lines() {
        let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
        let bytes = || parse_field(rest, "").unwrap_or(0);
        match (name, areas.last_mut()) {
            ("Rss:", Some(area)) => area.rss = bytes(),
            ("Pss:", Some(area)) => area.pss = bytes(),
            ("Private_Clean:" | "Private_Dirty:", Some(area)) => area.private += bytes(),
            ("Anonymous:", Some(area)) => area.anonymous = bytes(),
            ("Swap:", Some(area)) => area.swap = bytes(),
            ("SwapPss:", Some(area)) => area.swap_pss = Some(bytes()),
            _ if name.ends_with(':') => {}
            _ => areas.extend(parse_heading(name, rest)),
        }
    }
    areas
}

fn parse_heading(range: &str, rest: &str) -> Option<AreaUsage> {
    /// What the kernel calls the shared memory that is in no mounted file system.
    const UNMOUNTED: [&str; 4] = ["/dev/zero", "/memfd:", "/SYSV", "[anon_shmem:"];
    let ((start, end), hex) = (range.split_once('-')?, |text| u64::from_str_radix(text, 16).ok());
    let mut words = rest.split_whitespace();
    let (device, name) = (words.nth(2)?, words.nth(1).unwrap_or_default());
    let is_shared_memory = UNMOUNTED.iter().any(|prefix| name.starts_with(prefix))
        || TMPFS_DEVICES.iter().any(|known| known == device);
    Some(AreaUsage { range: hex(start)?..hex(end)?, is_shared_memory, ..AreaUsage::default() })
}

/// A process's memory with each page divided among those who map it. Swapped pages count as anonymous.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ProportionalSet {
    pub anonymous: u64,
    pub shared: u64,
    /// Its anonymous pages in full, at the same moment.
    pub whole_anonymous: u64,
    /// About how many of those bytes it shares with nobody.
    pub private_anonymous: u64,
    /// False in a sandbox that calls every page private. A real process shares at least its ring or libc.
    pub is_divided: bool,
}

impl ProportionalSet {
    pub fn of(pid: u32) -> Option<Self> {
        match *HAS_ROLLUP {
            true => Self::of_rollup(&read_proc_file(pid, "smaps_rollup")?),
            false => Some(Self::of_areas(&areas(pid)?)),
        }
    }

    fn of_rollup(text: &str) -> Option<Self> {
        let value = |name| parse_field(text, name);
        let (anonymous, swap_pss) = (value("Pss_Anon:")?, value("SwapPss:")?);
        Some(Self {
            anonymous: anonymous + swap_pss,
            shared: value("Pss_Shmem:")?,
            whole_anonymous: value("Anonymous:")? + value("Swap:")?,
            private_anonymous: value("Private_Dirty:")?.min(anonymous),
            is_divided: value("Pss:")? < value("Rss:")?,
        })
    }

    /// Nearly every area holds one kind of page, so its PSS is of that kind.
    fn of_areas(areas: &[AreaUsage]) -> Self {
        let mut set = Self::default();
        for area in areas {
            // In a private mapping of a file, the pages that were written are the likeliest to be private.
            let private = area.private.min(area.anonymous);
            let (others, others_pss) = (area.rss.saturating_sub(private), area.pss.saturating_sub(private));
            let share =
                u128::from(others_pss) * u128::from(area.anonymous - private) / u128::from(others.max(1));
            let (anonymous, swap) =
                (private + share as u64, if area.is_shared_memory { 0 } else { area.swap });
            set.anonymous += anonymous + area.swap_pss.unwrap_or(swap);
            set.shared += if area.is_shared_memory { area.pss.saturating_sub(anonymous) } else { 0 };
            set.whole_anonymous += area.anonymous + swap;
            set.private_anonymous += private;
            set.is_divided |= area.pss < area.rss;
        }
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: u64 = 1 << 10;

    /// A fork child that has copied 1 MiB of a heap of 4 MiB, in the format of Linux 4.18.
    const LINUX_4_18: &str = include_str!("smaps/linux-4.18.txt");

    #[test]
    fn the_areas_of_linux_4_18_give_what_its_rollup_lacks() {
        let expected = ProportionalSet {
            anonymous: (1024 + 3072 / 2 + 4 + 8 / 2 + 32) * KIB,
            shared: 512 * KIB,
            whole_anonymous: (4096 + 12 + 64) * KIB,
            private_anonymous: (1024 + 4) * KIB,
            is_divided: true,
        };
        assert_eq!(ProportionalSet::of_areas(&parse_areas(LINUX_4_18)), expected);
    }

    #[test]
    fn without_a_swap_pss_swapped_pages_are_not_taken_for_shared() {
        let linux_3_10: Vec<_> = LINUX_4_18.lines().filter(|line| !line.starts_with("SwapPss")).collect();
        let [old, new] =
            [&linux_3_10.join("\n"), LINUX_4_18].map(|text| ProportionalSet::of_areas(&parse_areas(text)));
        assert_eq!((old.anonymous, old.whole_anonymous), (new.anonymous + 32 * KIB, new.whole_anonymous));
    }

    #[test]
    fn gvisor_divides_nothing() {
        let areas = parse_areas(include_str!("smaps/gvisor.txt"));
        assert_eq!(areas.iter().map(|area| area.anonymous).collect::<Vec<_>>(), [124 * KIB, 4 * KIB]);
        assert!(!ProportionalSet::of_areas(&areas).is_divided);
    }
}
