//! Limits as users write them: the values of `--max-growth`, `--max-peak` and `--tolerance`.

use std::str::FromStr;

use leakscan_analysis::{EpochSource, Memory, Report};

use crate::rules::Uncertainty;

/// The names of each unit of time, and its length in seconds.
const TIME_UNITS: [(&[&str], f64); 5] = [
    (&["ms", "millisecond"], 0.001),
    (&["s", "sec", "second"], 1.0),
    (&["min", "m", "minute"], 60.0),
    (&["h", "hr", "hour"], 3600.0),
    (&["day", "d"], 86_400.0),
];
/// The units of work that are no typo, even in a job that did not count them.
const USUAL_UNITS: [&str; 5] = ["epoch", "step", "batch", "request", "cell"];
/// What stands between a size and its unit, in the spellings that reports use.
const PER: [&str; 5] = ["/", " per ", " an ", " a ", " each "];

/// The most growth that passes: `[KIND=]SIZE[/UNIT]`.
#[derive(Clone, Debug, PartialEq)]
pub struct GrowthLimit {
    /// None for all growth, whatever its cause.
    pub memory: Option<Memory>,
    /// How fast.
    pub rate: GrowthRate,
}

/// A size for each epoch, unit of time or unit of work: `SIZE[/UNIT]`.
#[derive(Clone, Debug, PartialEq)]
pub struct GrowthRate {
    /// The size.
    pub bytes: u64,
    /// The unit as it was written, or `epoch`. Only a report can say what it means, since a job may call
    /// its unit of work anything.
    pub unit: String,
}

/// How far a job may exceed its baseline.
#[derive(Clone, Debug, PartialEq)]
pub enum Tolerance {
    /// Each figure may be larger by this part of itself.
    Part(f64),
    /// All findings together may grow faster by this much.
    Rate(GrowthRate),
}

impl GrowthRate {
    /// Refuses a unit that is neither a usual one nor the one that this job counted.
    pub fn check_unit(&self, report: &Report) -> Result<(), String> {
        let counted = report.work.as_ref().map(|work| work.unit.as_str());
        let mut known = USUAL_UNITS.into_iter().chain(counted);
        if seconds_in_unit(&self.unit).is_some() || known.any(|word| is_form_of(&self.unit, word)) {
            return Ok(());
        }
        let work = counted.unwrap_or("step");
        Err(format!(
            "growth cannot be per {:?}, which this job did not count; write /epoch, /{work}, /s, /min, /h or /day",
            self.unit
        ))
    }

    /// How many of the report's epochs, or of the windows that stand in for them, make one unit.
    pub(crate) fn epochs_per_unit(&self, report: &Report) -> Result<f64, Uncertainty> {
        if let Some(work) = report.work.as_ref().filter(|work| is_form_of(&self.unit, &work.unit)) {
            return if work.per_epoch > 0.0 { Ok(1.0 / work.per_epoch) } else { Err(Uncertainty::NoWork) };
        }
        match seconds_in_unit(&self.unit) {
            Some(seconds) if report.epochs.seconds > 0.0 => Ok(seconds / report.epochs.seconds),
            Some(_) => Err(Uncertainty::Inconclusive),
            None if !is_form_of(&self.unit, "epoch") => Err(Uncertainty::UnitNotCounted),
            // No growth at all is the same limit in any unit.
            None if report.epochs.source == EpochSource::Time && self.bytes > 0 => Err(Uncertainty::NoEpochs),
            None => Ok(1.0),
        }
    }
}

impl FromStr for GrowthLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((kind, rate)) = text.split_once('=').filter(|(kind, _)| !kind.contains('/')) else {
            return Ok(Self { memory: None, rate: text.parse()? });
        };
        let kind = kind.trim();
        let memory = kind.parse().map_err(|hint| format!("{kind:?} is no kind of memory; {hint}"))?;
        Ok(Self { memory: Some(memory), rate: rate.parse()? })
    }
}

