//! The `leakscan` command: `commands` has one file for each subcommand.

mod commands;
mod input_files;
mod output;
mod shim_file;
mod spinner;
mod traces;

use std::process::ExitCode;

use clap::Parser;

/// Bad usage or unreadable input. Clap uses the same code.
const BAD_INPUT: u8 = 2;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(|error| {
        output::print_message(format_args!("{error:#}"));
        ExitCode::from(BAD_INPUT)
    })
}
