//! What the user asked of a recording.

use std::env;
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use leakscan_printed_epochs::Pattern;
use leakscan_protocol::{FixedText, Settings, parse_size, variables};
use leakscan_trace::Mode;

const EXACT: &str = "LEAKSCAN_EXACT";
const SAMPLE: &str = "LEAKSCAN_SAMPLE";
const HOLDERS: &str = "LEAKSCAN_HOLDERS";
const INJECT: &str = "LEAKSCAN_INJECT";
const CUDA: &str = "LEAKSCAN_CUDA";
const EPOCH_PATTERN: &str = "LEAKSCAN_EPOCH_PATTERN";
const EPOCH_FUNCTION: &str = "LEAKSCAN_EPOCH_FUNCTION";
const TEXT_BYTES: usize = 256;

/// The settings of a recording. Each has a variable, which is how a bare preload gives it.
#[derive(Clone, Debug)]
pub struct RecordingOptions {
    /// The trace's name, before `%h`, `%p` and `%r` are filled in.
    pub output: OsString,
    /// Which allocations are recorded.
    pub mode: Mode,
    /// Whether to look for who holds the memory. None to look only when growth is plain.
    pub holders: Option<bool>,
    /// Whether anything may be injected into Python.
    pub inject: bool,
    /// Whether CUDA's pinned memory is followed.
    pub cuda: bool,
    /// The pattern of the user's progress lines, or empty.
    pub epoch_pattern: String,
    /// The Python function that begins an epoch, or empty.
    pub epoch_function: String,
}

pub(crate) fn os_str(name: &CStr) -> &OsStr {
    OsStr::from_bytes(name.to_bytes())
}

/// Reads a sampling interval.
pub fn parse_interval(text: &str) -> Result<u64> {
    match parse_size(text.as_bytes()) {
        Some(bytes @ 1..=0x100_0000_0000) => Ok(bytes),
        Some(_) => bail!("the interval must be between 1 byte and 1 TiB"),
        None => bail!("not a size; write it like 4096, 512k or 1MiB"),
    }
}

/// An empty variable counts as unset.
fn read_variable(name: &str) -> String {
    env::var_os(name).unwrap_or_default().to_string_lossy().into_owned()
}

fn read_switch(name: &str, default: bool) -> Result<bool> {
    let value = read_variable(name);
    variables::parse_switch(value.as_bytes(), default)
        .with_context(|| format!("{name}={value}: set it to 1 or 0"))
}

impl RecordingOptions {
    /// Reads the variables. A mode from a flag takes the place of theirs.
    pub fn from_environment(mode: Option<Mode>) -> Result<Self> {
        let output = env::var_os(os_str(variables::OUTPUT)).filter(|name| !name.is_empty());
        Ok(Self {
            output: output.unwrap_or_else(|| "trace.bin".into()),
            mode: mode.map_or_else(Self::mode_from_environment, Ok)?,
            holders: (!read_variable(HOLDERS).trim().is_empty())
                .then(|| read_switch(HOLDERS, false))
                .transpose()?,
            inject: read_switch(INJECT, true)?,
            cuda: read_switch(CUDA, true)?,
            epoch_pattern: read_variable(EPOCH_PATTERN),
            epoch_function: read_variable(EPOCH_FUNCTION),
        })
    }

    fn mode_from_environment() -> Result<Mode> {
        Ok(match (read_switch(EXACT, false)?, read_variable(SAMPLE).as_str()) {
            (true, "") => Mode::Exact,
            (false, "") => Mode::Adaptive,
            (true, _) => bail!("{EXACT} and {SAMPLE} are both set; choose one"),
            (false, size) => Mode::Fixed(parse_interval(size).with_context(|| format!("{SAMPLE}={size}"))?),
        })
    }

    /// Refuses settings that cannot work.
    pub fn check(&self) -> Result<()> {
        for (name, value) in [(EPOCH_PATTERN, &self.epoch_pattern), (EPOCH_FUNCTION, &self.epoch_function)] {
            ensure!(value.len() <= TEXT_BYTES, "{name} is longer than {TEXT_BYTES} bytes");
        }
        if let (false, Err(error)) =
            (self.epoch_pattern.is_empty(), Pattern::parse(self.epoch_pattern.as_bytes()))
        {
            bail!("{EPOCH_PATTERN} {}", error.message());
        }
        for (name, wanted) in
            [(HOLDERS, self.holders == Some(true)), (EPOCH_FUNCTION, !self.epoch_function.is_empty())]
        {
            ensure!(self.inject || !wanted, "{name} needs injection, which {INJECT} turns off");
        }
        Ok(())
    }

    /// The variables that give these options, for ranks that start runs of their own. Unset ones
    /// are empty.
    pub fn variables(&self) -> Vec<(&'static OsStr, OsString)> {
        let only = |wanted: bool, value: &str| OsString::from(if wanted { value } else { "" });
        let sample = if let Mode::Fixed(bytes) = self.mode { bytes.to_string() } else { String::new() };
        vec![
            (os_str(variables::OUTPUT), self.output.clone()),
            (EXACT.as_ref(), only(self.mode == Mode::Exact, "1")),
            (SAMPLE.as_ref(), sample.into()),
            (HOLDERS.as_ref(), self.holders.map_or("", |is_on| if is_on { "1" } else { "0" }).into()),
            (INJECT.as_ref(), only(!self.inject, "0")),
            (CUDA.as_ref(), only(!self.cuda, "0")),
            (EPOCH_PATTERN.as_ref(), self.epoch_pattern.clone().into()),
            (EPOCH_FUNCTION.as_ref(), self.epoch_function.clone().into()),
        ]
    }

    /// The switches that are off and so leave a kind of memory out, as the trace stores them.
    pub(crate) fn switched_off(&self) -> impl Iterator<Item = (String, String)> {
        let off = [(INJECT, self.inject), (CUDA, self.cuda)].into_iter().filter(|(_, is_on)| !is_on);
        off.map(|(name, _)| (name.into(), "0".into()))
    }

    pub(crate) fn to_settings(&self, trace: &Path) -> Settings {
        Settings {
            exact: (self.mode == Mode::Exact).into(),
            inject: self.inject.into(),
            cuda: self.cuda.into(),
            interval: if let Mode::Fixed(bytes) = self.mode { bytes } else { 0 },
            epoch_pattern: FixedText::of(&[self.epoch_pattern.as_bytes()]),
            epoch_function: FixedText::of(&[self.epoch_function.as_bytes()]),
            trace_path: FixedText::of(&[trace.as_os_str().as_bytes()]),
        }
    }
}
