//! `leakscan holders`.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueHint;
use leakscan_collector::request_look;
use leakscan_trace::Ending;
use leakscan_views as views;

use super::analysis_args::AnalysisArgs;
use crate::output::Destination;
use crate::spinner;
use crate::traces::{self, RootState};

/// As for `leakscan check`.
const CANNOT_TELL: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  leakscan holders trace.bin   while the job runs, on its machine and in its container";

/// Ask a running job who holds its memory now
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The trace that the job is writing
    #[arg(value_hint = ValueHint::FilePath)]
    trace: PathBuf,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

pub fn run_holders(mut args: Args) -> Result<ExitCode> {
    args.analysis.to_options()?;
    let (path, shown) = (&args.trace, args.trace.display());
    let file = File::open(path).map_err(|error| traces::explain_read_error(path, error.into()))?;
    let answer = match spinner::with_spinner("looking", || request_look(&file)) {
        Ok(Some(answer)) => answer,
        Ok(None) => bail!("{shown}: the job ended before the look did; try: leakscan report {shown}"),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("{shown}: the job is another user's")
        }
        Err(_) => {
            let trace = traces::load_trace(path)?;
            if trace.ending != Ending::Running && RootState::of(&trace) == RootState::Ended {
                bail!(
                    "{shown}: the job has ended, so it cannot look; `leakscan report` shows what it found earlier"
                );
            }
            bail!(
                "{shown}: no collector here is writing this file; run this on the job's machine ({}), in its \
                 container, and on the file itself rather than a copy",
                trace.run.host
            )
        }
    };
    args.analysis.all = true;
    let report = args.analysis.analyze_traces(std::slice::from_ref(path))?;
    let stdout = Destination::new(None)?;
    stdout.write(
        views::render_text(&views::holders_page(&report, answer.sentences), stdout.screen()).as_bytes(),
    )?;
    Ok(if answer.has_looked { ExitCode::SUCCESS } else { ExitCode::from(CANNOT_TELL) })
}
