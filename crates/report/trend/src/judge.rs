//! The order in which shapes are tried.

use crate::pool::pool;
use crate::span::Span;
use crate::teeth::Teeth;
use crate::{MIN_POINTS, Series, Shape, Trend};

/// The trend from point `first` to the last. Flat if those are fewer than [`MIN_POINTS`].
pub fn judge(series: Series, first: usize) -> Trend {
    if series.len() < first + MIN_POINTS || (first + 1..series.len()).all(|k| series.change(k) <= 0.0) {
        return Trend::still(Shape::Flat, None);
    }
    if let Some(trend) = pool(series, first) {
        return trend;
    }
    match Teeth::find(series, first) {
        Some(teeth) => {
            teeth.of_peaks(series, first).unwrap_or_else(|| between_drops(series, first, &teeth.drops))
        }
        None => between_drops(series, first, &[]),
    }
}

fn between_drops(series: Series, first: usize, drops: &[usize]) -> Trend {
    let mut span = Span::new(series, first, drops);
    let mut slowed_at = None;
    // A cache may fill at the same line as a slower leak, so what follows a bend is judged afresh.
    while let Some(point) = span.stopped_at().or_else(|| span.slowed_at()) {
        slowed_at = Some(point);
        if series.len() < point + MIN_POINTS {
            return Trend::still(Shape::LevelledOff, slowed_at);
        }
        span = Span::new(series, point, drops);
    }
    if span.rises() && !(slowed_at.is_some() && span.converges()) {
        let trend = span.growth(if drops.is_empty() { Shape::Steady } else { Shape::SawTooth });
        if trend.rate > 0.0 {
            return trend;
        }
    }
    match (slowed_at, span.stepped_at()) {
        (Some(_), _) => Trend::still(Shape::LevelledOff, slowed_at),
        (None, Some(point)) => Trend::still(Shape::Step, Some(point)),
        (None, None) => Trend::still(Shape::Flat, None),
    }
}
