//! Least squares.

/// The best straight line through some points.
pub(crate) struct Line {
    pub slope: f64,
    /// The sum of the squared residuals.
    pub squares: f64,
    /// The sum of the squared distances of `x` from its mean.
    pub spread: f64,
    /// The correlation of each residual with the next: near 1 when the points wander.
    pub wander: f64,
}

impl Line {
    pub fn through(x: &[f64], y: &[f64]) -> Self {
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let (mean_x, mean_y) = (mean(x), mean(y));
        let centred = || x.iter().zip(y).map(|(x, y)| (x - mean_x, y - mean_y));
        let spread: f64 = centred().map(|(x, _)| x * x).sum();
        let slope = centred().map(|(x, y)| x * y).sum::<f64>() / spread;
        let residuals = || centred().map(|(x, y)| y - slope * x);
        let squares: f64 = residuals().map(|r| r * r).sum();
        let lagged: f64 = residuals().zip(residuals().skip(1)).map(|(a, b)| a * b).sum();
        Self { slope, squares, spread, wander: if squares > 0.0 { lagged / squares } else { 0.0 } }
    }
}

/// The best pair of lines that share one point.
pub(crate) struct Bend {
    pub at: usize,
    pub before: Line,
    pub after: Line,
}

impl Bend {
    /// Tries up to 32 evenly spaced candidates, which keeps the cost linear.
    pub fn through(x: &[f64], y: &[f64], candidates: std::ops::Range<usize>) -> Option<Self> {
        let stride = candidates.len().div_ceil(32).max(1);
        let bends = candidates.step_by(stride).map(|at| Self {
            at,
            before: Line::through(&x[..=at], &y[..=at]),
            after: Line::through(&x[at..], &y[at..]),
        });
        bends.min_by(|a, b| a.squares().total_cmp(&b.squares()))
    }

    pub fn squares(&self) -> f64 {
        self.before.squares + self.after.squares
    }
}
