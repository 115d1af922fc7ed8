//! Epochs for a job that marks none: equal windows of counted work, or else of the time spent working.

use leakscan_trace::Activity;
use leakscan_trend::constants::{IDLE_BYTES_PER_SECOND, IDLE_CPU};

use super::clock::{Basis, Boundary, Clock, Grid};
use super::extent::Extent;
use super::overview::{Overview, Total};
use super::seconds;
use super::work::JobWork;

const SECOND: u64 = 1_000_000_000;
const LONGEST_START_UP: u64 = 120 * SECOND;
const MOST_WINDOWS: u64 = 80;
/// Less than this in one slice is a stray late import or a stray page, and not a sign of activity.
const STRAY_BYTES: f64 = (64 << 10) as f64;

pub fn by_work(overview: &Overview, extent: Extent, work: &JobWork) -> Clock {
    let mut points = work.advances.clone();
    points.retain(|point| (extent.first..=extent.last).contains(&point.0));
    let range = points.last().map_or(0, |last| last.1 - points[0].1);
    let round = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let window = round.into_iter().find(|&window| window >= range.div_ceil(MOST_WINDOWS)).unwrap_or(u64::MAX);
    clock_of(overview, &points, window, Basis::Work)
}

pub fn by_time(overview: &Overview, extent: Extent) -> Clock {
    let end = extent.whole_until + 1;
    let times: Vec<u64> = (0..end).map(|slice| overview.time_ns(slice)).collect();
    let start = end_of_imports(&times, &overview.totals[..end]).max(extent.first).min(end);
    let end = before_winding_down(&times, &overview.totals[..end], start);

    let mut activity = vec![None; end];
    overview
        .trace
        .activity
        .iter()
        .filter(|done| done.0 < end)
        .for_each(|(slice, done)| activity[*slice] = Some(done));
    let is_recorded = !overview.trace.activity.is_empty();
    let has_changes =
        |slice: usize| overview.trace.slices[slice].processes.iter().any(|own| !own.changes.is_empty());
    let mut highest = Total::default().level;
    let mut is_busy = |slice: usize, elapsed: u64| {
        let level = overview.totals[slice].level;
        let has_grown = (level.live - highest.live).max(level.memory - highest.memory) >= STRAY_BYTES;
        highest = if has_grown { highest.max(level) } else { highest };
        let is_hard_at_work = |done: &Activity| {
            done.cpu_ns as f64 >= IDLE_CPU * elapsed as f64
                || done.allocated_bytes as f64 >= IDLE_BYTES_PER_SECOND * seconds(elapsed)
        };
        has_grown
            || if is_recorded { activity[slice].is_some_and(is_hard_at_work) } else { has_changes(slice) }
    };
    let mut stirs = |slice: usize, _| !is_recorded || activity[slice].is_some_and(|done| done.cpu_ns > 0);

    let clock_while = |counts: &mut dyn FnMut(usize, u64) -> bool| {
        let (mut points, mut worked) = (Vec::new(), times.get(start).copied().unwrap_or(0));
        for slice in start..end {
            let elapsed = times[slice] - times[slice.saturating_sub(1).max(start)];
            if counts(slice, elapsed) || slice == start {
                worked += elapsed;
                points.push((slice, worked));
            }
        }
        let range = points.last().map_or(0, |last| last.1 - points[0].1);
        clock_of(overview, &points, round_time(range / MOST_WINDOWS), Basis::Time)
    };
    // A job that is never busy for long is one whose work is light.
    Some(clock_while(&mut is_busy))
        .filter(|clock| clock.grid.shows_a_trend())
        .unwrap_or_else(|| clock_while(&mut stirs))
}

/// One row for each window. `points` are slices, each with how far the work had come.
fn clock_of(overview: &Overview, points: &[(usize, u64)], window: u64, basis: Basis) -> Clock {
    let (mut rows, mut slices) = (Vec::<Boundary>::new(), Vec::new());
    let totals = &overview.totals;
    for within in points.chunk_by(|a, b| a.1 / window == b.1 / window) {
        // The lowest point holds the fewest temporaries. Looking only early keeps the rows apart.
        let early = within.iter().filter(|point| point.1 % window <= window / 2);
        let lowest = early.min_by_key(|point| (!totals[point.0].read, totals[point.0].level.live as i64));
        let &(slice, progress) = lowest.unwrap_or(&within[0]);
        let position = 1.0 + progress as f64 / window as f64;
        if rows.last().is_none_or(|last| position - last.position >= 0.25) {
            let (epoch, seconds) = ((progress / window).saturating_add(1), seconds(overview.time_ns(slice)));
            rows.push(Boundary { epoch, position, seconds, ..Boundary::default() });
            slices.push(slice);
        }
    }
    let count = rows.last().map_or(0, |row| row.epoch);
    let grid = Grid { basis, count, rows, ..Grid::default() };
    Clock { grid, boundaries: vec![slices], follows: Vec::new(), notice: None }
}

/// The last slice of the first burst of imports. A slow disk leaves gaps in that burst, so it also
/// lasts until most of the early imports are in, if that leaves time to judge.
fn end_of_imports(times: &[u64], totals: &[Total]) -> usize {
    let busy = || (0..times.len()).filter(|&slice| totals[slice].imported >= STRAY_BYTES);
    let early = || busy().take_while(|&slice| times[slice] <= LONGEST_START_UP);
    let mut left = 0.9 * early().map(|slice| totals[slice].imported).sum::<f64>();
    let most_are_in = early().find(|&slice| {
        left -= totals[slice].imported;
        left <= 0.0
    });
    let mut end = most_are_in.filter(|&slice| times[times.len() - 1] - times[slice] >= SECOND).unwrap_or(0);
    for slice in busy().skip_while(move |&slice| slice < end) {
        if times[slice] - times[end] > SECOND.max(times[end] / 4) {
            break;
        }
        end = slice;
    }
    end
}

/// Leaves off a fall near the end: locals die when `main` returns, which is before any teardown can
/// be seen.
fn before_winding_down(times: &[u64], totals: &[Total], start: usize) -> usize {
    let (Some(&first), Some(&last)) = (times.get(start), times.last()) else { return start };
    let late = times.partition_point(|&time| time < last - (last - first) / 5).max(start);
    let live = |slice: usize| totals[slice].level.live;
    let peak = (late..times.len()).max_by_key(|&slice| live(slice) as i64);
    peak.filter(|&peak| live(peak) > 1.02 * live(times.len() - 1)).map_or(times.len(), |peak| peak + 1)
}

/// The shortest round length of time that is at least this long.
fn round_time(least: u64) -> u64 {
    let tenths = [1, 2, 5, 10, 20, 50, 100, 200, 300, 600, 1200, 3000, 6000, 12_000, 18_000];
    let hour = 3600 * SECOND;
    let round = tenths.iter().map(|tenths| tenths * SECOND / 10).find(|&window| window >= least);
    round.unwrap_or(least.div_ceil(hour) * hour)
}
