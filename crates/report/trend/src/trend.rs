//! The answer.

use crate::{Series, Z95};

/// How a series moves.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Shape {
    /// It keeps rising.
    Steady,
    /// It rises in steps, ever larger and further apart.
    Pool,
    /// It rises for several epochs and drops, and has shown no bound.
    SawTooth,
    /// It rose and stopped, or its teeth have level peaks.
    LevelledOff,
    /// It rose once or twice.
    Step,
    /// It does not rise beyond its noise.
    Flat,
}

/// A shape, and how fast it grows.
#[derive(Clone, Debug, PartialEq)]
pub struct Trend {
    /// The shape.
    pub shape: Shape,
    /// Bytes per epoch. 0 unless it [`grows`](Self::grows).
    pub rate: f64,
    /// Half the width of the 95% interval that sampling puts on `rate`.
    pub error: f64,
    /// For a step or what levelled off, the point where it had.
    pub settled_at: Option<usize>,
    /// `rate` is the sum of each step's change times its weight.
    weights: Vec<f64>,
}

impl Trend {
    /// Whether the shape is growth.
    pub fn grows(&self) -> bool {
        matches!(self.shape, Shape::Steady | Shape::Pool | Shape::SawTooth)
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

    /// The plain mean rise from a point to the last, taken as steady whatever its shape.
    pub fn mean(series: Series, first: usize) -> Self {
        Self::weighted(Shape::Steady, series, first, |_| 1.0)
    }

    /// The mean of the steps that do not fall, taken as a saw-tooth whatever its shape. At least one
    /// step after `first` must not fall.
    pub fn rises(series: Series, first: usize) -> Self {
        Self::weighted(Shape::SawTooth, series, first, |k| f64::from(series.change(k) >= 0.0))
    }

    pub(crate) fn still(shape: Shape, settled_at: Option<usize>) -> Self {
        Self { shape, rate: 0.0, error: 0.0, settled_at, weights: Vec::new() }
    }

    /// Growth at the mean rate of the steps after `first`, each counted as much as `emphasis` says.
    pub(crate) fn weighted(
        shape: Shape,
        series: Series,
        first: usize,
        emphasis: impl Fn(usize) -> f64,
    ) -> Self {
        let steps = first + 1..series.len();
        let total: f64 = steps.clone().map(|k| emphasis(k) * series.length(k)).sum();
        let weights: Vec<f64> =
            (0..series.len()).map(|k| if k > first { emphasis(k) / total } else { 0.0 }).collect();
        // A leak's sampling variance accrues evenly, and independently in each step.
        let per_epoch = series.variance[first].max(0.0) / series.epochs_after(first);
        let variance: f64 = steps.map(|k| weights[k].powi(2) * per_epoch * series.length(k)).sum();
        let trend = Self { shape, rate: 0.0, error: Z95 * variance.sqrt(), settled_at: None, weights };
        Self { rate: trend.rate_of(series.bytes), ..trend }
    }
}
