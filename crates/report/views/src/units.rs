//! Figures as people read them.

use leakscan_analysis::{EpochSource, Report};

const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_BARS: usize = 12;

/// A number of bytes to three digits, such as `13.5 MiB`.
pub fn format_size(bytes: i64) -> String {
    let (mut value, mut unit) = (bytes as f64, 0);
    while value.abs() >= 1023.5 && unit + 1 < UNITS.len() {
        value /= 1024.0;
        unit += 1;
    }
    format!("{} {}", format_number(value), UNITS[unit])
}

/// A change in bytes, such as `+13.5 MiB`.
pub fn format_change(bytes: i64) -> String {
    format!("{}{}", if bytes > 0 { "+" } else { "" }, format_size(bytes))
}

/// `269 → 416 MiB`, with both units where they differ.
pub fn format_range(from: i64, to: i64) -> String {
    let (from, to) = (format_size(from), format_size(to));
    match from.split_once(' ') {
        Some((value, unit)) if to.split(' ').next_back() == Some(unit) => format!("{value} → {to}"),
        _ => format!("{from} → {to}"),
    }
}

/// To three digits, or whole from 100 on, without trailing zeros.
pub fn format_number(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&bound| value.abs() < bound).count();
    let scale = 10f64.powi(decimals as i32);
    ((value * scale).round() / scale).to_string()
}

/// Such as `12 ms` or `2.5 h`.
pub fn format_duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..1.0 => (seconds * 1000.0, "ms"),
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "days"),
    };
    format!("{} {unit}", format_number(value))
}

/// `1 epoch`, `2 epochs`, `3 processes`.
pub fn count_with_noun(count: impl ToString, noun: &str) -> String {
    match count.to_string() {
        one if one == "1" => format!("1 {noun}"),
        many => format!("{many} {noun}{}", if noun.ends_with('s') { "es" } else { "s" }),
    }
}

/// At most `count` positions below `length`, evenly spaced, with the first and the last.
pub fn evenly_spaced(length: usize, count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(length);
    (0..count).map(move |step| step * (length - 1) / (count - 1).max(1))
}

/// The shape of a curve in a few characters.
pub fn sparkline(curve: &[i64]) -> String {
    let low = curve.iter().min().map_or(0.0, |&low| low as f64);
    let range = curve.iter().max().map_or(0.0, |&high| high as f64 - low).max(1.0);
    let bar = |value: i64| BARS[((value as f64 - low) / range * (BARS.len() - 1) as f64).round() as usize];
    evenly_spaced(curve.len(), SPARKLINE_BARS).map(|row| bar(curve[row])).collect()
}

/// What a report's rates are shown per. A window of time means nothing to a reader, so a job
/// without epochs gets a unit of time.
#[derive(Clone, Copy, Debug)]
pub struct RateUnit {
    /// `epoch`, `s`, `min` or `h`.
    pub unit: &'static str,
    /// The same in a sentence, such as `an epoch`.
    pub each: &'static str,
    /// The report's epochs in one unit.
    pub epochs: f64,
}

impl RateUnit {
    pub fn for_report(report: &Report) -> Self {
        let window = report.epochs.seconds;
        if report.epochs.source != EpochSource::Time || window <= 0.0 {
            return Self { unit: "epoch", each: "an epoch", epochs: 1.0 };
        }
        let (unit, each, seconds) = match window * report.epochs.count as f64 {
            ..120.0 => ("s", "a second", 1.0),
            ..7200.0 => ("min", "a minute", 60.0),
            _ => ("h", "an hour", 3600.0),
        };
        Self { unit, each, epochs: seconds / window }
    }

    /// `+13.5 MiB/epoch`.
    pub fn format_rate(self, bytes_per_epoch: i64) -> String {
        self.format_estimate(bytes_per_epoch, 0)
    }

    /// `+13.5 MiB/epoch ± 200 KiB`. An error that the three digits would hardly show is left out.
    pub fn format_estimate(self, bytes_per_epoch: i64, error_bytes: i64) -> String {
        let scaled = |bytes: i64| (bytes as f64 * self.epochs).round() as i64;
        let rate = format!("{}/{}", format_change(scaled(bytes_per_epoch)), self.unit);
        if error_bytes > bytes_per_epoch.saturating_abs() / 100 {
            format!("{rate} ± {}", format_size(scaled(error_bytes)))
        } else {
            rate
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_three_digits() {
        let shown = [0, 1000, 1024, 14_155_776, (1 << 20) - 1, -1536, i64::MIN].map(format_size);
        assert_eq!(shown, ["0 B", "1000 B", "1 KiB", "13.5 MiB", "1 MiB", "-1.5 KiB", "-8192 PiB"]);
        assert_eq!(format_range(269 << 20, 416 << 20), "269 → 416 MiB");
        assert_eq!(format_range(900 << 20, 2 << 30), "900 MiB → 2 GiB");
    }

    #[test]
    fn a_sparkline_spans_its_curve() {
        assert_eq!(sparkline(&[10, 11, 12, 13, 14, 15, 16, 17]), "▁▂▃▄▅▆▇█");
        assert_eq!(sparkline(&[5, 5]), "▁▁");
        assert_eq!(sparkline(&[i64::MIN, i64::MAX]), "▁█");
        assert_eq!(sparkline(&[]), "");
        assert_eq!(evenly_spaced(100, 3).collect::<Vec<_>>(), [0, 49, 99]);
    }
}
