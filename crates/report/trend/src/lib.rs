//! Tells growth from noise, warm-up and one-offs. Pure statistics: it knows nothing of traces.
//!
//! A [`Series`] is a size at each epoch boundary. [`warm_up`] finds where its start-up ends, and
//! [`judge`] gives the [`Trend`] from there on: a [`Shape`], and for growth a rate with its sampling
//! error. `docs/accuracy.md` has the method and how often it errs.
//!
//! ```
//! use leakscan_growth::{Series, Shape, judge, warm_up};
//!
//! let epochs = [1., 2., 3., 4., 5., 6., 7., 8., 9.];
//! let bytes = [0., 5000., 7000., 7100., 7200., 7300., 7400., 7500., 7600.];
//! let series = Series { epochs: &epochs, bytes: &bytes, variance: &[0.; 9] };
//! let trend = judge(series, warm_up(series));
//! assert_eq!((trend.shape, trend.rate.round(), trend.error), (Shape::Steady, 100., 0.));
//! ```

#![forbid(unsafe_code)]

mod fit;
mod judge;
mod pool;
mod series;
mod span;
mod teeth;
mod trend;
mod warmup;

pub use judge::judge;
pub use series::Series;
pub use trend::{Shape, Trend};
pub use warmup::warm_up;

/// The fewest points that can show a trend.
pub const MIN_POINTS: usize = 4;
/// Standard deviations in half of a 95% interval.
pub const Z95: f64 = 1.96;
