//! The command line. Each subcommand is a module with its `Args` and a function that runs it.

mod analysis_args;
mod attach;
mod check;
mod collect;
mod completions;
mod diff;
mod holders;
mod metric_labels;
mod report;
mod run;
mod scan_idle;
mod shim_path;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  leakscan run python train.py                 record a job in trace.bin
  leakscan attach 4242 --duration 10min        record a job that is already running
  leakscan report trace.bin                    is it growing, and at which line?
  leakscan diff before.bin after.bin           did the fix work?
  leakscan check trace.bin --max-growth 1MiB   fail a CI job that grows more each epoch";

/// Finds what makes a long job's memory grow
#[derive(Parser)]
#[command(name = "leakscan", version, max_term_width = 110, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Attach(attach::Args),
    Report(report::Args),
    Check(check::Args),
    Diff(diff::Args),
    Watch(watch::Args),
    Holders(holders::Args),
    ShimPath(shim_path::Args),
    Completions(completions::Args),
    Collect(collect::Args),
    ScanIdle(scan_idle::Args),
}

impl Cli {
    /// An error is bad usage or unreadable input.
    pub fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Run(args) => run::run_and_record(args),
            Command::Attach(args) => attach::run_attach(args),
            Command::ShimPath(args) => shim_path::run_shim_path(args),
            Command::Collect(args) => collect::run_collect(args),
            Command::Report(args) => report::run_report(args),
            Command::Check(args) => check::run_check(args),
            Command::Diff(args) => diff::run_diff(args),
            Command::Watch(args) => watch::run_watch(args),
            Command::Holders(args) => holders::run_holders(args),
            Command::ScanIdle(args) => scan_idle::run_scan_idle(args),
            Command::Completions(args) => completions::run_completions(args),
        }
    }
}
