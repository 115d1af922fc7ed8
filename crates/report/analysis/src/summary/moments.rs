//! The job's peak and its last moment in one trace, and its memory over time.

use leakscan_trace::Change;

use super::clock::{Basis, Clock};
use super::extent::Extent;
use super::overview::{Level, Moment, Overview};
use super::seconds;
use crate::HistoryPoint;
use crate::span::large_rise;

const HISTORY_POINTS: u64 = 300;
/// Memory that was freed often stays resident, so the job is at its peak while it is this close to it.
const NEAR_THE_PEAK: f64 = 0.95;

/// One trace's part of a [`Snapshot`](crate::Snapshot).
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub level: Level,
    /// The level that its lines are counted from.
    pub floor: Level,
    pub seconds: f64,
    pub epoch: Option<u64>,
}

impl Reading {
    pub fn new(moment: &Moment, floor: Option<&Moment>, clock: &Clock) -> Self {
        let begun = clock.boundaries[0].partition_point(|&boundary| boundary < moment.slice);
        Self {
            level: moment.level,
            floor: floor.map(|floor| floor.level).unwrap_or_default(),
            seconds: seconds(moment.time_ns),
            epoch: begun.checked_sub(1).map(|row| clock.grid.rows[row].epoch),
        }
    }
}

/// The job's highest point, with the most memory that it ever had, and the floor before it.
pub fn find_peak<'a>(
    overview: &Overview<'a>,
    clock: &Clock,
    extent: Extent,
) -> (Moment<'a>, Option<Moment<'a>>) {
    // The spike before the first slice lies outside a part that begins there.
    let moments = || {
        overview
            .moments(extent.first..=extent.last)
            .filter(|at| at.slice > extent.first || at.peaks.is_empty() || extent.first == 0)
    };
    let most = moments().map(|moment| moment.level.memory).fold(f64::MIN, f64::max);
    let near = moments().filter(|moment| moment.level.memory >= most.min(NEAR_THE_PEAK * most));
    let mut peak = near
        .reduce(|best, next| if next.level.in_use() > best.level.in_use() { next } else { best })
        .unwrap_or_default();
    peak.level.fragmentation += most - peak.level.memory;
    peak.level.memory = most;

    let earlier =
        &clock.boundaries[0][..clock.boundaries[0].partition_point(|&boundary| boundary < peak.slice)];
    // A rise may span many windows, but it begins after their first, which is warm-up.
    let lowest = earlier.iter().skip(1).rev().min_by_key(|&&slice| overview.totals[slice].level.live as i64);
    let is_spike = earlier.last().is_some_and(|&slice| {
        let floor = overview.totals[slice].level.memory;
        most - floor >= large_rise(floor)
    });
    let spans_rows = clock.grid.basis == Basis::Time || clock.grid.basis == Basis::Work && !is_spike;
    let floor = lowest.filter(|_| spans_rows).or(earlier.last());
    (peak, floor.map(|&slice| overview.moment_after(slice)))
}

/// The changes that add up to all that was live at a moment.
pub fn changes_until<'a>(overview: &'a Overview, moment: &'a Moment) -> impl Iterator<Item = &'a Change> {
    let end = moment.slice + usize::from(moment.peaks.is_empty());
    let alive =
        overview.histories.iter().filter(|history| history.gone.is_none_or(|gone| gone > moment.slice));
    let parts = alive.flat_map(move |history| history.parts.iter().take_while(move |part| part.slice < end));
    parts.flat_map(|part| &part.data.changes).chain(moment.peaks.iter().flat_map(|peak| &peak.changes))
}

/// The totals at evenly spaced times, up to teardown.
pub fn history(overview: &Overview, extent: Extent) -> Vec<HistoryPoint> {
    let spacing = (overview.time_ns(extent.whole_until) - overview.time_ns(extent.first)) / HISTORY_POINTS;
    let (mut history, mut due, mut read) = (Vec::new(), 0, false);
    for (slice, total) in overview.totals[..=extent.whole_until].iter().enumerate() {
        read |= total.read;
        if slice >= extent.first && (overview.time_ns(slice) >= due || slice == extent.whole_until) {
            due = overview.time_ns(slice).saturating_add(spacing + 1);
            let Level { live, charged, rss, .. } = total.level;
            let (charged, rss) = (read.then_some(charged as i64), read.then_some(rss as i64));
            history.push(HistoryPoint {
                seconds: seconds(overview.time_ns(slice)),
                live: live as i64,
                charged,
                rss,
            });
        }
    }
    history
}
