//! The values of `--max-growth` and `--tolerance`.

use std::str::FromStr;

use leakscan_analysis::Memory;

const SECONDS_IN: [(&[&str], f64); 4] = [
    (&["s", "sec", "second"], 1.0),
    (&["min", "m", "minute"], 60.0),
    (&["h", "hr", "hour"], 3600.0),
    (&["day", "d"], 86_400.0),
];

/// The most growth that passes: `[KIND=]SIZE[/UNIT]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GrowthLimit {
    /// None for all growth, whatever its cause.
    pub memory: Option<Memory>,
    /// The size.
    pub bytes: u64,
    /// None for an epoch.
    pub period: Option<TimeUnit>,
}

/// A unit of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeUnit {
    /// Its short name, such as `min`.
    pub name: &'static str,
    /// Its length.
    pub seconds: f64,
}

/// How far a job may exceed its baseline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// Each known finding may grow by this part more.
    Part(f64),
    /// All findings together may grow by this many bytes more in an epoch.
    Bytes(u64),
}

impl FromStr for GrowthLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rate) =
            text.split_once('=').map_or((None, text), |(kind, rate)| (Some(kind.trim()), rate));
        let memory =
            |kind: &str| kind.parse().map_err(|hint| format!("{kind:?} is no kind of memory; {hint}"));
        let (amount, unit) = rate.split_once('/').unwrap_or((rate, "epoch"));
        Ok(Self {
            memory: kind.map(memory).transpose()?,
            bytes: parse_size(amount)?,
            period: parse_time_unit(&unit.trim().to_ascii_lowercase())?,
        })
    }
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_bare_number = text.parse().is_ok_and(|number: f64| number != 0.0);
        let tolerance = match text.strip_suffix('%').map(|percent| percent.trim().parse::<f64>()) {
            Some(Ok(percent)) if (0.0..f64::INFINITY).contains(&percent) => Some(Self::Part(percent / 100.0)),
            None if !is_bare_number => parse_size(text).ok().map(Self::Bytes),
            _ => None,
        };
        tolerance.ok_or_else(|| "write a percentage such as 20%, or a size with its unit such as 1MiB".into())
    }
}

fn parse_size(text: &str) -> Result<u64, String> {
    leakscan_protocol::parse_size(text.as_bytes())
        .ok_or_else(|| format!("{:?} is not a size; write 4096, 512k, 1MiB or 1.5MB", text.trim()))
}

fn parse_time_unit(unit: &str) -> Result<Option<TimeUnit>, String> {
    match SECONDS_IN.iter().find(|(names, _)| names.contains(&unit)) {
        Some(&(names, seconds)) => Ok(Some(TimeUnit { name: names[0], seconds })),
        None if unit == "epoch" => Ok(None),
        None => Err(format!("growth cannot be per {unit:?}; write /epoch, /s, /min, /h or /day")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_has_a_kind_a_size_and_a_unit() {
        let period = Some(TimeUnit { name: "h", seconds: 3600.0 });
        let pinned = GrowthLimit { memory: Some(Memory::Pinned), bytes: 1_500_000, period };
        assert_eq!("Pinned = 1.5 MB / Hour".parse(), Ok(pinned));
        assert_eq!("512k/epoch".parse(), Ok(GrowthLimit { memory: None, bytes: 512 << 10, period: None }));
        for bad in ["", "-1", "1MiB/", "1MiB/week", "gpu=1", "heap=", "1,5MB"] {
            assert!(bad.parse::<GrowthLimit>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_bare_number_is_no_tolerance() {
        let wanted = [Tolerance::Part(0.5), Tolerance::Bytes(1024), Tolerance::Bytes(0)];
        assert_eq!(["50 %", "1k", "0"].map(str::parse), wanted.map(Ok));
        for bad in ["20", "0.2", "-5%", "inf%", "nan%"] {
            assert!(bad.parse::<Tolerance>().is_err(), "{bad}");
        }
    }
}
