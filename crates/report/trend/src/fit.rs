//! The model: straight segments, plus noise that keeps a part of its last value.
//!
//! The segments, the noise's size and its correlation are chosen together, as the shortest description
//! of the series. A segment costs the nats to say where it starts, how high and how steeply, and a
//! point those for its residual. So exact data gets its every corner, and noisy data only those that
//! stand out.

use std::cell::LazyCell;

use crate::regression::Sums;
use crate::series::largest_fall;

/// The correlations that are tried.
const CORRELATIONS: [f64; 4] = [0.0, 0.5, 0.8, 0.95];
/// The noise sizes that are tried lie this factor apart, and there are this many below the largest.
const SIZE_STEP: f64 = 2.0;
const SIZES: i32 = 18;

#[derive(Debug)]
pub(crate) struct Fit {
    /// In order.
    pub segments: Vec<Segment>,
    /// The segments' height at each point.
    pub smooth: Vec<f64>,
    /// The standard deviation of the noise.
    pub scatter: f64,
    /// The part of its last value that the noise keeps.
    correlation: f64,
    /// The points less the parameters.
    pub freedom: f64,
}

impl Fit {
    /// Takes two points or more.
    pub fn new(x: &[f64], y: &[f64]) -> Self {
        let (lowest, highest) = y.iter().fold((y[0], y[0]), |(low, high), &at| (low.min(at), high.max(at)));
        let range = (highest - lowest).max(1.0);
        let finest = range / SIZE_STEP.powi(SIZES);
        // Noise comes back down. What never does was added, however unevenly.
        let coarsest = largest_fall(y).max(finest);

        let mut best = (f64::INFINITY, 0.0, Vec::new());
        for correlation in CORRELATIONS {
            let largest = coarsest * (1.0 - correlation * correlation).sqrt();
            let costs = LazyCell::new(|| Costs::new(x, y, correlation, range));
            let sizes = (0..).map(|step| largest / SIZE_STEP.powi(step));
            for size in sizes.take_while(|&size| size >= finest) {
                let (cost, segments) = costs.best_partition(size);
                if cost < best.0 {
                    best = (cost, correlation, segments);
                }
            }
        }
        Self::from_segments(x, y, best.1, best.2)
    }

    fn from_segments(x: &[f64], y: &[f64], correlation: f64, segments: Vec<Segment>) -> Self {
        let (mut smooth, mut freedom) = (Vec::new(), y.len() as f64);
        for segment in &segments {
            let (x, y) = (&x[segment.first..=segment.last], &y[segment.first..=segment.last]);
            let sums = Sums::of_points(x, y);
            let slope = if segment.is_sloped { sums.slope() } else { 0.0 };
            smooth.extend(x.iter().map(|at| y[0] + sums.intercept(slope) + slope * (at - x[0])));
            freedom -= 1.0 + f64::from(segment.is_sloped);
        }
        let residuals: Vec<f64> = y.iter().zip(&smooth).map(|(y, smooth)| y - smooth).collect();
        let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
        let lagged: f64 = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum();
        let seen = if squares > 0.0 { lagged / squares } else { 0.0 };
        // Each fitted parameter absorbs some of the wandering, so the residuals understate it.
        let parameters = y.len() as f64 - freedom;
        let unbiased = seen + parameters * (1.0 + 2.0 * seen.max(0.0)) / y.len() as f64;
        let correlation = unbiased.max(correlation).clamp(0.0, CORRELATIONS[CORRELATIONS.len() - 1]);
        // So they understate its size too.
        let absorbed = parameters * (1.0 + correlation) / (1.0 - correlation);
        let left = (y.len() as f64 - absorbed).max(freedom / 4.0).max(1.0);
        Self { segments, smooth, scatter: (squares / left).sqrt(), correlation, freedom }
    }

