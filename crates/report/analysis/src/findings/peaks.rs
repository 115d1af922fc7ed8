//! Growth of the highest point inside each epoch, which is where the kernel kills a job.

use leakscan_trend::constants::{MIN_STEPS, PAGE_NOISE_BYTES};
use leakscan_trend::{Rise, Trend, judge_tops};

use super::groups::{Group, by_key, explain};
use super::retained::Retained;
use crate::job::{ABOVE_FLOOR, Curve};
use crate::span::Span;

pub struct Peaks {
    /// The trend of how far each epoch's peak stands above its end.
    pub trend: Trend,
    pub growing: Vec<Group>,
}

impl Peaks {
    pub fn judge(span: Span, retained: &Retained) -> Self {
        // A row has the peak of the epoch before it, so the first one's is warm-up.
        let span = Span { first: (span.first + 1).min(span.job.rows() - 1 - MIN_STEPS).max(1), ..span };
        let (job, rows) = (span.job, &span.job.grid.rows);
        let above_floor = Curve::exact(rows.iter().map(|row| row.above_floor).collect());
        let trend = judge_tops(span.series(&above_floor), span.first);
        // A level peak also stands ever higher above a floor that falls.
        let heights = retained.take_from(Curve::exact(rows.iter().map(|row| row.peak.live).collect()));
        let is_higher = 2.0 * trend.rate_of(&heights.bytes) >= trend.rate;
        if !(is_higher && span.matters(&trend) && span.rise_of(&trend) >= PAGE_NOISE_BYTES) {
            return Self { trend, growing: Vec::new() };
        }

        let lines = by_key(job).into_iter().filter(|(key, _)| key.memory.is_some()).map(|(key, sources)| {
            let curve = job.curve(sources.iter().copied(), ABOVE_FLOOR);
            Group { key, sources, quantity: ABOVE_FLOOR, curve, trend: Trend::default() }
        });
        let mut lines: Vec<Group> = lines.collect();
        // A trace keeps the lines of its peaks only if they grow in that trace alone.
        if 2.0 * lines.iter().map(|line| trend.rate_of(&line.curve.bytes)).sum::<f64>() < trend.rate {
            let (bytes, (from, to)) = (span.rise_of(&trend), trend.measured);
            let rise = Rise { bytes, kept: bytes, points: from..=to, steps: trend.steps };
            return Self { trend: trend.into_undecided(rise), growing: Vec::new() };
        }
        lines.retain(|line| line.key.rule.is_none() && !line.key.import);
        let mut growing = explain(span, &trend, &mut lines);
        // A line that copies all that it keeps, as an array does to grow, is one finding.
        growing.retain(|peak| {
            !retained
                .growing
                .iter()
                .any(|floor| floor.key == peak.key && 2.0 * floor.trend.rate >= peak.trend.rate)
        });
        Self { trend, growing }
    }
}
