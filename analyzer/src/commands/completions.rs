//! `leakscan completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::Destination;

const EXAMPLES: &str = "\
Examples:
  source <(leakscan completions bash)
  leakscan completions zsh > ~/.zfunc/_leakscan
  leakscan completions fish > ~/.config/fish/completions/leakscan.fish";

/// Print a script that completes leakscan's commands in a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run_completions(args: Args) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "leakscan", &mut script);
    Destination::new(None)?.write(&script)?;
    Ok(ExitCode::SUCCESS)
}
