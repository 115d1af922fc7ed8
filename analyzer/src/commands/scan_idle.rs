//! `leakscan scan-idle`: the helper that a collector starts to look at a process that is asleep.

use std::process::ExitCode;

use anyhow::Result;
use leakscan_collector::scan_idle_process;

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    pid: u32,
    /// Where that process describes its Python.
    runtime: usize,
}

pub fn run_scan_idle(args: Args) -> Result<ExitCode> {
    scan_idle_process(args.pid, args.runtime).map(|()| ExitCode::SUCCESS)
}
