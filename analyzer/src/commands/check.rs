//! `leakscan check`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueHint;
use leakscan_analysis::Report;
use leakscan_gate::{GrowthLimit, Outcome, Tolerance};
use leakscan_views as views;

use super::analysis_args::AnalysisArgs;
use crate::output::Destination;
use crate::traces;

const OVER_THE_LIMIT: u8 = 1;
const CANNOT_TELL: u8 = 3;

const EXAMPLES: &str = "\
Exit codes:
  0  passed
  1  over the limit
  2  bad usage or unreadable input
  3  cannot tell: too short a run, a unit that the job did not count, lost events, an unfinished trace,
     a job killed while rising, or an error bar astride the limit

Examples:
  leakscan check trace.bin                        fail if the verdict is growing
  leakscan check trace.bin --max-growth 1MiB      per epoch
  leakscan check trace.bin --max-growth 1KiB/step --max-peak 8GiB
  leakscan check trace.bin --max-growth 100MiB/h --max-growth pinned=0
  leakscan check trace.bin --baseline baseline.json --junit memory.xml";

/// Fail when a job grows too fast or too large, for CI
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The job's trace, or one for each machine or rank
    #[arg(value_name = "TRACE", required = true, value_hint = ValueHint::FilePath)]
    traces: Vec<PathBuf>,
    /// The most growth that passes: per epoch, per unit of work as in 1KiB/step, or per s, min, h or day as
    /// in 100MiB/h. Put heap=, python=, mapping= or pinned= first to limit one kind of memory. Can be repeated
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    max_growth: Vec<GrowthLimit>,
    /// The most memory that the job may hold at any moment
    #[arg(long, value_name = "SIZE", value_parser = leakscan_gate::parse_size)]
    max_peak: Option<u64>,
    /// Accept the growth and size in this saved JSON report or trace, and fail on what is new or worse
    #[arg(long, value_name = "REPORT.json", value_hint = ValueHint::FilePath)]
    baseline: Option<PathBuf>,
    /// How much worse than the baseline passes: a percentage of each figure, or more growth in all, as in
    /// 1KiB/step
    #[arg(long, value_name = "AMOUNT", default_value = "20%", requires = "baseline")]
    tolerance: Tolerance,
    /// Write the outcome to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Append the outcome to this file as Markdown, as $GITHUB_STEP_SUMMARY expects
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

pub fn run_check(args: Args) -> Result<ExitCode> {
    let file = |path: &Option<PathBuf>| path.as_deref().map(|path| Destination::new(Some(path))).transpose();
    let (junit_file, summary_file) = (file(&args.junit)?, file(&args.summary)?);
    let baseline = args.baseline.as_deref().map(|path| read_baseline(&args.analysis, path)).transpose()?;
    let report = args.analysis.analyze_traces(&args.traces)?;

    let tolerated = if let Tolerance::Rate(rate) = &args.tolerance { Some(rate) } else { None };
    for rate in args.max_growth.iter().map(|limit| &limit.rate).chain(tolerated) {
        rate.check_unit(&report).map_err(anyhow::Error::msg)?;
    }

    let limits = args.max_growth.iter().map(|limit| leakscan_gate::check_growth_limit(&report, limit));
    let mut results: Vec<_> = limits.collect();
    results.extend(args.max_peak.map(|limit| leakscan_gate::check_peak_limit(&report, limit)));
    if let Some(baseline) = &baseline {
        results.extend(leakscan_gate::check_baseline(&report, baseline, &args.tolerance));
    }
    if results.is_empty() {
        results.push(leakscan_gate::check_verdict(&report));
    }

    let page = views::check_page(&report, &results);
    let stdout = Destination::new(None)?;
    stdout.write(views::render_text(&page, stdout.screen()).as_bytes())?;
    if let Some(file) = junit_file {
        file.write(views::render_junit(&report, &results).as_bytes())?;
    }
    if let Some(file) = summary_file {
        file.append(format!("\n{}", views::render_markdown(&page)).as_bytes())?;
    }
    Ok(match leakscan_gate::worst_outcome(&results) {
        Outcome::Pass => ExitCode::SUCCESS,
        Outcome::Fail => ExitCode::from(OVER_THE_LIMIT),
        Outcome::CannotTell(_) => ExitCode::from(CANNOT_TELL),
    })
}

fn read_baseline(analysis: &AnalysisArgs, path: &Path) -> Result<Report> {
    let baseline = analysis.read_or_analyze(path)?;
    let problem = "this baseline is of a run too short to show what grows; save one of a longer run";
    ensure!(leakscan_gate::has_trend(&baseline), "{}: {problem}", path.display());
    traces::print_gaps(&baseline, &format!("the baseline {} is incomplete: ", path.display()));
    Ok(baseline)
}
