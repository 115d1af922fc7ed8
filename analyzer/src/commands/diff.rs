//! `leakscan diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ValueEnum, ValueHint};
use leakscan_gate::Comparison;
use leakscan_views as views;

use super::analysis_args::AnalysisArgs;
use crate::output::Destination;
use crate::traces;

const EXAMPLES: &str = "\
Examples:
  leakscan diff before.bin after.bin
  leakscan diff trace.bin.1 trace.bin                       an earlier run against the latest
  leakscan diff baseline.json trace.bin --format markdown   to paste into a pull request";

/// Say what was fixed, what is new and what changed between two runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The earlier run: a trace or a saved JSON report
    #[arg(value_hint = ValueHint::FilePath)]
    before: PathBuf,
    /// The later run: a trace or a saved JSON report
    #[arg(value_hint = ValueHint::FilePath)]
    after: PathBuf,
    /// The form of the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file in place of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

pub fn run_diff(args: Args) -> Result<ExitCode> {
    let destination = Destination::new(args.output.as_deref())?;
    let (before, after) =
        (args.analysis.read_or_analyze(&args.before)?, args.analysis.read_or_analyze(&args.after)?);
    let comparison = Comparison::new(&before, &after);
    let shown = match args.format {
        Format::Text => views::render_text(&views::diff_page(&comparison), destination.screen()),
        Format::Json => {
            [&before, &after].into_iter().for_each(|report| traces::print_gaps(report, ""));
            views::render_diff_json(&comparison)?
        }
        Format::Markdown => views::render_markdown(&views::diff_page(&comparison)),
    };
    destination.write(shown.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
