//! Says whether a series of sizes is still rising. Pure statistics: it knows nothing of traces.
//!
//! A [`Series`] is a size at each epoch boundary. [`judge`] judges it in three stages:
//!
//! 1. `fit` explains it as straight segments plus correlated noise.
//! 2. `phase` finds the latest phase in which that fit reaches new heights, and whether it has ended.
//! 3. `measure` finds the rate over that phase, and tests it against the noise.
//!
//! Every number that the verdict depends on is in [`constants`]. `docs/accuracy.md` has the method and
//! how often it errs.
//!
//! ```
//! use leakscan_trend::{Series, Shape, judge};
//!
//! let epochs = [1., 2., 3., 4., 5., 6., 7., 8., 9.];
//! let bytes = [0., 5000., 7000., 7100., 7200., 7300., 7400., 7500., 7600.];
//! let trend = judge(Series { epochs: &epochs, bytes: &bytes, variance: &[0.; 9] }, 0);
//! assert_eq!((trend.shape, trend.rate.round(), trend.error), (Shape::Steady, 100., 0.));
//! ```

#![forbid(unsafe_code)]

pub mod constants;
mod fit;
mod judge;
mod measure;
mod phase;
mod regression;
mod series;
mod trend;

pub use judge::{judge, judge_tops};
pub use regression::error_of;
pub use series::Series;
pub use trend::{Rise, Shape, Trend};
