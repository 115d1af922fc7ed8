//! When the job reaches its limit, in no more digits than the fit supports.

use leakscan_analysis::{Forecast, LimitSource, Report};

use crate::rate_unit::has_epochs;
use crate::units::{format_count, format_size};

/// A forecast that is further off than this is not shown.
const HORIZON_SECONDS: f64 = 365.0 * 86_400.0;
/// However straight the line, going on with it is good for two digits at most.
const LEAST_ERROR: f64 = 0.05;
/// A time also depends on the machine's pace, so it is good for little more than one.
const LEAST_TIME_ERROR: f64 = 0.25;
/// From this error on, the reader is told how early it could be.
const WIDE_ERROR: f64 = 0.25;

/// `reaches the 8 GiB limit near epoch 500, after about 2 h more`.
pub fn forecast_sentence(report: &Report, forecast: &Forecast) -> Option<String> {
    if forecast.seconds_left >= HORIZON_SECONDS || report.oom_killed {
        return None;
    }
    let bytes = format_size(forecast.limit_bytes as i64);
    let mut limit = match report.limit.map(|limit| limit.source) {
        Some(LimitSource::Cgroup) => format!("the {bytes} limit"),
        _ => format!("the machine's {bytes}"),
    };
    if report.runs.iter().any(|run| run.host != forecast.host) {
        limit += &format!(" on {}", forecast.host);
    }
    let verb = if report.killed.is_some() { "would have reached" } else { "reaches" };
    let near = forecast_position(report, forecast).map(|position| format!(" near {position},"));
    let mut sentence = format!(
        "{verb} {limit}{} after about {} more",
        near.unwrap_or_default(),
        forecast_time_left(forecast)
    );
    if forecast.relative_error >= WIDE_ERROR {
        let part = 1.0 / (1.0 + forecast.relative_error);
        let earliest = position_after(report, forecast, part, WIDE_ERROR)
            .unwrap_or_else(|| rough_duration(forecast.seconds_left * part));
        sentence += &format!("; the rate is uncertain, so it could be as soon as {earliest}");
    }
    Some(sentence)
}

/// `step 14,000`, `epoch 500` or `epoch 500 (step 14,000)`. None for a job that has only time.
pub fn forecast_position(report: &Report, forecast: &Forecast) -> Option<String> {
    position_after(report, forecast, 1.0, forecast.relative_error)
}

/// `4 min`, counted from the last epoch begun.
pub fn forecast_time_left(forecast: &Forecast) -> String {
    rough_duration(forecast.seconds_left)
}

/// The position after that part of the way to the limit.
fn position_after(report: &Report, forecast: &Forecast, part: f64, error: f64) -> Option<String> {
    let rounded = |now: Option<u64>, then: u64| {
        let now = now.unwrap_or(0).min(then) as f64;
        let left = (then as f64 - now) * part;
        format_count(round_within(now + left, left * error.clamp(LEAST_ERROR, 0.5)) as u64)
    };
    let last = report.timeline.last();
    let work = report.work.as_ref().filter(|work| work.per_epoch > 0.0).zip(forecast.work);
    let work =
        work.map(|(work, count)| format!("{} {}", work.unit, rounded(last.and_then(|row| row.work), count)));
    let epoch =
        has_epochs(report).then(|| format!("epoch {}", rounded(last.map(|row| row.epoch), forecast.epoch)));
    epoch.into_iter().chain(work).reduce(|epoch, work| format!("{epoch} ({work})"))
}

fn rough_duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..95.0 => (seconds.max(1.0), "s"),
        ..5700.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "days"),
    };
    format!("{} {unit}", round_within(value, value * LEAST_TIME_ERROR))
}

/// To the largest step of 1, 5, 10, 50 and so on that moves the value by no more than its error.
fn round_within(value: f64, error: f64) -> f64 {
    let power = 10f64.powf((2.0 * error).log10().floor()).max(1.0);
    let step = if 5.0 * power <= 2.0 * error { 5.0 * power } else { power };
    (value / step).round() * step
}

#[cfg(test)]
mod tests {
    use leakscan_analysis::{EpochSource, Epochs, Row};

    use super::*;

    #[test]
    fn the_digits_follow_the_distance_and_the_error() {
        let said = |now: u64, epoch: u64, relative_error: f64| {
            let report = Report {
                epochs: Epochs { source: EpochSource::Api, ..Epochs::default() },
                timeline: vec![Row { epoch: now, ..Row::default() }],
                ..Report::default()
            };
            let forecast = Forecast { epoch, relative_error, seconds_left: 324.6, ..Forecast::default() };
            forecast_sentence(&report, &forecast).unwrap().split_once("near ").unwrap().1.to_owned()
        };
        assert_eq!(said(12, 12_040, 0.0), "epoch 12,000, after about 5 min more");
        assert!(said(12, 537, 0.0).starts_with("epoch 550,"));
        assert!(said(12, 537, 0.2).starts_with("epoch 500,"));
        assert!(said(12_030, 12_043, 0.0).starts_with("epoch 12,043,"));
        assert!(said(12, 12, 0.0).starts_with("epoch 12,"));
        assert!(said(12, 637, 0.6).ends_with("as soon as epoch 400"));
    }

    #[test]
    fn times_have_one_digit_or_two() {
        let shown = [0.0, 8.6, 28.3, 119.0, 1030.0, 5600.0, 9000.0, 3e6].map(rough_duration);
        assert_eq!(shown, ["1 s", "9 s", "30 s", "2 min", "15 min", "90 min", "3 h", "30 days"]);
    }
}
