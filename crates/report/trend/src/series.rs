//! The input.

/// A size over time. The three slices have one length. Step `k` leads from point `k - 1` to `k`.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    /// Where each point lies, strictly increasing. There may be gaps.
    pub epochs: &'a [f64],
    /// The size there.
    pub bytes: &'a [f64],
    /// The sampling variance of the difference between that size and the last.
    pub variance: &'a [f64],
}

impl Series<'_> {
    pub(crate) fn starting_at(&self, point: usize) -> Self {
        Self { epochs: &self.epochs[point..], bytes: &self.bytes[point..], variance: &self.variance[point..] }
    }

    /// The sampling variance of the difference between two points, the earlier one first.
    pub(crate) fn variance_between(&self, from: usize, to: usize) -> f64 {
        // A leak's variance accrues step by step, while that of temporaries is all in the last step.
        let last_step = self.variance[self.variance.len().saturating_sub(2)];
        (self.variance[from] - (self.variance[to] - last_step).max(0.0)).max(0.0)
    }
}

/// The furthest that the values ever fall below an earlier one.
pub(crate) fn largest_fall(values: &[f64]) -> f64 {
    running_max(values).iter().zip(values).map(|(high, value)| high - value).fold(0.0, f64::max)
}

/// At each point, the highest value so far.
pub(crate) fn running_max(values: &[f64]) -> Vec<f64> {
    let mut highs = values.to_vec();
    (1..highs.len()).for_each(|k| highs[k] = highs[k].max(highs[k - 1]));
    highs
}

/// At each point, the lowest value from there on: the memory that is never given back.
pub(crate) fn future_min(values: &[f64]) -> Vec<f64> {
    let mut lows = values.to_vec();
    (1..lows.len()).rev().for_each(|k| lows[k - 1] = lows[k - 1].min(lows[k]));
    lows
}
