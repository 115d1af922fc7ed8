//! `leakscan report`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ValueEnum, ValueHint};
use leakscan_views::{self as views, Detail, Screen};

use super::analysis_args::AnalysisArgs;
use super::metric_labels::MetricLabels;
use crate::output::{self, Destination};
use crate::traces;

const EXAMPLES: &str = "\
Examples:
  leakscan report trace.bin
  leakscan report node-*.bin                                  one job on several machines
  leakscan report trace.bin --from 10 --to 1.5h               one part of the run
  leakscan report trace.bin --format html -o report.html
  leakscan report trace.bin --format json -o baseline.json    for `leakscan check --baseline`
  leakscan report trace.bin --own-code site-packages/mylib    blame lines in an installed package";

/// Say whether a job grows, and at which lines
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The job's trace, or one for each machine or rank
    #[arg(value_name = "TRACE", required = true, value_hint = ValueHint::FilePath)]
    traces: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file in place of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add every surviving allocation by call stack, growing or not, and shorten no list
    #[arg(long)]
    all: bool,
    /// Like --all, but never sum small stacks by line. The output can take hundreds of megabytes
    #[arg(long)]
    all_stacks: bool,
    /// Show whole call stacks in text and Markdown
    #[arg(long)]
    stacks: bool,
    /// Quote no source code
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    labels: MetricLabels,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Html,
    Markdown,
    Pprof,
    Folded,
    Prometheus,
}

pub fn run_report(mut args: Args) -> Result<ExitCode> {
    let destination = Destination::new(args.output.as_deref())?;
    ensure!(
        !(matches!(args.format, Format::Html | Format::Pprof) && destination.is_terminal()),
        "this format is not for a terminal; name a file for it with -o"
    );
    let labels = args.labels.checked(matches!(args.format, Format::Prometheus), "--format prometheus")?;
    args.all |= args.all_stacks;
    (args.analysis.all, args.analysis.every_stack) = (args.all, args.all_stacks);
    let mut report = args.analysis.analyze_traces(&args.traces)?;
    if matches!(args.format, Format::Json) && !args.all_stacks {
        views::shrink_for_json(&mut report)?;
    }
    let page = || {
        views::report_page(&report, Detail { all: args.all, stacks: args.stacks, source: !args.no_source })
    };
    if matches!(args.format, Format::Json | Format::Pprof | Format::Folded) {
        traces::print_gaps(&report, "");
    }
    if let Format::Folded = args.format {
        views::folded_stacks_note(&report).into_iter().for_each(output::print_message);
    }
    let bytes = match args.format {
        Format::Text => views::render_text(&page(), destination.screen()).into_bytes(),
        Format::Json => views::render_json(&report, !args.no_source)?.into_bytes(),
        Format::Markdown => views::render_markdown(&page()).into_bytes(),
        Format::Html => views::render_html(&report, !args.no_source)?.into_bytes(),
        Format::Pprof => views::render_pprof(&report)?,
        Format::Folded => views::render_folded(&report).into_bytes(),
        Format::Prometheus => views::render_prometheus(&report, &labels)?.into_bytes(),
    };
    match args.format {
        // A collector may read the file at any moment.
        Format::Prometheus => destination.write_at_once(&bytes)?,
        _ => destination.write(&bytes)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Says on stderr what a finished trace shows, in a few lines.
pub fn print_verdict(trace: &Path) {
    match AnalysisArgs::default().analyze_traces(&[trace.to_owned()]) {
        Ok(report) => {
            let summary =
                views::render_text(&views::summary_page(&report, trace), Screen::for_stream(io::stderr()));
            let _ = write!(io::stderr(), "{summary}");
        }
        Err(error) => output::print_message(format_args!("{error:#}")),
    }
}
