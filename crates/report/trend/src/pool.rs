//! Pools that double: they are flat most of the time, and never stop growing.

use crate::{Series, Shape, Trend};

/// Growth at the mean rise, if the last three steps up each outgrew the one before, came further
/// apart, and the next is not overdue. Steps in the warm-up count as evidence.
pub(crate) fn pool(series: Series, first: usize) -> Option<Trend> {
    let largest = (first + 1..series.len()).map(|k| series.change(k)).fold(0.0, f64::max);
    let mut steps = (1..series.len()).rev().filter(|&k| series.change(k) > largest / 8.0);
    let (newest, middle, oldest) = (steps.next()?, steps.next()?, steps.next()?);

    let outgrows = |k, earlier| (1.2..=4.5).contains(&(series.change(k) / series.change(earlier)));
    let gap = series.epochs[newest] - series.epochs[middle];
    let spreads = newest - middle > 1 && gap >= series.epochs[middle] - series.epochs[oldest];
    let on_time = series.epochs_after(newest) <= 2.25 * gap + 1.0;
    let quiet = (oldest..series.len())
        .filter(|k| ![oldest, middle, newest].contains(k))
        .all(|k| series.change(k).abs() <= largest / 8.0);
    let rise = series.bytes[series.last()] - series.bytes[first];
    let real = rise > series.sampling_noise(first).max(largest / 2.0);

    (outgrows(newest, middle) && outgrows(middle, oldest) && spreads && on_time && quiet && real)
        .then(|| Trend::weighted(Shape::Pool, series, first, |_| 1.0))
}
