//! Least squares, and the chance that noise gave its slope.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::constants::{CHANCE_OF_DOUBT, CHANCE_OF_GROWTH, MIN_STEPS, SAME_RATE};

/// The sums from which a line `y = a·c + b·x` is fitted. `c` is 1 unless the points were whitened.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sums {
    pub cc: f64,
    cx: f64,
    cy: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Sums {
    pub fn of_point(c: f64, x: f64, y: f64) -> Self {
        Self { cc: c * c, cx: c * x, cy: c * y, xx: x * x, xy: x * y, yy: y * y }
    }

    pub fn of_points(x: &[f64], y: &[f64]) -> Self {
        let points = x.iter().zip(y).map(|(at, size)| Self::of_point(1.0, at - x[0], size - y[0]));
        points.fold(Self::default(), Self::plus)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            cc: self.cc + other.cc,
            cx: self.cx + other.cx,
            cy: self.cy + other.cy,
            xx: self.xx + other.xx,
            xy: self.xy + other.xy,
            yy: self.yy + other.yy,
        }
    }

    /// The sum of the squared distances of `x` from its mean.
    pub fn spread(&self) -> f64 {
        self.xx - self.cx * self.cx / self.cc
    }

    pub fn slope(&self) -> f64 {
        (self.xy - self.cx * self.cy / self.cc) / self.spread()
    }

    /// The best line with this slope, at `x = 0`.
    pub fn intercept(&self, slope: f64) -> f64 {
        (self.cy - slope * self.cx) / self.cc
    }

    /// The sum of the squared residuals around the mean.
    pub fn squares_if_level(&self) -> f64 {
        (self.yy - self.cy * self.cy / self.cc).max(0.0)
    }

    /// The same around the best line.
    pub fn squares_if_sloped(&self) -> f64 {
        (self.squares_if_level() - self.slope().powi(2) * self.spread()).max(0.0)
    }
}

/// How often noise alone puts an estimate this many standard errors above zero.
pub(crate) fn chance_by_noise(estimate: f64, standard_error: f64, freedom: f64) -> f64 {
    let score = estimate / standard_error;
    match StudentsT::new(0.0, 1.0, freedom.max(1.0)) {
        Ok(distribution) if !score.is_nan() => distribution.sf(score),
        _ => 1.0,
    }
}

/// How often independent points lie as close to a rising line as these do.
pub(crate) fn chance_of_line(x: &[f64], y: &[f64]) -> f64 {
    let (sums, freedom) = (Sums::of_points(x, y), x.len() as f64 - 2.0);
    chance_by_noise(sums.slope(), (sums.squares_if_sloped() / freedom / sums.spread()).sqrt(), freedom)
}

/// The index from which the values clearly have another mean, if there is one.
pub(crate) fn change_of_mean(values: &[f64]) -> Option<usize> {
    let (count, total) = (values.len() as f64, values.iter().sum::<f64>());
    let squares: f64 = values.iter().map(|value| (value - total / count).powi(2)).sum();
    let mut before = 0.0;
    let splits = (1..(values.len() + 1).saturating_sub(MIN_STEPS)).map(|index| {
        before += values[index - 1];
        let (early, late) = (index as f64, count - index as f64);
        let difference = (total - before) / late - before / early;
        (index, difference.powi(2) * early * late / count, before / early)
    });
    let (index, explained, earlier_mean) = splits.max_by(|a, b| a.1.total_cmp(&b.1))?;
    // One odd value among the last few is no new mean.
    let mut later = values[index..].to_vec();
    later.sort_by(f64::total_cmp);
    let median = later[later.len() / 2];
    let matters = (median - earlier_mean).abs() > SAME_RATE * median;
    let scatter = ((squares - explained).max(0.0) / (count - 2.0)).sqrt();
    (matters && chance_by_noise(explained.sqrt(), scatter, count - 2.0) < CHANCE_OF_GROWTH).then_some(index)
}

/// The standard deviations that a normal variable exceeds with this chance.
pub(crate) fn deviations(chance: f64) -> f64 {
    Normal::standard().inverse_cdf(1.0 - chance)
}

/// Half the width of the 95% interval of a figure with this variance.
pub fn error_of(variance: f64) -> f64 {
    deviations(CHANCE_OF_DOUBT) * variance.max(0.0).sqrt()
}
