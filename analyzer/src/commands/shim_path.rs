//! `leakscan shim-path`.

use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;

use crate::output::Destination;
use crate::shim_file;

/// Print the path of a library to preload
#[derive(clap::Args)]
#[command(after_help = "Example:\n  LD_PRELOAD=$(leakscan shim-path) python train.py")]
pub struct Args {}

pub fn run_shim_path(_: Args) -> Result<ExitCode> {
    Destination::new(None)?.write(&[shim_file::shim_path()?.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
