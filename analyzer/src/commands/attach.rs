//! `leakscan attach`.

mod interrupts;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueHint;
use leakscan_attach::{Descendants, Process, Progress, Refusal, Shim, run_as_job};
use leakscan_collector::{AttachedJob, Recorder, RecordingOptions, Remote, Root, listen, parse_interval};
use leakscan_protocol::variables::RunAddress;
use leakscan_trace::{Mode, Untraced};
use leakscan_views::{self as views, Detail};

use super::analysis_args::{AnalysisArgs, parse_seconds};
use crate::output::{self, Destination};
use crate::shim_file;
use interrupts::Interrupts;

/// How long the first process gets to come to a safe moment.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often to look for new processes, and to see whether the job has ended.
const PERIOD: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Examples:
  leakscan attach 4242 --duration 10min
  leakscan attach 4242 --holders -o day-two.bin   until Ctrl-C, or until the job ends
  sudo leakscan attach \"$(docker inspect -f '{{.State.Pid}}' trainer)\"";

/// Record a job that is already running
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The job's first process; all that descend from it are recorded too
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i32::MAX as i64))]
    pid: u32,
    /// The trace; %h is the host and %p the pid [default: trace.bin]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<OsString>,
    /// Stop after this long, such as 30s or 10min [default: at Ctrl-C, or when the job ends]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Look for who holds what grows from the start, not only once growth is plain
    #[arg(long)]
    holders: bool,
    /// Record every allocation
    #[arg(long, conflicts_with = "sample")]
    exact: bool,
    /// Record one allocation for every SIZE bytes, in place of adapting to the load
    #[arg(long, value_name = "SIZE", value_parser = parse_interval)]
    sample: Option<u64>,
    /// Put nothing into Python: no small objects, framework epochs or holders
    #[arg(long)]
    no_inject: bool,
}

/// A bare number is seconds, as for `sleep`.
fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().or_else(|| parse_seconds(text));
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|it| !it.is_zero()).ok_or("write a time above zero, such as 30s, 10min or 1.5h")
}

impl Args {
    fn to_options(&self) -> Result<RecordingOptions> {
        let base = RecordingOptions::from_environment(
            self.exact.then_some(Mode::Exact).or(self.sample.map(Mode::Fixed)),
        )?;
        ensure!(
            base.epoch_pattern.is_empty() && base.epoch_function.is_empty(),
            "LEAKSCAN_EPOCH_PATTERN and LEAKSCAN_EPOCH_FUNCTION work only from a job's start; unset them to attach"
        );
        let options = RecordingOptions {
            output: self.output.clone().unwrap_or(base.output),
            holders: if self.holders { Some(true) } else { base.holders },
            inject: !self.no_inject && base.inject,
            ..base
        };
        options.check().map(|()| options)
    }
}

pub fn run_attach(args: Args) -> Result<ExitCode> {
    let (options, pid) = (args.to_options()?, args.pid);
    let cannot = || format!("cannot attach to process {pid}");
    let root = Process::open(pid).and_then(|root| root.check().map(|()| root)).with_context(cannot)?;
    let address =
        RunAddress::new(b"", |_| None, std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()));
    let (shim, listener) = prepare_for(&root, &address).with_context(cannot)?;
    // No earlier trace is moved aside for a job that turns out to have no room for the shim.
    root.load_shim(&shim, PATIENCE).with_context(cannot)?;

    let interrupts = Interrupts::catch()?;
    let (remote, orders) = Remote::connect();
    let job = AttachedJob { user: root.user(), age: root.age(), root_folder: root.root_folder() };
    let mut recorder = Recorder::create_attached(options, pid, job, orders)?;
    if !recorder.remark.is_empty() {
        output::print_message(std::mem::take(&mut recorder.remark));
    }
    let path = recorder.path().to_owned();
    let record = move || recorder.record(listener, Root::attached(pid));
    let collector = std::thread::Builder::new().name("collector".into()).spawn(record)?;

    let attached = root.attach(&shim, address, PATIENCE);
    let mut job = Descendants::new(root, shim, address);
    if attached.is_ok() {
        let until =
            args.duration.map_or("Ctrl-C".into(), |time| format!("{} s have passed", time.as_secs_f64()));
        output::print_message(format_args!(
            "recording process {pid} in {}, until {until} or the job ends",
            path.display()
        ));
        let end = args.duration.and_then(|duration| Instant::now().checked_add(duration));
        let left = || end.map_or(PERIOD, |end| end.saturating_duration_since(Instant::now()).min(PERIOD));
        let goes_on = || !left().is_zero() && !interrupts.has_come() && !collector.is_finished();
        while goes_on() {
            job.attach_new(goes_on, |pid, progress| tell_collector(&remote, pid, progress));
            std::thread::sleep(left());
        }
    }
    drop(remote);
    let finished = collector.join().map_err(|_| anyhow!("the collector failed"));
    for (pid, refusal) in job.detach_all() {
        output::print_message(format_args!(
            "process {pid} is no longer recorded, but its calls still pass through the shim: {refusal}"
        ));
    }
    let failure = finished??.untold_failure();
    attached.with_context(cannot)?;
    failure.inspect(|failure| output::print_message(failure));
    if path.is_file() {
        let (report, stdout) = (AnalysisArgs::default().analyze_traces(&[path])?, Destination::new(None)?);
        let page = views::report_page(&report, Detail { all: false, stacks: false, source: true });
        stdout.write(views::render_text(&page, stdout.screen()).as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A shim that the job can load, and the run's socket where the job can reach it.
fn prepare_for(job: &Process, address: &RunAddress) -> Result<(Shim, OwnedFd)> {
    let is_at_home = job.root_folder().is_none() && job.user() == rustix::process::geteuid().as_raw();
    let program = shim_file::own_program()?;
    let prepare = || {
        let shim = if is_at_home { shim_file::shim_path() } else { shim_file::public_shim_path(&program) }?;
        Ok((shim.into_os_string().into_vec(), listen(address).context("cannot open a local socket")?))
    };
    // SAFETY: no thread has been started yet.
    let (shim, listener) = unsafe { run_as_job(job, prepare) }?;
    Ok((job.shim_at(OsString::from_vec(shim).into(), shim_file::SHIM), listener))
}

fn tell_collector(remote: &Remote, pid: u32, progress: Progress) {
    match progress {
        Progress::ForkIsNext => remote.expect_fork(pid),
        Progress::Failed(Refusal::Static) => remote.add_untraced(pid, Untraced::Static),
        Progress::Failed(Refusal::OtherUser(_) | Refusal::OtherRights) => {
            remote.add_untraced(pid, Untraced::Privileged)
        }
        Progress::Failed(_) => remote.add_untraced(pid, Untraced::Unknown),
    }
}
