//! `leakscan watch`.

mod follower;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use clap::ValueHint;
use leakscan_analysis::Report;
use leakscan_views as views;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::analysis_args::AnalysisArgs;
use crate::output::Destination;
use follower::{Follower, Update};

const EXAMPLES: &str = "\
Examples:
  leakscan watch trace.bin                 the job's curve and what grows, until it ends or you press q
  leakscan watch trace.bin >> memory.log   one line whenever there is news";

/// How soon the screen shows an update.
const KEY_WAIT: Duration = Duration::from_millis(200);

/// Follow a running job
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The trace that the job is writing
    #[arg(value_hint = ValueHint::FilePath)]
    trace: PathBuf,
    /// Print lines even on a terminal
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

pub fn run_watch(args: Args) -> Result<ExitCode> {
    let mut follower = Follower::open(&args.trace, args.analysis)?;
    let has_screen = io::stdout().is_terminal()
        && io::stdin().is_terminal()
        && env::var_os("TERM").is_some_and(|term| term != "dumb");
    let last = match follower.next_update()? {
        Update::Ended(report) => Some(report),
        Update::Running(first) if args.plain || !has_screen => print_lines(first, follower)?,
        Update::Running(first) => {
            let shown = ratatui::try_init()
                .map_err(Into::into)
                .and_then(|screen| show_full_screen(screen, first, follower));
            // This fails only once the terminal is gone.
            let _ = ratatui::try_restore();
            shown?
        }
    };
    if let Some(report) = last {
        let stdout = Destination::new(None)?;
        stdout.write(
            views::render_text(&views::summary_page(&report, &args.trace), stdout.screen()).as_bytes(),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the final report, or none if the reader left first.
fn print_lines(mut report: Report, mut follower: Follower) -> Result<Option<Report>> {
    loop {
        match io::stdout().write_all(views::render_live_line(&report).as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(None),
            written => written.context("cannot write to stdout")?,
        }
        report = match follower.next_update()? {
            Update::Running(report) => report,
            Update::Ended(report) => return Ok(Some(report)),
        };
    }
}

/// Returns the final report, or none if the user quit first.
fn show_full_screen(
    mut screen: DefaultTerminal,
    mut report: Report,
    mut follower: Follower,
) -> Result<Option<Report>> {
    // A long trace takes seconds to analyse, and keys must not wait for that.
    let (sender, updates) = mpsc::sync_channel(0);
    thread::spawn(move || while sender.send(follower.next_update()).is_ok() {});
    let mut is_stale = true;
    loop {
        if is_stale {
            screen.draw(|frame| views::draw_live_screen(frame, &report))?;
        }
        is_stale = event::poll(KEY_WAIT)?;
        if is_stale && is_quit(&event::read()?) {
            return Ok(None);
        }
        match updates.try_recv() {
            Err(TryRecvError::Empty) => {}
            update => match update?? {
                Update::Running(newer) => (report, is_stale) = (newer, true),
                Update::Ended(last) => return Ok(Some(last)),
            },
        }
    }
}

fn is_quit(event: &Event) -> bool {
    event.as_key_press_event().is_some_and(|key| match key.code {
        KeyCode::Char('c') => key.modifiers == KeyModifiers::CONTROL,
        code => code == KeyCode::Char('q') || code == KeyCode::Esc,
    })
}
