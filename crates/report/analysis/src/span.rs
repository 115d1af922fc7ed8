//! The rows that are judged, and what counts as growth over them.

use leakscan_trend::constants::*;
use leakscan_trend::{Rise, Series, Shape, Trend, judge};

use crate::Options;
use crate::job::{Curve, Job};
use crate::summary::{Basis, Boundary};

/// The size from which a rise matters in a job with this much memory, though it shows no trend.
pub fn large_rise(memory: f64) -> f64 {
    (LARGE_PART * memory).clamp(PAGE_NOISE_BYTES, LARGE_BYTES)
}

/// The rows from `first` to the last.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub job: &'a Job,
    pub first: usize,
}

impl<'a> Span<'a> {
    /// What follows the warm-up, if that is enough for a trend. A run that has no epoch to spare is
    /// judged whole.
    pub fn of(job: &'a Job, options: &Options) -> Option<Self> {
        let latest = job.rows().checked_sub(job.grid.rows_needed())?;
        let first = match options.warmup {
            Some(epochs) => job.grid.rows.partition_point(|row| row.epoch <= epochs),
            None => usize::from(options.from.is_none() || job.grid.rows[0].epoch <= 1).min(latest),
        };
        (first <= latest).then_some(Self { job, first })
    }

    /// The same without a steeper beginning of the job's curve, which is more warm-up.
    pub fn without_warm_up(self, trend: &Trend) -> Self {
        let settled = trend.ended.as_ref().map(|rise| *rise.points.end());
        let start = if trend.grows() { Some(trend.measured.0) } else { settled };
        let latest = (self.job.rows() / 3).min(self.job.rows() - self.job.grid.rows_needed());
        Self { first: start.filter(|&row| row <= latest).unwrap_or(self.first).max(self.first), ..self }
    }

