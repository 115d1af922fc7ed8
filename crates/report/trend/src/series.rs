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
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn last(&self) -> usize {
        self.len() - 1
    }

    /// The change over step `k`.
    pub(crate) fn change(&self, k: usize) -> f64 {
        self.bytes[k] - self.bytes[k - 1]
    }

    /// The epochs in step `k`.
    pub(crate) fn length(&self, k: usize) -> f64 {
        self.epochs[k] - self.epochs[k - 1]
    }

    /// The change per epoch over step `k`.
    pub(crate) fn rate(&self, k: usize) -> f64 {
        self.change(k) / self.length(k)
    }

    /// The epochs from a point to the last.
    pub(crate) fn epochs_after(&self, point: usize) -> f64 {
        self.epochs[self.last()] - self.epochs[point]
    }

    /// The least rise from a point to the last that sampling is unlikely to have made up. It is
    /// three standard deviations and not two, because a job has hundreds of lines to test.
    pub(crate) fn sampling_noise(&self, point: usize) -> f64 {
        3.0 * self.variance[point].max(0.0).sqrt()
    }
}

/// The middle value, or 0 of none.
pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => 0.0,
        count => (values[(count - 1) / 2] + values[count / 2]) / 2.0,
    }
}
