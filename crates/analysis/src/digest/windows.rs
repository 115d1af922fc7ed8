//! Epochs from equal windows of time, between the imports and the teardown.

use leakscan_trace::Trace;

use super::clock::{Clock, Grid, Mark};
use super::overview::{Overview, Total};
use super::seconds;
use crate::EpochSource;

const SECOND: u64 = 1_000_000_000;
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

/// The last slice of the first burst of imports.
fn end_of_imports(times: &[u64], totals: &[Total]) -> usize {
    let mut end = 0;
    for slice in (0..times.len()).filter(|&slice| totals[slice].imported >= BUSY_IMPORTING) {
        if times[slice] - times[end] > SECOND.max(times[end] / 4) {
            break;
        }
        end = slice;
    }
    end
}

/// Leaves off a last stretch in which memory only falls: locals die when `main` returns, which is
/// before any teardown can be seen.
fn before_winding_down(times: &[u64], totals: &[Total], start: usize) -> usize {
    let Some(&last) = times.last() else { return 0 };
    let earliest = last - (last - times[start]) / 5;
    let (mut end, mut level) = (times.len(), totals[times.len() - 1].live as f64);
    for slice in (start..times.len()).rev().take_while(|&slice| times[slice] >= earliest) {
        let live = totals[slice].live as f64;
        if live < 0.99 * level {
            break;
        } else if live > 1.01 * level {
            (end, level) = (slice + 1, live);
        }
    }
    end
}

/// The shortest round length of time that is at least this long.
fn round_window(least: u64) -> u64 {
    let tenths = [1, 2, 5, 10, 20, 50, 100, 200, 300, 600, 1200, 3000, 6000, 12_000, 18_000];
    let hour = 3600 * SECOND;
    let round = tenths.iter().map(|tenths| tenths * SECOND / 10).find(|&window| window >= least);
    round.unwrap_or(least.div_ceil(hour) * hour)
}