    /// The standard error that the noise puts on a weighted sum of the steps' changes.
    pub fn standard_error(&self, step_weights: &[f64]) -> f64 {
        let weight = |step: usize| step_weights.get(step).copied().unwrap_or(0.0);
        let (mut variance, mut earlier) = (0.0, 0.0);
        for of_point in (0..step_weights.len()).map(|point| weight(point) - weight(point + 1)) {
            variance += of_point * (of_point + 2.0 * earlier);
            earlier = self.correlation * (earlier + of_point);
        }
        self.scatter * variance.max(0.0).sqrt()
    }
}

/// Points that lie on one line. The step into its first point is a jump.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub first: usize,
    pub last: usize,
    is_sloped: bool,
}

/// What any noise size needs to know of one candidate segment.
struct Candidate {
    squares_if_level: f64,
    squares_if_sloped: f64,
    /// The nats that its height and its slope cost, if the noise has size 1.
    height_cost: f64,
    slope_cost: f64,
}

/// The cost of every candidate segment, for one correlation.
struct Costs {
    /// By last point, and then by first point.
    candidates: Vec<Vec<Candidate>>,
    start_cost: f64,
}

impl Costs {
    fn new(x: &[f64], y: &[f64], correlation: f64, range: f64) -> Self {
        // The noise starts afresh in each segment, whose first point then weighs only this much.
        let fresh = (1.0 - correlation * correlation).sqrt();
        let ending_at = |last: usize| {
            let (dx, dy) = (|k: usize| x[k] - x[last], |k: usize| y[k] - y[last]);
            let (mut later, mut candidates) = (Sums::default(), Vec::with_capacity(last + 1));
            for first in (0..=last).rev() {
                let sums = later.plus(Sums::of_point(fresh, fresh * dx(first), fresh * dy(first)));
                let has_slope = first < last;
                candidates.push(Candidate {
                    squares_if_level: sums.squares_if_level(),
                    squares_if_sloped: if has_slope { sums.squares_if_sloped() } else { f64::INFINITY },
                    height_cost: (range * sums.cc.sqrt()).ln(),
                    slope_cost: if has_slope {
                        (range / -dx(first) * sums.spread().sqrt()).ln()
                    } else {
                        0.0
                    },
                });
                if let Some(before) = first.checked_sub(1) {
                    let whitened = |value: &dyn Fn(usize) -> f64| value(first) - correlation * value(before);
                    later = later.plus(Sums::of_point(1.0 - correlation, whitened(&dx), whitened(&dy)));
                }
            }
            candidates.reverse();
            candidates
        };
        Self {
            candidates: (0..y.len()).map(ending_at).collect(),
            start_cost: 2.0 * (y.len() as f64).ln() - fresh.ln(),
        }
    }

    /// The cheapest segments for noise of this size, by optimal partitioning, and their cost.
    fn best_partition(&self, size: f64) -> (f64, Vec<Segment>) {
        let (log_size, per_square) = (size.ln(), 0.5 / (size * size));
        // By the number of points covered: the cost, and the last segment.
        let mut best = vec![(0.0, Segment { first: 0, last: 0, is_sloped: false })];
        for (last, candidates) in self.candidates.iter().enumerate() {
            let mut cheapest = (f64::INFINITY, best[0].1);
            for (first, (candidate, before)) in candidates.iter().zip(&best).enumerate() {
                let level = candidate.squares_if_level * per_square;
                let sloped =
                    candidate.squares_if_sloped * per_square + (candidate.slope_cost - log_size).max(1.0);
                let cost = before.0 + (candidate.height_cost - log_size).max(0.0) + level.min(sloped);
                if cost < cheapest.0 {
                    cheapest = (cost, Segment { first, last, is_sloped: sloped < level });
                }
            }
            best.push((cheapest.0 + self.start_cost, cheapest.1));
        }
        let mut covered = self.candidates.len();
        let (cost, mut segments) = (best[covered].0 + covered as f64 * log_size, Vec::new());
        while covered > 0 {
            segments.push(best[covered].1);
            covered = best[covered].1.first;
        }
        segments.reverse();
        (cost, segments)
    }
}
