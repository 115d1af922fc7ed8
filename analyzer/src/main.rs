//! The `leakscan` command: `commands` has one file for each subcommand.

mod commands;
mod output;
mod progress;
mod saved;
mod shim_file;
mod traces;

use std::process::ExitCode;

use clap::Parser;

/// Bad usage or unreadable input. Clap uses the same code.
const TROUBLE: u8 = 2;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(|error| {
        output::tell(format_args!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}
