//! When a process is asked to scan for holders.

use super::Occasion;
use crate::live_set::RunClock;

/// By the third marker, one epoch has left something behind after the first one's warm-up.
const FIRST_MARKERS: u64 = 3;
const FIRST_AGE_NS: u64 = 200_000_000;
const LONGEST_GAP_NS: u64 = 3600 * 1_000_000_000;
/// A look goes on for at most one part in this many of the time, but for those at the first markers.
const TIME_SHARE: u64 = 10;
/// Looks that were asked for need no rest until they have taken this long. Otherwise the one during a short
/// job's start-up would be its last.
const FREE_NS: u64 = 5_000_000_000;
/// The same for looks that nobody asked for.
const UNASKED_TIME_SHARE: u64 = 100;
const FREE_MARKERS: u64 = 8;
/// A scan that begins this soon after the marker that asked for it is at that marker.
const AT_MARKER_NS: u64 = 100_000_000;

/// After each scan, the process's age or its count of markers must grow by half.
#[derive(Default)]
pub struct ScanSchedule {
    /// When the process was first seen.
    birth: Option<RunClock>,
    /// The run's count of markers, and when that last rose.
    marker: RunClock,
    /// Since the birth.
    next: RunClock,
    began_ns: u64,
    spent_ns: u64,
    rest_until_ns: u64,
}

impl ScanSchedule {
    pub fn is_first_marker(&self, now: RunClock) -> bool {
        self.birth.is_some() && self.marker.markers == 0 && now.markers > 0
    }

    pub fn is_due(&mut self, now: RunClock) -> bool {
        if self.birth.is_none() {
            (self.birth, self.next) = (Some(now), RunClock { markers: FIRST_MARKERS, time_ns: FIRST_AGE_NS });
        }
        let (age, is_marker) = (self.process_age(now), now.markers > self.marker.markers);
        if is_marker {
            self.marker = now;
        }
        let is_rested = now.time_ns >= self.rest_until_ns;
        is_marker && age.markers >= self.next.markers && (is_rested || self.next.markers <= FREE_MARKERS)
            || is_rested && age.time_ns >= self.next.time_ns
    }

    /// Whether a look that is due now is one of the few at the first markers.
    pub fn is_at_first_markers(&self, now: RunClock) -> bool {
        self.next.markers <= FREE_MARKERS && self.process_age(now).markers >= self.next.markers
    }

    /// Returns whether the scan is at a marker.
    pub fn begin_scan(&mut self, now: RunClock) -> bool {
        let age = self.process_age(now);
        self.began_ns = now.time_ns;
        self.next.time_ns = (age.time_ns + (age.time_ns / 2).min(LONGEST_GAP_NS)).max(FIRST_AGE_NS);
        if age.markers >= self.next.markers {
            self.next.markers = age.markers + age.markers.div_ceil(2);
        }
        self.marker.markers > 0 && now.time_ns <= self.marker.time_ns + AT_MARKER_NS
    }

    pub fn end_scan(&mut self, now: RunClock, occasion: Occasion) {
        let taken_ns = now.time_ns - self.began_ns;
        self.spent_ns += taken_ns;
        let rest_ns = match occasion {
            Occasion::Growth => taken_ns * (UNASKED_TIME_SHARE - 1),
            _ => taken_ns.min(self.spent_ns.saturating_sub(FREE_NS)) * (TIME_SHARE - 1),
        };
        self.rest_until_ns = now.time_ns + rest_ns;
    }

    pub fn process_age(&self, now: RunClock) -> RunClock {
        let birth = self.birth.unwrap_or(now);
        RunClock { markers: now.markers - birth.markers, time_ns: now.time_ns - birth.time_ns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// The moments that get a scan, each of which lasts `pause_ns`.
    fn scans(moments: impl Iterator<Item = RunClock>, pause_ns: u64) -> Vec<RunClock> {
        let mut schedule = ScanSchedule::default();
        let mut scan = |now: &RunClock| {
            schedule.is_due(*now) && {
                schedule.begin_scan(*now);
                schedule.end_scan(RunClock { time_ns: now.time_ns + pause_ns, ..*now }, Occasion::Flag);
                true
            }
        };
        moments.filter(|now| scan(now)).collect()
    }

    #[test]
    fn ten_instant_epochs_get_three_scans_whatever_they_cost() {
        let scans = scans((0..=10).map(|markers| RunClock { markers, time_ns: markers }), SECOND);
        assert_eq!(scans.iter().map(|scan| scan.markers).collect::<Vec<_>>(), [3, 5, 8]);
    }

    #[test]
    fn a_short_job_gets_a_scan_in_its_last_third() {
        let scans =
            scans((0..=30).map(|tenth| RunClock { markers: 0, time_ns: tenth * SECOND / 10 }), SECOND / 2);
        assert!(scans.last().unwrap().time_ns >= 2 * SECOND);
    }

    #[test]
    fn three_days_without_markers_get_few_scans_and_one_in_the_last_hour() {
        let end = 72 * 3600;
        let scans = scans((0..=end).map(|second| RunClock { markers: 0, time_ns: second * SECOND }), SECOND);
        assert!((72..100).contains(&scans.len()), "{}", scans.len());
        assert!(scans[5..].windows(2).all(|pair| pair[1].time_ns - pair[0].time_ns >= TIME_SHARE * SECOND));
        assert!(scans.last().unwrap().time_ns >= (end - 3600) * SECOND);
    }
}
