//! `leakscan report`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ValueEnum, ValueHint};

use super::reading::Reading;
use crate::output::{self, Destination};
use leakscan_views::pages::{self, Detail};
use leakscan_views::text::Screen;
use leakscan_views::{folded, html, json, markdown, pprof, text};

const EXAMPLES: &str = "\
Examples:
  leakscan report trace.bin
  leakscan report node-*.bin                                  one job on several machines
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
    /// Show whole call stacks in text and Markdown
    #[arg(long)]
    stacks: bool,
    /// Quote no source code
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    reading: Reading,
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
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let destination = Destination::new(args.output.as_deref())?;
    ensure!(
        !(matches!(args.format, Format::Html | Format::Pprof) && destination.is_terminal()),
        "this format is not for a terminal; name a file for it with -o"
    );
    args.reading.all = args.all;
    let report = args.reading.analyze(&args.traces)?;
    let page =
        || pages::report(&report, Detail { all: args.all, stacks: args.stacks, source: !args.no_source });
    let bytes = match args.format {
        Format::Text => text::render(&page(), destination.screen()).into_bytes(),
        Format::Json => json::render(&report)?.into_bytes(),
        Format::Markdown => markdown::render(&page()).into_bytes(),
        Format::Html => html::render(&report, !args.no_source)?.into_bytes(),
        Format::Pprof => pprof::render(&report)?,
        Format::Folded => folded::render(&report).into_bytes(),
    };
    destination.write(&bytes)?;
    Ok(ExitCode::SUCCESS)
}

/// Says on stderr what a finished trace shows, in a few lines.
pub fn print_verdict(trace: &Path) {
    match Reading::default().analyze(&[trace.to_owned()]) {
        Ok(report) => {
            let summary = text::render(&pages::summary(&report, trace), Screen::of(io::stderr()));
            let _ = write!(io::stderr(), "{summary}");
        }
        Err(error) => output::tell(format_args!("{error:#}")),
    }
}
