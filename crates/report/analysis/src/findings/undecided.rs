//! A rise that is not shown to be growth, nor to have ended. It stands in the way of `stable`.

use leakscan_trend::constants::SMALL_BYTES;
use leakscan_trend::{Rise, Trend};

use super::groups::Group;
use super::peaks::Peaks;
use super::retained::Retained;
use crate::span::Span;
use crate::summary::{Basis, Usage};

/// The largest one that matters. `remainder` is the trend of the live bytes that no line explains.
pub fn find_rise(span: Span, retained: &Retained, remainder: &Trend, peaks: &Peaks) -> Option<Rise> {
    let (job, large) = (span.job, span.large_rise());
    let memory = job.usage_curve(Usage::memory);
    // A heap takes a large step as it warms up, so the later half of the rise must be large by itself.
    let of_job = span.judge(&retained.take_all_explained_from(memory.clone())).undecided.filter(|rise| {
        rise.kept >= large && memory.rise_from(rise.points.start().midpoint(*rise.points.end())) >= large
    });

    // Lines are less noisy than the job, but count only as far as the job's memory rose with them.
    let in_lines = retained.level.iter().chain(&retained.growing).map(|line| &line.trend).chain([remainder]);
    let in_lines = in_lines.filter_map(|trend| trend.undecided.clone()).filter(|rise| {
        let from = *rise.points.start();
        let slow = span.threshold_rate() * (span.ends().1.position - job.positions[from]);
        let least = if rise.steps > 1 { slow.max(SMALL_BYTES) } else { large };
        rise.kept >= least && 2.0 * memory.rise_from(from) >= rise.kept
    });

    // One spike in the last window may be the job saving its results.
    let has_epochs = matches!(job.grid.basis, Basis::Markers(_));
    let of_peak = peaks.trend.undecided.clone().filter(|rise| {
        let height = |row: &usize| job.grid.rows[*row].peak.live;
        let is_new = 2.0 * (height(rise.points.end()) - height(rise.points.start())) >= rise.bytes;
        is_new && if rise.steps > 1 { rise.bytes >= large } else { has_epochs && rise.kept >= large }
    });
    of_job.into_iter().chain(in_lines).chain(of_peak).max_by(|a, b| a.bytes.total_cmp(&b.bytes))
}

/// The line that makes up most of a rise, if one does.
pub fn find_line<'a>(rise: &Rise, retained: &'a Retained) -> Option<&'a Group> {
    let gain = |line: &Group| line.curve.bytes[*rise.points.end()] - line.curve.bytes[*rise.points.start()];
    let lines = retained.level.iter().chain(&retained.growing);
    lines.max_by(|a, b| gain(a).total_cmp(&gain(b))).filter(|line| 2.0 * gain(line) >= rise.bytes)
}
