//! The flags and steps that every command shares to get from traces to a report.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueHint;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use leakscan_analysis::{Analysis, EpochSource, Named, Options, Report, RunPoint};
use leakscan_protocol::LABEL_BYTES;
use leakscan_trace::{Ending, Trace};

use crate::{input_files, output, spinner, traces};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Analysis")]
pub struct AnalysisArgs {
    /// Where epochs come from [default: the best source recorded]
    #[arg(long, value_name = "SOURCE", value_parser = epoch_sources())]
    epochs: Option<EpochSource>,
    /// Leave out the first N epochs [default: found from the data]
    #[arg(long, value_name = "N")]
    warmup: Option<u64>,
    /// Leave out what comes before this epoch, or before a time such as 90s, 5min or 1.5h
    #[arg(long, value_name = "AT", value_parser = parse_run_point)]
    from: Option<RunPoint>,
    /// Leave out what comes after this epoch or time
    #[arg(long, value_name = "AT", value_parser = parse_run_point)]
    to: Option<RunPoint>,
    /// Leave out growth that matches this file's leak:PATTERN rules
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    suppress: Vec<PathBuf>,
    /// Count code whose path contains this as your own, even if it is installed
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    own_code: Vec<String>,
    /// Count code whose path contains this as a library's, and blame its caller
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    library_code: Vec<String>,
    /// Judge only the stretch whose markers have this label
    #[arg(long, value_name = "TEXT", conflicts_with = "epochs")]
    label: Option<String>,
    /// Set by the commands that list survivors.
    #[arg(skip)]
    pub all: bool,
    /// Set by `report --all-stacks`.
    #[arg(skip)]
    pub every_stack: bool,
}

fn epoch_sources() -> impl TypedValueParser<Value = EpochSource> {
    PossibleValuesParser::new(EpochSource::ALL.iter().map(|source| source.name()))
        .try_map(|name| name.parse())
}

/// Reads a time such as `90s` or `1.5 h`.
pub fn parse_seconds(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    Some(number.trim().parse::<f64>().ok()? * leakscan_gate::seconds_in_unit(unit.trim())?)
}

/// Reads `12` or `epoch 12`, or a time such as `90s` or `1.5 h`.
fn parse_run_point(text: &str) -> Result<RunPoint, &'static str> {
    let text = text.trim().to_lowercase();
    let epoch = text.trim_start_matches("epoch").trim_start().parse().ok();
    match (epoch, parse_seconds(&text)) {
        (Some(0), _) => Err("epochs are counted from 1; for the start of the run, write 0s"),
        (Some(epoch), _) => Ok(RunPoint::Epoch(epoch)),
        (None, Some(seconds @ 0.0..)) => Ok(RunPoint::Seconds(seconds)),
        _ => Err("write an epoch's number, or a time with its unit such as 90s, 5min or 1.5h"),
    }
}

impl AnalysisArgs {
    pub fn to_options(&self) -> Result<Options> {
        let is_empty = match (self.from, self.to) {
            (Some(RunPoint::Epoch(from)), Some(RunPoint::Epoch(to))) => from > to,
            (Some(RunPoint::Seconds(from)), Some(RunPoint::Seconds(to))) => from >= to,
            _ => false,
        };
        ensure!(!is_empty, "--from must come before --to");
        let label_bytes = self.label.as_ref().map_or(0, String::len);
        ensure!(
            label_bytes <= LABEL_BYTES,
            "--label has {label_bytes} bytes, and a trace keeps at most {LABEL_BYTES} of a label"
        );
        let mut options = Options {
            epochs: self.label.as_ref().map_or(self.epochs, |_| Some(EpochSource::Api)),
            warmup: self.warmup,
            from: self.from,
            to: self.to,
            all: self.all,
            every_stack: self.every_stack,
            own_code: self.own_code.clone(),
            library_code: self.library_code.clone(),
            ..Options::default()
        };
        for path in &self.suppress {
            options.suppressions.extend(input_files::read_suppressions(path)?);
        }
        Ok(options)
    }

    /// Reports on the traces of one job.
    pub fn analyze_traces(&self, paths: &[PathBuf]) -> Result<Report> {
        let options = self.to_options()?;
        let mut analysis = Analysis::new(&options);
        let mut runs = Vec::new();
        let mut ending_notices = Vec::new();
        for path in paths {
            let mut trace = self.load_narrowed(path)?;
            // A repeated run is recognised by its content, so that a copy is caught as well as a link.
            let run = (trace.run.clone(), trace.processes.first().cloned());
            if let Some((_, first)) = runs.iter().find(|(known, _)| *known == run) {
                output::print_message(format_args!(
                    "{}: left out, as the same run as {first}",
                    path.display()
                ));
                continue;
            }
            runs.push((run, path.display()));
            ending_notices.extend(traces::ending_notice(path, &trace.ending));
            spinner::with_spinner("analysing", || {
                leakscan_symbols::resolve_missing(&mut trace);
                analysis.add(&trace)
            })
            .with_context(|| path.display().to_string())?;
        }
        let mut report = spinner::with_spinner("analysing", || {
            analysis.finish_with_sources(&leakscan_views::read_source_file)
        });
        traces::replace_ending_notices(&mut report, ending_notices);
        Ok(report)
    }

    /// Reads a saved report, or makes one from a trace.
    pub fn read_or_analyze(&self, path: &Path) -> Result<Report> {
        if !input_files::is_report(path) {
            return self.analyze_traces(&[path.to_owned()]);
        }
        if self.from.is_some() || self.to.is_some() {
            let remark = "a saved report is used as it was saved; --from and --to apply only to traces";
            output::print_message(format_args!("{}: {remark}", path.display()));
        }
        input_files::read_report(path)
    }

    pub fn has_label(&self) -> bool {
        self.label.is_some()
    }

    /// Applies `--label`.
    pub fn narrow_to_label(&self, trace: &mut Trace) -> Result<()> {
        let Some(label) = &self.label else { return Ok(()) };
        if traces::keep_labelled(trace, label) {
            return Ok(());
        }
        let recorded = trace.slices.iter().filter_map(|slice| Some(slice.marker.as_ref()?.label.as_str()));
        match recorded.filter(|start| !start.is_empty() && label.starts_with(start)).map(str::len).max() {
            Some(bytes) if bytes < label.len() => bail!(
                "no marker has the label {label:?}, but one has its first {bytes} bytes; long labels are cut when they are recorded"
            ),
            _ => bail!("no marker has the label {label:?}; `leakscan report` lists the labels"),
        }
    }

    fn load_narrowed(&self, path: &Path) -> Result<Trace> {
        let mut trace = traces::load_trace(path)?;
        self.narrow_to_label(&mut trace).with_context(|| path.display().to_string())?;
        // What the job does after a labelled stretch is of no concern.
        if self.label.is_some() && trace.ending == Ending::Running {
            trace.ending = Ending::Closed;
        }
        Ok(trace)
    }
}
