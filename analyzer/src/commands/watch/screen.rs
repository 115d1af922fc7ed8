//! The full screen.

use std::env;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use anyhow::Result;
use leakscan_analysis::Report;
use leakscan_views as views;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use ratatui::crossterm::{cursor, execute, terminal};

use super::Event;
use crate::output;

/// How soon the screen shows an update.
const KEY_WAIT: Duration = Duration::from_millis(200);

pub fn is_available() -> bool {
    io::stdout().is_terminal()
        && io::stdin().is_terminal()
        && env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Shows the running job. Returns the event that ended that, or none if the user quit first.
pub fn show(first: Report, events: &Receiver<Event>) -> Result<Option<Event>> {
    let mut messages = Vec::new();
    let shown = ratatui::try_init()
        .map_err(Into::into)
        .and_then(|screen| draw_until_end(screen, first, events, &mut messages));
    restore();
    messages.into_iter().for_each(output::print_message);
    shown
}

/// Does nothing unless the full screen is shown.
pub fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(false) {
        // These fail only once the terminal is gone.
        let _ = ratatui::try_restore();
        let _ = execute!(io::stdout(), cursor::Show);
    }
}

fn draw_until_end(
    mut screen: DefaultTerminal,
    mut report: Report,
    events: &Receiver<Event>,
    messages: &mut Vec<String>,
) -> Result<Option<Event>> {
    let mut is_stale = true;
    loop {
        if is_stale {
            screen
                .draw(|frame| views::draw_live_screen(frame, &report, messages.last().map(String::as_str)))?;
        }
        is_stale = event::poll(KEY_WAIT)?;
        if is_stale && is_quit(&event::read()?) {
            return Ok(None);
        }
        loop {
            match events.try_recv() {
                Err(TryRecvError::Empty) => break,
                event => match event? {
                    Event::Report(newer) if newer.running => report = *newer,
                    Event::Message(message) => messages.push(message),
                    ending => return Ok(Some(ending)),
                },
            }
            is_stale = true;
        }
    }
}

fn is_quit(event: &event::Event) -> bool {
    event.as_key_press_event().is_some_and(|key| match key.code {
        KeyCode::Char('c') => key.modifiers == KeyModifiers::CONTROL,
        code => code == KeyCode::Char('q') || code == KeyCode::Esc,
    })
}
