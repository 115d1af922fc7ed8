//! Where start-up ends.

use crate::series::median;
use crate::{MIN_POINTS, Series};

/// The first point to judge. The first epoch is always warm-up. So are the next ones, up to a third
/// of the series, for as long as they move much more than the second half does.
pub fn warm_up(series: Series) -> usize {
    let latest = (series.len() / 3).min(series.len().saturating_sub(MIN_POINTS));
    if latest <= 1 {
        return 1;
    }
    let later = || series.len() / 2 + 1..series.len();
    let usual = median(later().map(|k| series.rate(k)));
    let scatter = median(later().map(|k| (series.rate(k) - usual).abs()));
    let negligible = series.bytes[series.last()].abs() / 1000.0 / series.length(series.last());
    let unusual = (6.0 * scatter).max(usual.abs() / 2.0).max(negligible);
    (1..latest).find(|&point| (series.rate(point + 1) - usual).abs() <= unusual).unwrap_or(latest)
}
