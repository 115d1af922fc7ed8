//! Compares how large two runs are: at their peak, and in their level between epochs.

use leakscan_analysis::{HistoryPoint, Report};

use crate::comparison::Comparison;
use crate::limit::Tolerance;

/// The part by which a job may be larger than its baseline, unless the user gives another.
pub const DEFAULT_TOLERANCE: f64 = 0.2;
/// The same job differs by this much from one machine to the next, with its threads, caches and page size.
const MACHINE_VARIATION_BYTES: f64 = (16 << 20) as f64;
/// The difference between two draws from one normal distribution passes this many of its standard deviations
/// about once in 400 times.
const SCATTERS_ALLOWED: f64 = 4.0;

/// One of the job's sizes in both runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SizeChange {
    /// In the earlier run.
    pub before: i64,
    /// In the later run.
    pub after: i64,
    /// The most that the later run may reach: the earlier size, what known growth adds in a longer run, the
    /// tolerance and the noise.
    pub allowed: i64,
}

impl SizeChange {
    /// Whether the later run is larger than tolerance, noise and its length explain.
    pub fn is_larger(&self) -> bool {
        self.after > self.allowed
    }
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::Part(DEFAULT_TOLERANCE)
    }
}

impl Comparison<'_> {
    /// The changes in peak and in level.
    pub(crate) fn size_changes(&self, tolerance: &Tolerance) -> (Option<SizeChange>, Option<SizeChange>) {
        let (before, after) = (self.before, self.after);
        let epochs_after = self.unit.run_length(after) / self.unit.per_epoch(after);
        let (part, tolerated_rate) = match tolerance {
            Tolerance::Part(part) => (*part, 0.0),
            Tolerance::Rate(rate) => (
                DEFAULT_TOLERANCE,
                rate.epochs_per_unit(after).map_or(0.0, |epochs| rate.bytes as f64 / epochs),
            ),
        };
        // Suppressed growth counts toward no rule, and the baseline's size may not hold it.
        let excused = (tolerated_rate + suppressed_rate(after)) * epochs_after;
        let noise = MACHINE_VARIATION_BYTES + SCATTERS_ALLOWED * scatter_of(before);
        let size_change = |earlier: i64, later: i64, error: f64| {
            let allowed =
                (earlier as f64 + self.growth_in_extra_length()) * (1.0 + part) + excused + noise + error;
            SizeChange { before: earlier, after: later, allowed: allowed as i64 }
        };

        let peak = match (&before.peak, &after.peak) {
            (Some(earlier), Some(later)) => {
                let error = (earlier.error_bytes as f64).hypot(later.error_bytes as f64);
                Some(size_change(earlier.bytes, later.bytes, error))
            }
            // The first release did not record the peak, so both runs are compared by their periodic readings.
            // Those catch a brief spike only by chance, so one that shows in a single reading is noise.
            _ => highest_held(before, 1).zip(highest_held(after, 1)).map(|(earlier, later)| {
                size_change(earlier, later, later as f64 - highest_held(after, 2).unwrap_or(later) as f64)
            }),
        };
        (peak, level_of(before).zip(level_of(after)).map(|(earlier, later)| size_change(earlier, later, 0.0)))
    }

    /// What the earlier run's growth would have added, had it been as long as the later one.
    fn growth_in_extra_length(&self) -> f64 {
        let before = self.before;
        let extra_length = (self.unit.run_length(self.after) - self.unit.run_length(before)).max(0.0);
        let noise =
            before.judged.as_ref().map_or(0, |judged| judged.noise_bytes).max(before.growth.error_bytes);
        let rate = before.growth.bytes_per_epoch.max(0) as f64 + noise as f64;
        rate * extra_length / self.unit.per_epoch(before)
    }
}

/// The most that the job held where a judged epoch began. Its last figure alone would depend on where in a
/// saw-tooth the run happened to end.
fn level_of(report: &Report) -> Option<i64> {
    let judged = report.judged.as_ref()?;
    let rows = report.timeline.iter().skip(judged.first_row);
    Some(rows.map(|row| row.charged.unwrap_or(row.live)).fold(judged.end_bytes, i64::max))
}

fn suppressed_rate(report: &Report) -> f64 {
    report.suppressed.as_ref().map_or(0.0, |suppressed| suppressed.bytes_per_epoch.max(0) as f64)
}

/// The standard deviation of the job's memory around its trend. It is taken from the earlier run alone,
/// because a new spike would widen the later run's and so excuse itself.
fn scatter_of(report: &Report) -> f64 {
    let Some(judged) = &report.judged else { return 0.0 };
    if report.peak.is_some() {
        return judged.scatter_bytes as f64;
    }
    // The first release did not state it. The steps from row to row vary twice as much as the rows do.
    let rows = report.timeline.iter().skip(judged.first_row);
    let levels: Vec<f64> = rows.map(|row| row.charged.unwrap_or(row.live) as f64).collect();
    let steps = || levels.windows(2).map(|pair| pair[1] - pair[0]);
    let count = steps().len().max(1) as f64;
    let mean = steps().sum::<f64>() / count;
    (steps().map(|step| (step - mean).powi(2)).sum::<f64>() / count / 2.0).sqrt()
}

/// The most memory that the job held through that many readings in a row.
fn highest_held(report: &Report, readings: usize) -> Option<i64> {
    let lowest =
        |moments: &[HistoryPoint]| moments.iter().map(|moment| moment.charged.unwrap_or(moment.live)).min();
    report.history.windows(readings).filter_map(lowest).max()
}
