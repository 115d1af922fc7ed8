//! The flags and steps that every command shares to get from traces to a report.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::ValueHint;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use leakscan_analysis::{Analysis, EpochSource, NoticeKind, Options, Report};
use leakscan_trace::{Ending, Trace};

use crate::traces::{self, LoadedTrace};
use crate::{input_files, output, spinner};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Analysis")]
pub struct AnalysisArgs {
    /// Where epochs come from [default: the best source recorded]
    #[arg(long, value_name = "SOURCE", value_parser = epoch_sources())]
    epochs: Option<EpochSource>,
    /// Leave out the first N epochs [default: found from the data]
    #[arg(long, value_name = "N")]
    warmup: Option<u64>,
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
}

fn epoch_sources() -> impl TypedValueParser<Value = EpochSource> {
    PossibleValuesParser::new(EpochSource::ALL.iter().map(|source| source.name()))
        .try_map(|name| name.parse())
}

impl AnalysisArgs {
    pub fn to_options(&self) -> Result<Options> {
        let mut options = Options {
            epochs: self.label.as_ref().map_or(self.epochs, |_| Some(EpochSource::Api)),
            warmup: self.warmup,
            all: self.all,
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
        let mut running = Vec::new();
        for path in paths {
            let LoadedTrace { mut trace, is_running } = self.load_narrowed(path)?;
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
            if trace.ending != Ending::Closed {
                running.push(is_running);
            }
            spinner::with_spinner("analysing", || {
                leakscan_symbols::resolve_missing(&mut trace);
                analysis.add(&trace)
            })
            .with_context(|| path.display().to_string())?;
        }
        let mut report = spinner::with_spinner("analysing", || analysis.finish());
        if running.iter().all(|&is_running| is_running) {
            for notice in report.notices.iter_mut().filter(|notice| notice.kind == NoticeKind::Cut) {
                notice.text = "The job is still running; this is what it has recorded so far.".to_owned();
            }
        }
        Ok(report)
    }

    /// Reads a saved report, or makes one from a trace.
    pub fn read_or_analyze(&self, path: &Path) -> Result<Report> {
        if input_files::is_report(path) {
            input_files::read_report(path)
        } else {
            self.analyze_traces(&[path.to_owned()])
        }
    }

    /// Applies `--label`.
    pub fn narrow_to_label(&self, trace: &mut Trace) -> Result<()> {
        match &self.label {
            Some(label) if !traces::keep_labelled(trace, label) => {
                bail!("no marker has the label {label:?}; `leakscan report` lists the labels")
            }
            _ => Ok(()),
        }
    }

    fn load_narrowed(&self, path: &Path) -> Result<LoadedTrace> {
        let mut loaded = traces::load_trace(path)?;
        self.narrow_to_label(&mut loaded.trace).with_context(|| path.display().to_string())?;
        // What the job does after a labelled stretch is of no concern.
        if self.label.is_some() && loaded.is_running {
            loaded.trace.ending = Ending::Closed;
        }
        Ok(loaded)
    }
}
