//! The answer.

use std::ops::RangeInclusive;

use crate::Series;
use crate::regression::error_of;

leakscan_kinds::named_enum! {
    /// How a series moves. It describes the fit, and decides nothing.
    #[derive(Default)]
    Shape {
        /// It keeps rising.
        #[default]
        Steady = "steady",
        /// It rises in steps, ever larger and further apart.
        Pool = "pool",
        /// It rises and drops, and reaches higher each time.
        SawTooth = "saw-tooth",
        /// It rose and stopped.
        LevelledOff = "levelled-off",
        /// It rose in single steps, and stopped.
        Step = "step",
        /// It does not rise beyond its noise.
        Flat = "flat",
    }
}

/// A rise that is not growth.
#[derive(Clone, Debug, PartialEq)]
pub struct Rise {
    /// Its size.
    pub bytes: f64,
    /// The part of that which was still there at the last point.
    pub kept: f64,
    /// From the point before it to the point that it reached.
    pub points: RangeInclusive<usize>,
    /// How many steps it rose in.
    pub steps: usize,
}

/// Whether a series grows, and how fast.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trend {
    /// The shape.
    pub shape: Shape,
    /// Bytes per epoch. 0 unless it grows.
    pub rate: f64,
    /// Half the width of the 95% interval that sampling puts on `rate`.
    pub error: f64,
    /// The same for sampling and the series' own ups and downs together. For a series that does not
    /// grow, the rate that could have gone unseen.
    pub noise: f64,
    /// The standard deviation of the series around its fit.
    pub scatter: f64,
    /// The points between which `rate` was measured.
    pub measured: (usize, usize),
    /// How many steps of its growth were rises.
    pub steps: usize,
    /// The largest rise that was neither shown to go on nor to have ended.
    pub undecided: Option<Rise>,
    /// The largest rise that was shown to have ended.
    pub ended: Option<Rise>,
    /// `rate` is the sum of each step's change times its weight.
    pub(crate) weights: Vec<f64>,
}

impl Trend {
    /// The plain mean rise from a point to the last, whatever the shape.
    pub fn mean(series: Series, first: usize) -> Self {
        let last = series.bytes.len() - 1;
        Self::weighted(series, first, last, |_| 1.0)
    }

    /// Whether it keeps rising.
    pub fn grows(&self) -> bool {
        self.rate > 0.0
    }

    /// What one byte gained on the way to `point` adds to the rate. The rate is linear in the
    /// changes, so the rates of a series' parts add up to its own.
    pub fn weight(&self, point: usize) -> f64 {
        self.weights.get(point).copied().unwrap_or(0.0)
    }

    /// The rate of a part of the judged series.
    pub fn rate_of(&self, bytes: &[f64]) -> f64 {
        (1..bytes.len()).map(|k| self.weight(k) * (bytes[k] - bytes[k - 1])).sum()
    }

    /// The same series, once its growth or the end of its rise has turned out not to be shown.
    pub fn into_undecided(self, rise: Rise) -> Self {
        Self {
            shape: Shape::Flat,
            undecided: Some(rise),
            noise: self.noise,
            scatter: self.scatter,
            ..Self::default()
        }
    }

    /// The same growth, scaled to another rate.
    pub fn at_rate(&self, rate: f64) -> Self {
        let weights = self.weights.iter().map(|weight| weight * rate / self.rate).collect();
        Self { rate, weights, ..self.clone() }
    }

    /// The same phase, measured on a part of the judged series.
    pub fn of_part(&self, part: Series) -> Self {
        let (first, last) = self.measured;
        let Self { rate, error, .. } = Self::weighted(part, first, last, |step| self.weight(step));
        Self { rate, error, noise: self.noise.max(error), ..self.clone() }
    }

    /// The mean rate of the steps between two points, each counted as much as `emphasis` says.
    pub(crate) fn weighted(
        series: Series,
        first: usize,
        last: usize,
        emphasis: impl Fn(usize) -> f64,
    ) -> Self {
        let length = |step: usize| series.epochs[step] - series.epochs[step - 1];
        let total: f64 = (first + 1..=last).map(|step| emphasis(step) * length(step)).sum();
        let weight = |step| if step > first && total > 0.0 { emphasis(step) / total } else { 0.0 };
        let weights: Vec<f64> = (0..=last).map(weight).collect();
        // A leak's sampling variance accrues evenly, and independently in each step.
        let per_epoch = series.variance_between(first, last) / (series.epochs[last] - series.epochs[first]);
        let variance: f64 =
            (first + 1..=last).map(|step| weights[step].powi(2) * per_epoch * length(step)).sum();
        let error = error_of(variance);
        let trend = Self { error, noise: error, measured: (first, last), weights, ..Self::default() };
        Self { rate: trend.rate_of(series.bytes), ..trend }
    }

    pub(crate) fn shifted_by(mut self, points: usize) -> Self {
        self.weights.splice(..0, vec![0.0; points]);
        self.measured = (self.measured.0 + points, self.measured.1 + points);
        for rise in self.undecided.iter_mut().chain(&mut self.ended) {
            rise.points = rise.points.start() + points..=rise.points.end() + points;
        }
        self
    }
}
