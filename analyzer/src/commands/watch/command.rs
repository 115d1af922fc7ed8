//! Runs the command of `--on-growth`. Its text is the user's alone: facts reach it as variables and on stdin.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use leakscan_analysis::Report;
use leakscan_views as views;
use rustix::fs::{MemfdFlags, memfd_create};

use super::Messages;
use super::alerts::Alert;
use super::follower::JobOrigin;

/// How long a run holds up the next, or the end of the watch. It is never killed: it may be writing a checkpoint.
const PATIENCE: Duration = Duration::from_secs(10);
/// So much of the end of its output is shown.
const OUTPUT_BYTES: u64 = 2048;
const OUTPUT_LINES: usize = 8;

pub struct GrowthCommand {
    text: String,
    queue: Sender<Run>,
    runner: JoinHandle<()>,
}

struct Run {
    alert: Alert,
    command: Command,
    input: String,
}

impl GrowthCommand {
    pub fn new(text: String, messages: Messages) -> Self {
        let (queue, runs) = mpsc::channel();
        let runner =
            thread::spawn(move || runs.into_iter().for_each(|run| run_with_patience(run, &messages)));
        Self { text, queue, runner }
    }

    /// Returns at once.
    pub fn run(&self, alert: Alert, report: &Report, origin: JobOrigin) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        // In a group of its own, Ctrl-C on the watch does not reach it.
        command.args(["-c", &self.text]).process_group(0).env("LEAKSCAN_TRACE", &origin.trace);
        for (name, value) in variables(alert, report, origin.pid) {
            match value {
                Some(value) => command.env(name, views::escape_for_terminal(&value)),
                None => command.env_remove(name),
            };
        }
        let _ = self.queue.send(Run { alert, command, input: views::render_live_json(report)? });
        Ok(())
    }

    /// Waits for the runs that are under way, within [`PATIENCE`].
    pub fn finish(self) {
        drop(self.queue);
        let _ = self.runner.join();
    }
}

fn variables(alert: Alert, report: &Report, pid: Option<u32>) -> [(&'static str, Option<String>); 11] {
    let forecast = report.forecast.as_ref();
    let blame = report.findings.first().and_then(|finding| finding.blame.as_ref());
    [
        ("LEAKSCAN_EVENT", Some(alert.name().to_owned())),
        ("LEAKSCAN_VERDICT", Some(report.verdict.to_string())),
        ("LEAKSCAN_RUNNING", Some(u8::from(report.running).to_string())),
        ("LEAKSCAN_PID", pid.map(|pid| pid.to_string())),
        ("LEAKSCAN_MEMORY_BYTES", report.end.as_ref().map(|end| end.bytes.to_string())),
        ("LEAKSCAN_LIMIT_BYTES", report.limit.map(|limit| limit.bytes.to_string())),
        ("LEAKSCAN_GROWTH_BYTES_PER_SECOND", Some((report.growth.bytes_per_hour / 3600).to_string())),
        ("LEAKSCAN_SECONDS_TO_LIMIT", forecast.map(|forecast| format!("{:.0}", forecast.seconds_left))),
        ("LEAKSCAN_FILE", blame.and_then(|frame| frame.file.clone())),
        ("LEAKSCAN_LINE", blame.and_then(|frame| Some(frame.line?.to_string()))),
        ("LEAKSCAN_FUNCTION", blame.map(|frame| frame.function.clone())),
    ]
}

fn run_with_patience(run: Run, messages: &Messages) {
    let name = format!("--on-growth ({})", run.alert.name());
    let (ended, awaited) = mpsc::channel::<()>();
    let (own_name, own_messages) = (name.clone(), messages.clone());
    thread::spawn(move || {
        // A pipe would kill the command with SIGPIPE once the watch has gone.
        let output = tempfile::tempfile().ok();
        let outcome = match run_to_its_end(run, output.as_ref()) {
            Ok(status) if status.success() => "the command has run".to_owned(),
            Ok(status) => format!("the command failed ({status}); the watch goes on"),
            Err(error) => format!("cannot run the command: {error}; the watch goes on"),
        };
        let lines = output.and_then(|file| last_lines(file).ok()).unwrap_or_default();
        lines.into_iter().chain([outcome]).for_each(|line| own_messages.say(format!("{own_name}: {line}")));
        drop(ended);
    });
    if awaited.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        let seconds = PATIENCE.as_secs();
        messages.say(format!("{name}: the command is still running after {seconds} s, and is left to run"));
    }
}

fn run_to_its_end(Run { mut command, input, .. }: Run, output: Option<&File>) -> io::Result<ExitStatus> {
    // Unlike a pipe, a file takes it all though the command never reads it.
    let mut stdin = File::from(memfd_create("leakscan-update", MemfdFlags::CLOEXEC)?);
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let stream = || output.map_or(Ok(Stdio::null()), |file| file.try_clone().map(Stdio::from));
    command.stdin(stdin).stdout(stream()?).stderr(stream()?).status()
}

/// Leaves the file's position alone, since the command's children may still be writing there.
fn last_lines(file: File) -> io::Result<Vec<String>> {
    let size = file.metadata()?.len();
    let mut bytes = vec![0; size.min(OUTPUT_BYTES) as usize];
    file.read_exact_at(&mut bytes, size.saturating_sub(OUTPUT_BYTES))?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().collect();
    Ok(lines[lines.len().saturating_sub(OUTPUT_LINES)..].iter().map(|&line| line.to_owned()).collect())
}
