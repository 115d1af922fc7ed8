//! `leakscan watch`.
//!
//! One thread follows the traces, and gives each report to the metrics and the alerts. The main thread only
//! shows them, so a terminal or a pipe that is stuck holds up nothing else.

mod alerts;
mod command;
mod followed;
mod follower;
mod metrics_server;
mod screen;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use clap::{ValueEnum, ValueHint};
use leakscan_analysis::Report;
use leakscan_views::{self as views, Screen};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::analysis_args::{AnalysisArgs, parse_seconds};
use super::metric_labels::MetricLabels;
use crate::output;
use alerts::Alerts;
use command::GrowthCommand;
use follower::Follower;
use metrics_server::MetricsServer;

const EXAMPLES: &str = "\
Examples:
  leakscan watch trace.bin                              the job's curve and what grows, until it ends
  leakscan watch node-1.bin node-2.bin >> memory.log    one line whenever there is news
  leakscan watch trace.bin --format json                the same, for a script
  leakscan watch trace.bin --metrics 127.0.0.1:9184     for Prometheus
  leakscan watch trace.bin --on-growth ./checkpoint.sh";

/// While so many events wait to be shown, news of the running job is dropped.
const BACKLOG: usize = 16;

/// Follow a running job, serve its metrics, and act when it grows
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The trace that the job is writing or will write, or one for each machine or rank
    #[arg(value_name = "TRACE", required = true, value_hint = ValueHint::FilePath)]
    traces: Vec<PathBuf>,
    /// The form of the updates
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Print lines even on a terminal
    #[arg(long)]
    plain: bool,
    /// Stay when the job ends, and follow the next run that takes these names
    #[arg(long)]
    keep_watching: bool,
    /// Serve Prometheus metrics at /metrics on this address
    #[arg(long, value_name = "ADDRESS:PORT")]
    metrics: Option<String>,
    #[command(flatten)]
    labels: MetricLabels,
    /// Run this shell command when the verdict turns to growing, and again when the memory limit is near
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    on_growth: Option<String>,
    /// The limit is near when it is this far off, as in 30min [default: 15min, or half the job's age if less]
    #[arg(long, value_name = "TIME", value_parser = parse_notice, requires = "on_growth")]
    near_limit: Option<f64>,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

fn parse_notice(text: &str) -> Result<f64, &'static str> {
    parse_seconds(text)
        .filter(|&seconds| seconds >= 0.0)
        .ok_or("write a time with its unit, such as 30min or 1h")
}

/// What the main thread is told.
enum Event {
    /// The job so far or, once it is no longer running, its final report.
    Report(Box<Report>),
    Message(String),
    /// Always the last.
    Done(Result<()>),
}

/// Sends a sentence to the user, unless the output is stuck.
#[derive(Clone)]
struct Messages(SyncSender<Event>);

impl Messages {
    fn say(&self, message: String) {
        let _ = self.0.try_send(Event::Message(message));
    }
}

pub fn run_watch(args: Args) -> Result<ExitCode> {
    exit_on_signals()?;
    let (sender, events) = mpsc::sync_channel(BACKLOG);
    let messages = Messages(sender.clone());
    let labels = args.labels.checked(args.metrics.is_some(), "--metrics")?;
    let mut printer = Printer {
        format: args.format,
        traces: args.traces.iter().map(|path| path.as_os_str()).collect::<Vec<_>>().join(" ".as_ref()).into(),
        is_needed: args.metrics.is_none() && args.on_growth.is_none(),
        is_closed: false,
    };
    let follower = Follower::new(args.traces, args.analysis, args.keep_watching, messages.clone())?;
    let server = args.metrics.map(|address| MetricsServer::start(&address, labels)).transpose()?;
    let command = args.on_growth.map(|text| GrowthCommand::new(text, messages));
    thread::spawn(move || {
        let outcome = follow(follower, server, command.as_ref(), args.near_limit, &sender);
        command.into_iter().for_each(GrowthCommand::finish);
        let _ = sender.send(Event::Done(outcome));
    });
    let has_screen = args.format == Format::Text && !args.plain && screen::is_available();
    printer.show(&events, has_screen).map(|()| ExitCode::SUCCESS)
}

fn follow(
    mut follower: Follower,
    server: Option<MetricsServer>,
    command: Option<&GrowthCommand>,
    near_limit: Option<f64>,
    events: &SyncSender<Event>,
) -> Result<()> {
    let mut alerts = Alerts::new(near_limit);
    while let Some(report) = follower.next_report()? {
        if let Some(server) = &server {
            server.publish(&report)?;
        }
        if let Some(command) = command {
            for alert in alerts.due(&report) {
                command.run(alert, &report, follower.job_origin())?;
            }
        }
        // Either fails only when the output is stuck or gone.
        if report.running {
            let _ = events.try_send(Event::Report(report.into()));
        } else {
            let _ = events.send(Event::Report(report.into()));
        }
    }
    Ok(())
}

/// The first process of a container would ignore these signals, and elsewhere they would leave the terminal raw.
fn exit_on_signals() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).context("cannot handle signals")?;
    thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            screen::restore();
            process::exit(128 + signal);
        }
    });
    Ok(())
}

struct Printer {
    format: Format,
    /// As on a command line.
    traces: PathBuf,
    /// Nothing else was asked for, so the watch ends when nobody reads its output.
    is_needed: bool,
    is_closed: bool,
}

impl Printer {
    fn show(&mut self, events: &Receiver<Event>, has_screen: bool) -> Result<()> {
        let mut next = None;
        while !(self.is_closed && self.is_needed) {
            match next.take().map_or_else(|| events.recv(), Ok)? {
                Event::Report(report) if report.running && has_screen => match screen::show(*report, events)?
                {
                    None => break,
                    ending => next = ending,
                },
                Event::Report(report) => self.print(&report)?,
                Event::Message(message) => output::print_message(message),
                Event::Done(outcome) => return outcome,
            }
        }
        Ok(())
    }

    fn print(&mut self, report: &Report) -> Result<()> {
        if self.is_closed {
            return Ok(());
        }
        let text = match self.format {
            Format::Json => views::render_live_json(report)?,
            Format::Text if report.running => views::render_live_line(report),
            Format::Text => views::render_text(
                &views::summary_page(report, &self.traces),
                Screen::for_stream(io::stdout()),
            ),
        };
        let Err(error) = io::stdout().write_all(text.as_bytes()) else { return Ok(()) };
        self.is_closed = true;
        match error.kind() {
            ErrorKind::BrokenPipe => {}
            _ if self.is_needed => return Err(error).context("cannot write to stdout"),
            _ => output::print_message(format_args!("cannot write to stdout: {error}; the watch goes on")),
        }
        Ok(())
    }
}
