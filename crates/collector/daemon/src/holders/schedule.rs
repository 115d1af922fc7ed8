//! When a process is asked to look.

use crate::ledger::Moment;

/// By the third marker, one epoch has left something behind after the first one's warm-up.
const FIRST_MARKERS: u64 = 3;
const FIRST_AGE_NS: u64 = 200_000_000;
const LONGEST_GAP_NS: u64 = 3600 * 1_000_000_000;
/// Looks take at most one part in this many of the time, but for those at the first markers.
const TIME_SHARE: u64 = 20;
const FREE_MARKERS: u64 = 8;
/// A look that begins this soon after the marker that asked for it is at that marker.
const AT_MARKER_NS: u64 = 100_000_000;

/// After each look, the process's age or its count of markers must grow by half.
#[derive(Default)]
pub struct Schedule {
    /// When the process was first seen.
    birth: Option<Moment>,
    /// The run's count of markers, and when that last rose.
    marker: Moment,
    /// Since the birth.
    next: Moment,
    began_ns: u64,
    rest_until_ns: u64,
    is_at_marker: bool,
}

impl Schedule {
    pub fn is_first_marker(&self, now: Moment) -> bool {
        self.birth.is_some() && self.marker.markers == 0 && now.markers > 0
    }

    pub fn is_due(&mut self, now: Moment) -> bool {
        if self.birth.is_none() {
            (self.birth, self.next) = (Some(now), Moment { markers: FIRST_MARKERS, time_ns: FIRST_AGE_NS });
        }
        let (age, is_marker) = (self.age(now), now.markers > self.marker.markers);
        if is_marker {
            self.marker = now;
        }
        let is_rested = now.time_ns >= self.rest_until_ns;
        is_marker && age.markers >= self.next.markers && (is_rested || self.next.markers <= FREE_MARKERS)
            || is_rested && age.time_ns >= self.next.time_ns
    }

    pub fn begin(&mut self, now: Moment) {
        let age = self.age(now);
        self.began_ns = now.time_ns;
        self.is_at_marker = self.marker.markers > 0 && now.time_ns <= self.marker.time_ns + AT_MARKER_NS;
        self.next.time_ns = (age.time_ns + (age.time_ns / 2).min(LONGEST_GAP_NS)).max(FIRST_AGE_NS);
        if age.markers >= self.next.markers {
            self.next.markers = age.markers + age.markers.div_ceil(2);
        }
    }

    /// Returns whether the look was at a marker.
    pub fn end(&mut self, now: Moment) -> bool {
        self.rest_until_ns = now.time_ns + (now.time_ns - self.began_ns) * (TIME_SHARE - 1);
        self.is_at_marker
    }

    fn age(&self, now: Moment) -> Moment {
        let birth = self.birth.unwrap_or(now);
        Moment { markers: now.markers - birth.markers, time_ns: now.time_ns - birth.time_ns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// The moments that get a look, each of which lasts `pause_ns`.
    fn looks(moments: impl Iterator<Item = Moment>, pause_ns: u64) -> Vec<Moment> {
        let mut schedule = Schedule::default();
        let mut look = |now: &Moment| {
            schedule.is_due(*now) && {
                schedule.begin(*now);
                schedule.end(Moment { time_ns: now.time_ns + pause_ns, ..*now });
                true
            }
        };
        moments.filter(|now| look(now)).collect()
    }

    #[test]
    fn ten_instant_epochs_get_three_looks_whatever_they_cost() {
        let looks = looks((0..=10).map(|markers| Moment { markers, time_ns: markers }), SECOND);
        assert_eq!(looks.iter().map(|look| look.markers).collect::<Vec<_>>(), [3, 5, 8]);
    }

    #[test]
    fn three_days_without_markers_get_few_looks_and_one_in_the_last_hour() {
        let end = 72 * 3600;
        let looks = looks((0..=end).map(|second| Moment { markers: 0, time_ns: second * SECOND }), SECOND);
        assert!((72..100).contains(&looks.len()), "{}", looks.len());
        assert!(looks.windows(2).all(|pair| pair[1].time_ns - pair[0].time_ns >= TIME_SHARE * SECOND));
        assert!(looks.last().unwrap().time_ns >= (end - 3600) * SECOND);
    }
}
