//! `leakscan run`.

mod signals;

use std::env;
use std::ffi::{CStr, OsStr, OsString};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use leakscan_collector::{
    Finished, Recorder, RecordingOptions, Root, listen, parse_interval, trace_file, untraced_reason,
};
use leakscan_protocol::variables::{self, RunAddress};
use leakscan_trace::{Mode, Untraced};

use crate::{output, shim_file};
use signals::Signals;

// Clap turns `{n}` into a line break, unless an escape that shows nothing stands inside it.
const EXAMPLES: &str = "\
Examples:
  leakscan run python train.py
  leakscan run --holders -o before.bin python train.py --epochs 10
  leakscan run -o 'trace.%r.bin' torchrun --nproc-per-node 4 train.py
  leakscan run --exact --epoch-pattern 'round {\x1b[0mn}' ./simulate";

const PATTERN_HELP: &str =
    "Begin an epoch at printed lines like this, where {\x1b[0mn} is the number and * any text";

/// Run a command and record its memory
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The trace; %h is the host, %p the pid and %r the rank [default: trace.bin]
    #[arg(short, long, value_name = "FILE")]
    output: Option<OsString>,
    /// Record every allocation
    #[arg(long, conflicts_with = "sample")]
    exact: bool,
    /// Record one allocation for every SIZE bytes, in place of adapting to the load
    #[arg(long, value_name = "SIZE", value_parser = parse_interval)]
    sample: Option<u64>,
    /// Look for who holds what grows from the start, not only once growth is plain
    #[arg(long)]
    holders: bool,
    #[arg(long, value_name = "PATTERN", help = PATTERN_HELP)]
    epoch_pattern: Option<String>,
    /// Begin an epoch at each call of this Python function
    #[arg(long, value_name = "NAME")]
    epoch_function: Option<String>,
    /// Put nothing into Python: no small objects, framework epochs or holders
    #[arg(long)]
    no_inject: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    fn to_options(&self) -> Result<RecordingOptions> {
        let base = RecordingOptions::from_environment(
            self.exact.then_some(Mode::Exact).or(self.sample.map(Mode::Fixed)),
        )?;
        let options = RecordingOptions {
            output: self.output.clone().unwrap_or(base.output),
            mode: base.mode,
            holders: if self.holders { Some(true) } else { base.holders },
            inject: !self.no_inject && base.inject,
            cuda: base.cuda,
            epoch_pattern: self.epoch_pattern.clone().unwrap_or(base.epoch_pattern),
            epoch_function: self.epoch_function.clone().unwrap_or(base.epoch_function),
        };
        options.check().map(|()| options)
    }
}

pub fn run_and_record(args: Args) -> Result<ExitCode> {
    let options = args.to_options()?;
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    // The job matters more than its trace, so it runs whatever goes wrong with that.
    let not_tracing = |error: &anyhow::Error| output::print_message(format_args!("not tracing: {error:#}"));
    let listener = prepare_environment(&mut command, &options).inspect_err(not_tracing);
    trace_file::await_earlier(&trace_file::expand(&options.output, std::process::id()));

    let signals = Signals::block_for(&mut command);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(mut error) => {
            if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM))
            {
                // Taking this process's place needs no descriptor and no new process. The shim finds no run.
                if listener.is_ok() {
                    not_tracing(
                        &anyhow::Error::new(error).context("cannot start the command beside leakscan"),
                    );
                }
                error = command.exec();
            }
            output::print_message(format_args!("cannot run {}: {error}", args.command[0].display()));
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    let forwarding = match signals.forward_to(child.id()) {
        Ok(forwarding) => forwarding,
        Err(error) => {
            if listener.map(drop).is_ok() {
                not_tracing(&anyhow::Error::new(error).context("cannot start a thread"));
            }
            signals.forward_until_exit(child.id())
        }
    };
    let recorded = listener.ok().and_then(|listener| {
        record_command(options, listener, child.id(), &args.command).inspect_err(not_tracing).ok()
    });
    forwarding.until_exit();

    if let Some((path, finished)) = recorded {
        finished.untold_failure().inspect(|failure| output::print_message(failure));
        if path.is_file() {
            super::report::print_verdict(&path);
        }
    }
    // The command is reaped last, so that its status can still be collected after a crash above.
    Ok(ExitCode::from(signals::code_of(child.wait().context("cannot wait for the command")?)))
}

/// Opens the run's socket, and gives the command the environment that leads the shim to it.
fn prepare_environment(command: &mut Command, options: &RecordingOptions) -> Result<OwnedFd> {
    let name = |name: &CStr| OsStr::from_bytes(name.to_bytes()).to_owned();
    let mut environment: Vec<_> =
        options.variables().into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let ranks = variables::RANKS.into_iter().filter_map(|rank| Some((name(rank), env::var_os(name(rank))?)));
    environment.extend(ranks);
    let variable = |wanted: &CStr| {
        environment.iter().find(|(known, _)| *known == name(wanted)).map(|(_, value)| value.as_bytes())
    };
    let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    let address = RunAddress::new(rustix::system::uname().nodename().to_bytes(), variable, random);
    let (listener, preload) =
        (listen(&address).context("cannot open a local socket")?, preload_list(&shim_file::shim_path()?));

    for (name, value) in &environment {
        _ = if value.is_empty() { command.env_remove(name) } else { command.env(name, value) };
    }
    command.env("LD_PRELOAD", preload).env(name(variables::RUN), OsStr::from_bytes(address.as_bytes()));
    command.env(name(variables::BINARY), env::current_exe()?);
    Ok(listener)
}

/// The shim, then whatever the user preloads, less any other shim.
fn preload_list(shim: &Path) -> OsString {
    let existing = env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = existing.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    let others = others.filter(|other| !other.is_empty() && Path::new(other).file_name() != shim.file_name());
    [shim.as_os_str()].into_iter().chain(others).collect::<Vec<_>>().join(OsStr::new(":"))
}

fn record_command(
    options: RecordingOptions,
    listener: OwnedFd,
    pid: u32,
    command: &[OsString],
) -> Result<(PathBuf, Finished)> {
    let mut recorder = Recorder::create(options, pid)?;
    if !recorder.remark.is_empty() {
        output::print_message(std::mem::take(&mut recorder.remark));
    }
    let untraced = find_program(&command[0]).and_then(|program| untraced_reason(&program));
    if let Some(reason) = untraced {
        let cause = if reason == Untraced::Static { "statically linked" } else { "setuid or setgid" };
        output::print_message(format_args!(
            "{} is {cause}, so only its total memory is recorded",
            command[0].display()
        ));
    }
    let command = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    Ok((
        recorder.path().to_owned(),
        recorder.record(listener, Root { pid, command, untraced, awaits_close: false })?,
    ))
}

fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let is_runnable =
        |file: &PathBuf| file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(is_runnable)
}
