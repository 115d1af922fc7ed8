//! Epochs from equal windows of time, between the imports and the teardown.

use leakscan_trace::Trace;

use super::clock::{Clock, Grid, Mark};
use super::overview::{Overview, Total};
use super::seconds;
use crate::EpochSource;

const SECOND: u64 = 1_000_000_000;
const LONGEST_START_UP: u64 = 120 * SECOND;
const MOST_WINDOWS: u64 = 40;
/// Less than this in one slice is a stray late import, and not start-up.
const BUSY_IMPORTING: i64 = 64 << 10;

pub fn clock(trace: &Trace, overview: &Overview) -> Clock {
    let times: Vec<u64> = trace.slices[..overview.end(trace)].iter().map(|slice| slice.time_ns).collect();
    let totals = &overview.totals[..times.len()];
    let start = end_of_imports(&times, totals);
    let end = before_winding_down(&times, totals, start);

    let (mut marks, mut boundaries) = (Vec::new(), Vec::new());
    let window =
        times[start..end].last().map_or(SECOND, |last| round_window((last - times[start]) / MOST_WINDOWS));
    let slices: Vec<usize> = (start..end).collect();
    for within in slices.chunk_by(|&a, &b| times[a] / window == times[b] / window) {
        // The lowest point holds the fewest temporaries. Looking only early keeps the rows apart.
        let early = within.iter().copied().filter(|&slice| times[slice] % window <= window / 2);
        let slice = early.min_by_key(|&slice| (!totals[slice].read, totals[slice].live)).unwrap_or(within[0]);
        let position = 1.0 + times[slice] as f64 / window as f64;
        if marks.last().is_none_or(|last: &Mark| position - last.position >= 0.25) {
            marks.push(Mark {
                epoch: times[slice] / window + 1,
                position,
                seconds: seconds(times[slice]),
                label: None,
            });
            boundaries.push(slice);
        }
    }
    let count = marks.last().map_or(0, |mark| mark.epoch);
    let grid = Grid { source: EpochSource::Time, count, recorded: Vec::new(), marks };
    Clock { grid, boundaries: vec![boundaries], follows: Vec::new(), notice: None }
}

/// The last slice of the first burst of imports. A slow disk leaves gaps in that burst, so it also
/// lasts until most of the early imports are in, if that leaves time to judge.
fn end_of_imports(times: &[u64], totals: &[Total]) -> usize {
    let busy = || (0..times.len()).filter(|&slice| totals[slice].imported >= BUSY_IMPORTING);
    let early = || busy().take_while(|&slice| times[slice] <= LONGEST_START_UP);
    let mut left = 0.9 * early().map(|slice| totals[slice].imported as f64).sum::<f64>();
    let most_are_in = early().find(|&slice| {
        left -= totals[slice].imported as f64;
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
    let Some(&last) = times.last() else { return 0 };
    let late = times.partition_point(|&time| time < last - (last - times[start]) / 5).max(start);
    let fallen_from = |&slice: &usize| totals[slice].live as f64 > 1.02 * totals[times.len() - 1].live as f64;
    let peak = (late..times.len()).max_by_key(|&slice| totals[slice].live).filter(fallen_from);
    peak.map_or(times.len(), |peak| peak + 1)
}

/// The shortest round length of time that is at least this long.
fn round_window(least: u64) -> u64 {
    let tenths = [1, 2, 5, 10, 20, 50, 100, 200, 300, 600, 1200, 3000, 6000, 12_000, 18_000];
    let hour = 3600 * SECOND;
    let round = tenths.iter().map(|tenths| tenths * SECOND / 10).find(|&window| window >= least);
    round.unwrap_or(least.div_ceil(hour) * hour)
}
