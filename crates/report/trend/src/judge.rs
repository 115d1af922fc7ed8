//! The entry points, which choose the points that the model is fitted to.

use crate::constants::{COMPARABLE, MIN_STEPS, REST_AFTER_PAUSES, SAME_RATE, SLOWING};
use crate::measure::Measurer;
use crate::series::{largest_fall, running_max};
use crate::{Rise, Series, Shape, Trend};

/// Judges a series from point `first` to the last. Flat if there are too few steps.
pub fn judge(series: Series, first: usize) -> Trend {
    let can_rise = |bytes: &[f64]| bytes.len() > MIN_STEPS && bytes.windows(2).any(|pair| pair[1] > pair[0]);
    if !series.bytes.get(first..).is_some_and(can_rise) {
        return Trend { shape: Shape::Flat, ..Trend::default() };
    }
    let series = series.starting_at(first);
    let trend = Measurer::new(series).trend();
    let trend = match across_one_fall(series).filter(|across| across.rate > (1.0 - SAME_RATE) * trend.rate) {
        Some(across) => Trend { undecided: trend.undecided, ended: trend.ended, ..across },
        None => trend,
    };
    let slowing = slowing_rise(series).filter(|_| trend.grows() && trend.shape != Shape::SawTooth);
    match slowing {
        Some(rise) => Trend { ended: trend.ended.clone(), ..trend.into_undecided(rise) },
        None => trend,
    }
    .shifted_by(first)
}

/// The same for a series of spikes, of which only the tops count, such as the peak of an evaluation that
/// follows every third epoch.
pub fn judge_tops(series: Series, first: usize) -> Trend {
    let (trend, Series { epochs, bytes, .. }) = (judge(series, first), series);
    let least_fall = largest_fall(bytes.get(first..).unwrap_or_default()) / COMPARABLE;
    let stands_out =
        |point: usize, other: usize| bytes.get(other).is_none_or(|other| bytes[point] - other > least_fall);
    let tops: Vec<usize> =
        (first + 1..bytes.len()).filter(|&k| stands_out(k, k - 1) && stands_out(k, k + 1)).collect();
    let pick = |values: &[f64]| tops.iter().map(|&top| values[top]).collect::<Vec<f64>>();
    let of_tops =
        judge(Series { epochs: &pick(epochs), bytes: &pick(bytes), variance: &vec![0.0; tops.len()] }, 0);
    if trend.grows() || !of_tops.grows() {
        return trend;
    }
    let period = tops.windows(2).map(|pair| epochs[pair[1]] - epochs[pair[0]]).fold(0.0, f64::max);
    if epochs[epochs.len() - 1] - epochs[tops[tops.len() - 1]] > period * REST_AFTER_PAUSES / 2.0 {
        return trend;
    }
    let weights =
        (0..bytes.len()).map(|step| of_tops.weight(tops.partition_point(|&top| top < step))).collect();
    let measured = (tops[of_tops.measured.0], tops[of_tops.measured.1]);
    Trend { weights, measured, undecided: None, ended: None, ..of_tops }
}

/// The latest part of a rise whose rate keeps falling, as a cache's does when it runs out of new keys.
/// It has no rate to speak of, and has not ended either.
fn slowing_rise(series: Series) -> Option<Rise> {
    let (heights, last) = (running_max(series.bytes), series.bytes.len() - 1);
    let part = Some(last / (2 * MIN_STEPS)).filter(|&steps| steps > 0)?;
    let ends = [0, last - 3 * part, last - 2 * part, last - part, last];
    let rate = |ends: &[usize]| {
        (heights[ends[1]] - heights[ends[0]]) / (series.epochs[ends[1]] - series.epochs[ends[0]])
    };
    let rates: Vec<f64> = ends.windows(2).map(rate).collect();
    let bytes = heights[last] - heights[ends[2]];
    (rates.windows(2).all(|pair| pair[1] < SLOWING * pair[0])
        && largest_fall(series.bytes) < heights[last] - heights[ends[1]])
        .then_some(Rise { bytes, kept: bytes, points: ends[2]..=last, steps: 2 * part })
}

/// One fall is a one-off like any other step, and shows no bound: the garbage collector ran, or a
/// buffer was flushed. This is the growth without it, if no other fall is comparable.
fn across_one_fall(series: Series) -> Option<Trend> {
    let Series { epochs, bytes, variance } = series;
    let fall = |step: usize| bytes[step - 1] - bytes[step];
    let step = (1..bytes.len()).max_by(|&a, &b| fall(a).total_cmp(&fall(b)))?;
    let without = |values: &[f64]| -> Vec<f64> {
        let later = values[step + 1..].iter().map(|value| value - values[step] + values[step - 1]);
        values[..step].iter().copied().chain(later).collect()
    };
    let (epochs, bytes) = (without(epochs), without(bytes));
    if fall(step) <= COMPARABLE * largest_fall(&bytes) || bytes.len() <= 2 * MIN_STEPS {
        return None;
    }
    let variance = [&variance[..step], &variance[step + 1..]].concat();
    let mut trend =
        Measurer::new(Series { epochs: &epochs, bytes: &bytes, variance: &variance }).trend_of_highs();
    trend.weights.insert(step.min(trend.weights.len()), 0.0);
    let restored = |point: usize| point + usize::from(point >= step);
    let measured = (restored(trend.measured.0), restored(trend.measured.1));
    // A tooth gives back about what it gained, of which the warm-up may hide some.
    let is_tooth = (measured.0..=measured.1 + 1).contains(&step)
        && fall(step) <= COMPARABLE * trend.rate * (epochs[step - 1] - epochs[0]);
    let shape = if is_tooth { Shape::SawTooth } else { trend.shape };
    (trend.grows() && fall(step) > trend.rate).then_some(Trend { shape, measured, ..trend })
}
