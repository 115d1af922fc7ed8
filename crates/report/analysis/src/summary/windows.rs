//! Epochs for a job that marks none: equal windows of counted work, or else of the time spent working.

use leakscan_trace::{Activity, WorkTime};
use leakscan_trend::constants::{IDLE_BYTES_PER_SECOND, IDLE_CPU};

use super::clock::{Basis, Boundary, Clock, Grid};
use super::extent::Extent;
use super::overview::{Overview, Total};
use super::seconds;
use super::work::JobWork;

const SECOND: u64 = 1_000_000_000;
const LONGEST_START_UP: u64 = 120 * SECOND;
pub const MOST_WINDOWS: u64 = 80;
/// Less than this in one slice is a stray late import or a stray page, and not a sign of activity.
const STRAY_BYTES: f64 = (64 << 10) as f64;

pub fn by_work(overview: &Overview, extent: Extent, work: &JobWork) -> Clock {
    let points = work_points(overview, extent, work);
    let range = points.last().map_or(0, |last| last.1 - points[0].1);
    let round = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let window = round.into_iter().find(|&window| window >= range.div_ceil(MOST_WINDOWS)).unwrap_or(u64::MAX);
    clock_of(overview, &points, window, Basis::Work)
}

/// The slices at which a window of work may begin, each with the count by then.
pub fn work_points(overview: &Overview, extent: Extent, work: &JobWork) -> Vec<(usize, u64)> {
    let is_point =
        |slice| (extent.first..=extent.last).contains(&slice) && overview.trace.may_be_floor(slice);
    work.advances.iter().copied().filter(|point| is_point(point.0)).collect()
}

pub fn by_time(overview: &Overview, extent: Extent) -> Clock {
    let timing = Timing::new(overview, extent);
    let end = before_winding_down(overview, timing.start, extent.whole_until + 1);
    let clock_while = |worked| {
        let points = timing.points(overview, end, worked);
        let range = points.last().map_or(0, |last| last.1 - points[0].1);
        clock_of(overview, &points, round_time(range / MOST_WINDOWS), Basis::Time)
    };
    // A job that is never busy for long is one whose work is light.
    Some(clock_while(BUSY)).filter(|clock| clock.grid.shows_a_trend()).unwrap_or_else(|| clock_while(AWAKE))
}

/// Picks the time that counts as work.
pub type Worked = fn(&WorkTime) -> Option<u64>;
pub const BUSY: Worked = |time| time.busy_ns;
pub const AWAKE: Worked = |time| time.awake_ns;

/// When the job worked.
pub struct Timing {
    /// The slice that ends start-up.
    pub start: usize,
    /// By slice.
    pub slices: Vec<WorkTime>,
}

impl Timing {
    pub fn new(overview: &Overview, extent: Extent) -> Self {
        let (trace, end) = (overview.trace, extent.whole_until + 1);
        let times: Vec<u64> = (0..end).map(|slice| overview.time_ns(slice)).collect();
        let start = end_of_imports(&times, &overview.totals[..end]).max(extent.first).min(end);

        let mut activity = vec![None; trace.slices.len() + 1];
        trace.activity.iter().for_each(|(slice, done)| activity[*slice] = Some(done));
        let is_recorded = !trace.activity.is_empty();
        let has_changes =
            |slice: usize| trace.slices[slice].processes.iter().any(|own| !own.changes.is_empty());
        let (mut slices, mut highest) =
            (vec![WorkTime::default(); trace.slices.len()], Total::default().level);
        for slice in start..trace.slices.len() {
            let elapsed = overview.time_ns(slice) - overview.time_ns(slice.saturating_sub(1).max(start));
            let level = overview.totals[slice].level;
            let has_grown = (level.live - highest.live).max(level.memory - highest.memory) >= STRAY_BYTES;
            highest = if has_grown { highest.max(level) } else { highest };
            let is_hard_at_work = |done: &Activity| {
                done.cpu_ns as f64 >= IDLE_CPU * elapsed as f64
                    || done.allocated_bytes as f64 >= IDLE_BYTES_PER_SECOND * seconds(elapsed)
            };
            let is_busy = has_grown
                || if is_recorded {
                    activity[slice].is_some_and(is_hard_at_work)
                } else {
                    has_changes(slice)
                };
            let is_awake = !is_recorded || activity[slice].is_some_and(|done| done.cpu_ns > 0);
            let own = WorkTime { busy_ns: is_busy.then_some(elapsed), awake_ns: is_awake.then_some(elapsed) };
            slices[slice] = trace.thinned.get(slice).map_or(own, |thinned| thinned.time);
        }
        Self { start, slices }
    }

    /// The slices before `end` at which a window of time may begin, each with the time worked by then.
    pub fn points(&self, overview: &Overview, end: usize, worked: Worked) -> Vec<(usize, u64)> {
        let mut points = Vec::new();
        if self.start < end {
            points.push((self.start, overview.time_ns(self.start)));
            let mut total = points[0].1;
            for slice in self.start + 1..end {
                let Some(elapsed) = worked(&self.slices[slice]) else { continue };
                total += elapsed;
                points.extend(overview.trace.may_be_floor(slice).then_some((slice, total)));
            }
        }
        points
    }
}

/// Of some points, the one that holds the fewest temporaries, and if possible has the kernel's figures.
pub fn lowest<'a>(
    overview: &Overview,
    points: impl Iterator<Item = &'a (usize, u64)>,
) -> Option<&'a (usize, u64)> {
    points.min_by_key(|point| (!overview.totals[point.0].read, overview.totals[point.0].level.live as i64))
}

/// One row for each window. `points` are slices, each with how far the work had come.
fn clock_of(overview: &Overview, points: &[(usize, u64)], window: u64, basis: Basis) -> Clock {
    let (mut rows, mut slices) = (Vec::<Boundary>::new(), Vec::new());
    for within in points.chunk_by(|a, b| a.1 / window == b.1 / window) {
        // Looking only early keeps the rows apart.
        let early = within.iter().filter(|point| point.1 % window <= window / 2);
        let &(slice, progress) = lowest(overview, early).unwrap_or(&within[0]);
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
fn before_winding_down(overview: &Overview, start: usize, end: usize) -> usize {
    let slices = &overview.trace.slices[..end];
    let (Some(first), Some(last)) = (slices.get(start), slices.last()) else { return start };
    let last_fifth = last.time_ns - (last.time_ns - first.time_ns) / 5;
    let late = slices.partition_point(|slice| slice.time_ns < last_fifth).max(start);
    let live = |slice: usize| overview.totals[slice].level.live;
    let peak = (late..end).max_by_key(|&slice| live(slice) as i64);
    peak.filter(|&peak| live(peak) > 1.02 * live(end - 1)).map_or(end, |peak| peak + 1)
}

/// The shortest round length of time that is at least this long.
fn round_time(least: u64) -> u64 {
    let tenths = [1, 2, 5, 10, 20, 50, 100, 200, 300, 600, 1200, 3000, 6000, 12_000, 18_000];
    let hour = 3600 * SECOND;
    let round = tenths.iter().map(|tenths| tenths * SECOND / 10).find(|&window| window >= least);
    round.unwrap_or(least.div_ceil(hour) * hour)
}