    pub fn series(&self, curve: &'a Curve) -> Series<'a> {
        Series { epochs: &self.job.positions, bytes: &curve.bytes, variance: &curve.variance }
    }

    /// A curve's trend, in the light of what the job did besides.
    pub fn judge(&self, curve: &Curve) -> Trend {
        let trend = self.settle_by_last_moment(curve, judge(self.series(curve), self.first));
        if trend.shape == Shape::SawTooth && self.fell_again_from_its_top(curve, &trend) {
            let (bytes, steps) = (trend.rate * trend.steps as f64, trend.steps);
            let rise = Rise { bytes, kept: 0.0, points: trend.measured.0..=trend.measured.1, steps };
            return trend.into_undecided(rise);
        }
        let is_a_loop = |rise: &Rise| rise.steps >= MIN_STEPS && rise.bytes >= self.large_rise();
        let has_stopped = |rise: &Rise| rise.points.end() + MIN_STEPS < self.job.rows();
        match trend
            .undecided
            .iter()
            .chain(&trend.ended)
            .find(|rise| is_a_loop(rise) && has_stopped(rise))
            .cloned()
        {
            Some(rise) if self.job.grid.basis == Basis::Time && !self.loop_goes_on(&rise) => {
                self.judge_ended_loop(curve, trend, rise)
            }
            _ => trend,
        }
    }

    /// The unfinished epoch may show that an undecided rise went on, or be one more that was level.
    fn settle_by_last_moment(&self, curve: &Curve, mut trend: Trend) -> Trend {
        let last = self.job.rows() - 1;
        let since = curve.at_end - curve.bytes[last];
        let Some(rise) = trend.undecided.as_mut() else { return trend };
        if *rise.points.end() == last && 2.0 * since >= rise.kept {
            let more = rise.kept.min(since);
            (rise.bytes, rise.kept, rise.steps) = (rise.bytes + more, rise.kept + more, rise.steps + 1);
        } else if COMPARABLE * since < rise.kept && self.job.finished_last_epoch() {
            let Series { epochs, bytes, variance } = self.series(curve);
            let longer = |values: &[f64], more: f64| [values, &[values[last] + more]].concat();
            let (epochs, bytes, variance) = (longer(epochs, 1.0), longer(bytes, 0.0), longer(variance, 0.0));
            let level = judge(Series { epochs: &epochs, bytes: &bytes, variance: &variance }, self.first);
            if level.undecided.is_none()
                && level.ended.as_ref().is_some_and(|ended| *ended.points.end() < last)
            {
                let shape = if trend.grows() { trend.shape } else { level.shape };
                (trend.shape, trend.undecided, trend.ended) = (shape, None, level.ended);
            }
        }
        trend
    }

    /// The trend up to a row, as if the run had ended there.
    pub fn judge_until(&self, curve: &Curve, last: usize) -> Trend {
        let Series { epochs, bytes, variance } = self.series(curve);
        let variance: Vec<f64> = variance[..=last].iter().map(|to_end| to_end - variance[last]).collect();
        judge(Series { epochs: &epochs[..=last], bytes: &bytes[..=last], variance: &variance }, self.first)
    }

    /// Whether the last tooth came as high as the one before, and was freed after the last row.
    fn fell_again_from_its_top(&self, curve: &Curve, trend: &Trend) -> bool {
        let bytes = &curve.bytes[self.first..];
        let Some(fall) = (1..bytes.len()).min_by_key(|&row| (bytes[row] - bytes[row - 1]) as i64) else {
            return false;
        };
        let (top, trough, last) = (bytes[fall - 1], bytes[fall], bytes[bytes.len() - 1]);
        (last - top).abs() < trend.rate && 2.0 * curve.at_end < last + trough
    }

    /// Whether a line that was at work during a rise was still at work well after it.
    fn loop_goes_on(&self, rise: &Rise) -> bool {
        let (from, to) = (*rise.points.start(), *rise.points.end());
        let rested = to + ((to - from) as f64 * REST_AFTER_RISE).max(MIN_STEPS as f64) as usize;
        let rested = rested.min(self.job.rows() - 2);
        self.job.active_lines.chunk_by(|a, b| a.0 == b.0).any(|line| {
            // The rows at either end of the rise may hold some of the work before and after it.
            let during = line.iter().filter(|(_, row)| (from + 2..to).contains(row)).count();
            during >= 2.min(to - from - 2) && line.iter().any(|&(_, row)| row >= rested)
        })
    }

    /// A rise that stopped only because its loop did is either the loading of data or a leak.
    fn judge_ended_loop(&self, curve: &Curve, trend: Trend, rise: Rise) -> Trend {
        let (rows, from, to) = (&self.job.grid.rows, *rise.points.start(), *rise.points.end());
        let (length, rest) =
            (rows[to].position - rows[from].position, self.ends().1.position - rows[to].position);
        let was_work = self.job.grid.work_began.is_some_and(|began| began <= rows[(from + to) / 2].seconds);
        if !was_work && rest >= WORK_AFTER_START_UP * length {
            return trend;
        }
        let in_loop = self.judge_until(curve, to);
        match in_loop.grows() && (was_work || length >= WORK_AFTER_START_UP * rest) {
            true => in_loop,
            false if trend.rate >= self.threshold_rate() => trend,
            false => trend.into_undecided(Rise { kept: rise.bytes, ..rise }),
        }
    }

    pub fn mean(&self, curve: &Curve) -> Trend {
        Trend::mean(self.series(curve), self.first)
    }

    /// Its first and last rows.
    pub fn ends(&self) -> (&Boundary, &Boundary) {
        (&self.job.grid.rows[self.first], &self.job.grid.rows[self.job.rows() - 1])
    }

    pub fn epochs(&self) -> f64 {
        self.ends().1.position - self.ends().0.position
    }

    pub fn seconds(&self) -> f64 {
        self.ends().1.seconds - self.ends().0.seconds
    }

    /// The length of an epoch. For windows of working time it is the median, which leaves out long waits.
    pub fn seconds_per_epoch(&self) -> f64 {
        if self.job.grid.basis != Basis::Time {
            return self.seconds() / self.epochs();
        }
        let length =
            |pair: &[Boundary]| (pair[1].seconds - pair[0].seconds) / (pair[1].position - pair[0].position);
        let mut lengths: Vec<f64> = self.job.grid.rows[self.first..].windows(2).map(length).collect();
        lengths.sort_by(f64::total_cmp);
        lengths[lengths.len() / 2]
    }

    pub fn work_per_epoch(&self) -> f64 {
        self.ends().1.work.saturating_sub(self.ends().0.work) as f64 / self.epochs()
    }

    /// The growth per epoch that adds up to something in a long run.
    pub fn threshold_rate(&self) -> f64 {
        let grid = &self.job.grid;
        let long_run = match (grid.basis, &grid.unit) {
            (Basis::Markers(_), _) => LONG_RUN_EPOCHS,
            (Basis::Work, Some(unit)) if unit.name == "cell" => LONG_RUN_EPOCHS / self.work_per_epoch(),
            (Basis::Work, _) => LONG_RUN_STEPS / self.work_per_epoch(),
            (Basis::Time, _) => LONG_RUN_SECONDS / self.seconds_per_epoch(),
        };
        MINOR_BYTES / long_run.max(LONG_RUN_FACTOR * self.epochs())
    }

    /// How much a trend added while it lasted.
    pub fn rise_of(&self, trend: &Trend) -> f64 {
        trend.rate * (self.job.positions[trend.measured.1] - self.job.positions[trend.measured.0])
    }

    /// Whether these trends together are more than minor, when so many ranks share them.
    pub fn matter<'t>(&self, trends: impl Iterator<Item = &'t Trend> + Clone, ranks: f64) -> bool {
        let is_in_every_epoch = |trend: &&Trend| {
            matches!(self.job.grid.basis, Basis::Markers(_))
                && trend.steps == self.job.rows() - 1 - self.first
        };
        let threshold = ranks * self.threshold_rate();
        let rise: f64 = trends.clone().map(|trend| self.rise_of(trend)).sum();
        let counted = trends.filter(|trend| rise >= ranks * SMALL_BYTES || is_in_every_epoch(trend));
        counted.map(|trend| trend.rate).sum::<f64>() >= threshold
    }

    pub fn matters(&self, trend: &Trend) -> bool {
        self.matter(std::iter::once(trend), 1.0)
    }

    /// Whether enough to matter may have been copied on write since the last count of shared pages.
    pub fn lacks_copies(&self) -> bool {
        self.job.usage[self.job.rows() - 1].uncounted >= PAGE_NOISE_BYTES
    }

    pub fn large_rise(&self) -> f64 {
        large_rise(self.job.usage[self.first].memory())
    }
}
