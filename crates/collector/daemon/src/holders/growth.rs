//! Which of a process's sites grow, and whether the whole process plainly does.

use std::cmp::Reverse;

use foldhash::HashMap;
use leakscan_protocol::MAX_GROUPS;
use leakscan_trace::SiteId;

/// A process whose sites have all grown by less than this is left alone.
const MIN_GROWTH_BYTES: i64 = 4 << 10;
/// The process's life after start-up is cut into periods, each of which makes it older by half.
const FIRST_PERIOD_NS: u64 = 200_000_000;
/// Growth is plain once the lowest level has risen by this much in each of two periods, at this age or more.
const PLAIN_RISE_BYTES: i64 = 8 << 20;
const PLAIN_AGE_NS: u64 = 10_000_000_000;

#[derive(Clone, Copy, Default)]
struct SiteGrowth {
    since_look: i64,
    /// With each period's growth counting twice as much as that of the one before.
    weighted: f64,
}

#[derive(Default)]
pub struct Growth {
    sites: HashMap<SiteId, SiteGrowth>,
    level: i64,
    /// The lowest levels of the last three periods, and of the current one.
    floors: [i64; 4],
    periods: i32,
    period_began_ns: u64,
    start_up_ns: u64,
}

impl Growth {
    pub fn add_slice(&mut self, changes: impl Iterator<Item = (SiteId, i64)>) {
        for (site, bytes) in changes {
            let growth = self.sites.entry(site).or_default();
            growth.since_look = growth.since_look.saturating_add(bytes);
            growth.weighted += bytes as f64 * 2f64.powi(self.periods);
            self.level = self.level.saturating_add(bytes);
        }
        self.floors[3] = self.floors[3].min(self.level);
    }

    pub fn advance_to(&mut self, age_ns: u64) {
        let age_ns = age_ns.saturating_sub(self.start_up_ns);
        if age_ns >= (self.period_began_ns / 2 * 3).max(FIRST_PERIOD_NS) {
            let [_, first, second, third] = self.floors;
            (self.floors, self.period_began_ns) = ([first, second, third, self.level], age_ns);
            self.periods += 1;
        }
    }

    pub fn forget_start_up(&mut self, age_ns: u64) {
        *self = Self { start_up_ns: age_ns, ..Self::default() };
    }

    pub fn note_look(&mut self) {
        self.sites.values_mut().for_each(|growth| growth.since_look = 0);
    }

    pub fn has_grown_since_look(&self) -> bool {
        self.sites.values().any(|growth| growth.since_look >= MIN_GROWTH_BYTES)
    }

    pub fn is_plain(&self) -> bool {
        let rises = |pair: &[i64]| pair[1].saturating_sub(pair[0]) >= PLAIN_RISE_BYTES;
        self.period_began_ns >= PLAIN_AGE_NS && self.floors[..3].windows(2).all(rises)
    }

    fn recent_bytes(&self, growth: &SiteGrowth) -> f64 {
        growth.weighted / 2f64.powi(self.periods)
    }

    /// The most that one site has grown of late, to compare processes by.
    pub fn largest(&self) -> f64 {
        self.sites.values().map(|growth| self.recent_bytes(growth)).fold(0.0, f64::max)
    }

    /// The sites that have grown most of late, largest first.
    pub fn top_sites(&self) -> Vec<SiteId> {
        let mut sites: Vec<_> = self.sites.iter().filter(|(_, growth)| growth.weighted > 0.0).collect();
        // Positive numbers are in the order of their bits.
        sites.sort_unstable_by_key(|(site, growth)| (Reverse(growth.weighted.to_bits()), **site));
        sites.into_iter().take(MAX_GROUPS).map(|(site, _)| *site).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After a minute, with that change in each tenth of a second.
    fn after_a_minute(change: impl Fn(u64) -> (u32, i64)) -> Growth {
        let mut growth = Growth::default();
        for tick in 0..600 {
            let (site, bytes) = change(tick);
            growth.add_slice([(SiteId(site), bytes)].into_iter());
            growth.advance_to(tick * 100_000_000);
        }
        growth
    }

    #[test]
    fn a_steady_rise_is_plain_but_not_a_step_or_a_saw_tooth() {
        assert!(after_a_minute(|_| (0, 1 << 20)).is_plain());
        assert!(!after_a_minute(|tick| (0, i64::from(tick == 300) << 30)).is_plain());
        assert!(!after_a_minute(|tick| (0, if tick % 20 == 19 { -19 << 24 } else { 1 << 24 })).is_plain());
    }

    #[test]
    fn only_a_rise_after_start_up_is_plain() {
        let is_plain_after = |start_up: u64, later: i64| {
            let mut growth = Growth::default();
            (0..start_up + 150).fold(false, |was_plain, tick| {
                growth.add_slice([(SiteId(0), if tick < start_up { 4 << 20 } else { later })].into_iter());
                if tick == start_up {
                    growth.forget_start_up(tick * 100_000_000);
                }
                growth.advance_to(tick * 100_000_000);
                tick >= start_up && (was_plain || growth.is_plain())
            })
        };
        for start_up in [70, 6000] {
            assert!(!is_plain_after(start_up, 0));
            assert!(is_plain_after(start_up, 1 << 20));
        }
    }

    #[test]
    fn a_small_leak_comes_to_outrank_start_up() {
        let growth = after_a_minute(|tick| if tick == 0 { (0, 50 << 20) } else { (1, 4 << 10) });
        assert_eq!(growth.top_sites(), [SiteId(1), SiteId(0)]);
    }
}