impl FromStr for GrowthRate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = figure_alone(text);
        let (size, unit) = PER.iter().find_map(|per| text.split_once(per)).unwrap_or((&text, "epoch"));
        let (bytes, unit) = (parse_size(size)?, unit.trim());
        if unit.chars().next().is_none_or(|first| first.is_ascii_digit()) {
            return Err(format!(
                "growth cannot be per {unit:?}; name one unit, such as /epoch, /step, /request, /s or /h"
            ));
        }
        Ok(Self { bytes, unit: unit.to_owned() })
    }
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_bare_number = text.parse().is_ok_and(|number: f64| number != 0.0);
        let tolerance = match text.strip_suffix('%').map(|percent| percent.trim().parse::<f64>()) {
            Some(Ok(percent)) if (0.0..f64::INFINITY).contains(&percent) => Some(Self::Part(percent / 100.0)),
            None if !is_bare_number => text.parse().ok().map(Self::Rate),
            _ => None,
        };
        tolerance.ok_or_else(|| "write a percentage such as 20%, or a size such as 1MiB or 1KiB/step".into())
    }
}

/// Reads a size, also one that was copied from a report, such as `+13.5 MiB ± 200 KiB`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = figure_alone(text);
    if text.starts_with(['-', '−']) {
        return Err(format!("{text:?} is negative; the lowest limit is 0"));
    }
    leakscan_protocol::parse_size(text.strip_prefix('+').unwrap_or(&text).as_bytes())
        .ok_or_else(|| format!("{text:?} is not a size; write 4096, 512k, 1MiB or 1.5MB"))
}

/// The length of a unit of time such as `s`, `min` or `hours`, in seconds.
pub fn seconds_in_unit(unit: &str) -> Option<f64> {
    let found = TIME_UNITS.iter().find(|(names, _)| names.iter().any(|name| is_form_of(unit, name)));
    found.map(|&(_, seconds)| seconds)
}

/// Drops what comes along when a figure is copied from a sentence: its error bar, brackets, punctuation and
/// unusual spaces.
fn figure_alone(text: &str) -> String {
    let words: Vec<&str> = text.split('±').take(1).flat_map(str::split_whitespace).collect();
    words.join(" ").trim_start_matches('(').trim_end_matches([')', '.', ',', ';', ':']).to_owned()
}

/// Whether `written` is that word or its plural, in any letter case.
fn is_form_of(written: &str, word: &str) -> bool {
    let (written, word) = (written.to_lowercase(), word.to_lowercase());
    matches!(written.strip_prefix(&word), Some("" | "s" | "es"))
        || word.strip_suffix('y').is_some_and(|stem| written.strip_prefix(stem) == Some("ies"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate_of(bytes: u64, unit: &str) -> GrowthRate {
        GrowthRate { bytes, unit: unit.into() }
    }

    #[test]
    fn a_limit_has_a_kind_a_size_and_a_unit() {
        let pinned = GrowthLimit { memory: Some(Memory::Pinned), rate: rate_of(1_500_000, "Hour") };
        assert_eq!("Pinned = 1.5 MB / Hour".parse(), Ok(pinned));
        assert_eq!("512k".parse(), Ok(GrowthLimit { memory: None, rate: rate_of(512 << 10, "epoch") }));
        for bad in ["", "-1", "−1 KiB/s", "1MiB/", "1MiB/2h", "gpu=1", "heap=", "1,5MB", "++1"] {
            assert!(bad.parse::<GrowthLimit>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_rate_can_be_copied_from_any_view() {
        for text in ["+2 MiB/epoch", "+2 MiB/epoch ± 200 KiB", "(+2\u{a0}MiB/epoch).", "2 MiB an epoch"] {
            assert_eq!(text.parse(), Ok(rate_of(2 << 20, "epoch")), "{text}");
        }
        assert_eq!("512 B per mini batch".parse(), Ok(rate_of(512, "mini batch")));
    }

    #[test]
    fn a_bare_number_is_no_tolerance() {
        let rate = |bytes, unit| Tolerance::Rate(rate_of(bytes, unit));
        let wanted = [Tolerance::Part(0.5), rate(1024, "step"), rate(0, "epoch")];
        assert_eq!(["50 %", "1k/step", "0"].map(str::parse), wanted.map(Ok));
        for bad in ["20", "0.2", "-5%", "inf%", "nan%"] {
            assert!(bad.parse::<Tolerance>().is_err(), "{bad}");
        }
    }
}
