//! `leakscan collect`: the collector that the shim starts under a bare preload.

use std::os::fd::{FromRawFd, OwnedFd};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use leakscan_collector::{Recorder, RecordingOptions, Root, refuse};
use leakscan_protocol::LISTENER_FD;

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// The process that the run begins with. An older shim does not say.
    root: Option<u32>,
}

pub fn run_collect(args: Args) -> Result<ExitCode> {
    // SAFETY: it only asks whether the descriptor is open.
    let is_open = unsafe { libc::fcntl(LISTENER_FD, libc::F_GETFD) } != -1;
    ensure!(is_open, "this command is only for the shim to start");
    // SAFETY: it is open, and this program has not opened anything yet, so it was inherited.
    let listener = unsafe { OwnedFd::from_raw_fd(LISTENER_FD) };
    let root = Root::of_listener(&listener, args.root)?;
    let options =
        RecordingOptions::from_environment(None).and_then(|options| options.check().map(|()| options));
    match options.and_then(|options| Recorder::create(options, root.pid)) {
        Ok(recorder) => drop(recorder.record(listener, root)),
        Err(error) => refuse(&listener, &format!("{error:#}")),
    }
    Ok(ExitCode::SUCCESS)
}
