//! `leakscan diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ValueEnum, ValueHint};

use super::reading::Reading;
use crate::output::Destination;
use leakscan_gate::compare::Comparison;
use leakscan_views::{json, markdown, pages, text};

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
    reading: Reading,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let destination = Destination::new(args.output.as_deref())?;
    let (before, after) = (args.reading.report_in(&args.before)?, args.reading.report_in(&args.after)?);
    let comparison = Comparison::new(&before, &after);
    let shown = match args.format {
        Format::Text => text::render(&pages::diff::page(&comparison), destination.screen()),
        Format::Json => json::render(&json::diff(&comparison))?,
        Format::Markdown => markdown::render(&pages::diff::page(&comparison)),
    };
    destination.write(shown.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
