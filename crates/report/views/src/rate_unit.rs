//! What growth is shown per: an epoch, a unit of work or a unit of time.

use leakscan_analysis::{EpochSource, Report};
use leakscan_gate::{CommonUnit, Comparison};

use crate::units::{count_with_noun, format_count, format_duration, format_fractional_size, format_number};

/// Turns a report's figures per epoch into text in one unit.
#[derive(Clone, Copy, Debug)]
pub struct RateUnit<'a> {
    /// `epoch`, `s`, `min`, `h`, or the job's own word for its unit of work.
    pub name: &'a str,
    /// The report's epochs in one unit.
    pub epochs: f64,
}

impl<'a> RateUnit<'a> {
    const EPOCH: Self = Self { name: "epoch", epochs: 1.0 };

    /// The job's epochs, else its unit of work, else time. A window means nothing to a reader.
    pub fn for_report(report: &'a Report) -> Self {
        if has_epochs(report) { Self::EPOCH } else { Self::of_work(report).unwrap_or(Self::of_time(report)) }
    }

    /// The unit in which the two runs were compared.
    pub fn for_comparison(comparison: &Comparison<'a>) -> Self {
        match comparison.unit {
            CommonUnit::Work => Self::of_work(comparison.after).unwrap_or(Self::EPOCH),
            CommonUnit::Epoch => Self::for_report(comparison.after),
            CommonUnit::Second => Self::of_time(comparison.after),
        }
    }

    /// None if the job counted no work in the judged span.
    pub fn of_work(report: &'a Report) -> Option<Self> {
        let work = report.work.as_ref().filter(|work| work.per_epoch > 0.0)?;
        Some(Self { name: &work.unit, epochs: 1.0 / work.per_epoch })
    }

    /// The unit of work of a job that also has epochs. The main figures are shown in both.
    pub fn secondary(report: &'a Report) -> Option<Self> {
        Self::of_work(report).filter(|_| has_epochs(report))
    }

    fn of_time(report: &Report) -> Self {
        let window = report.epochs.seconds;
        let (name, seconds) = match window * report.epochs.count as f64 {
            _ if window <= 0.0 => return Self::EPOCH,
            ..120.0 => ("s", 1.0),
            ..7200.0 => ("min", 60.0),
            _ => ("h", 3600.0),
        };
        Self { name, epochs: seconds / window }
    }

    /// The unit in a sentence, such as `an epoch` or `per step`.
    pub fn in_words(self) -> String {
        match self.name {
            "epoch" => "an epoch".to_owned(),
            "s" => "a second".to_owned(),
            "min" => "a minute".to_owned(),
            "h" => "an hour".to_owned(),
            other => format!("per {other}"),
        }
    }

    /// That many units, in round figures: `50 epochs`, `1.5 steps` or `20 s`.
    pub fn format_length(self, units: f64) -> String {
        let scale = 10f64.powf(units.log10().floor() - 1.0);
        let units = (units / scale).round() * scale;
        match self.name {
            "s" => format_duration(units),
            "min" => format_duration(units * 60.0),
            "h" => format_duration(units * 3600.0),
            name if units < 10.0 => count_with_noun(format_number(units), name),
            name => count_with_noun(format_count(units.round() as u64), name),
        }
    }

    /// `+13.5 MiB/epoch`.
    pub fn format_rate(self, bytes_per_epoch: i64) -> String {
        self.format_estimate(bytes_per_epoch, 0)
    }

    /// `+13.5 MiB/epoch ± 200 KiB`. An error that the three digits would hardly show is left out.
    pub fn format_estimate(self, bytes_per_epoch: i64, error_bytes: i64) -> String {
        let scaled = |bytes: i64| format_fractional_size(bytes as f64 * self.epochs);
        let sign = if bytes_per_epoch > 0 { "+" } else { "" };
        let rate = format!("{sign}{}/{}", scaled(bytes_per_epoch), self.name);
        if error_bytes > bytes_per_epoch.saturating_abs() / 100 {
            format!("{rate} ± {}", scaled(error_bytes))
        } else {
            rate
        }
    }
}

/// A rate in the report's unit and, for a job with both epochs and work, in the other:
/// `+16 MiB/epoch (+512 KiB/step)`.
pub fn format_in_both_units(report: &Report, bytes_per_epoch: i64, error_bytes: i64) -> String {
    let rate = RateUnit::for_report(report).format_estimate(bytes_per_epoch, error_bytes);
    match RateUnit::secondary(report) {
        Some(work) => format!("{rate} ({})", work.format_rate(bytes_per_epoch)),
        None => rate,
    }
}

/// False where windows of time or of work stand in for epochs.
pub fn has_epochs(report: &Report) -> bool {
    report.epochs.source != EpochSource::Time
}
