//! Lays text out in lines of a given width. It escapes the control characters of all text.

use std::env;
use std::io::IsTerminal;
use std::os::fd::AsFd;

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::escape;

const NARROWEST: usize = 40;
/// For files and pipes, and for terminals so wide that a full line is hard to read.
const WIDEST: usize = 120;

/// What the text is written for.
#[derive(Clone, Copy, Debug)]
pub struct Screen {
    width: usize,
    colour: bool,
}

impl Screen {
    /// For a file: no colour, and the full width.
    pub const FILE: Self = Self { width: WIDEST, colour: false };

    /// For stdout or stderr. Honours `COLUMNS`, `NO_COLOR` and `TERM=dumb`.
    pub fn for_stream(stream: impl IsTerminal + AsFd) -> Self {
        let terminal_width = || terminal_size::terminal_size_of(&stream).map(|(width, _)| width.0.into());
        let columns = env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|&width| width > 0);
        let colour = stream.is_terminal()
            && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { width: terminal_width().or(columns).unwrap_or(WIDEST).clamp(NARROWEST, WIDEST), colour }
    }
}

/// The columns that text takes once its control characters are escaped.
pub fn width_of(text: &str) -> usize {
    escape::for_terminal(text).width()
}

/// Builds the text line by line. No line is wider than the screen or ends in spaces.
pub struct Lines {
    screen: Screen,
    text: String,
    column: usize,
}

impl Lines {
    pub fn new(screen: Screen) -> Self {
        Self { screen, text: String::new(), column: 0 }
    }

    pub fn width(&self) -> usize {
        self.screen.width
    }

    /// Where the current line ends.
    pub fn column(&self) -> usize {
        self.column
    }

    /// Writes text at the column `start`. Text that does not fit there goes on in lines of its own
    /// at `indent`, and is broken between words only if it must be.
    pub fn write_at(&mut self, start: usize, indent: usize, text: &str, style: Style) {
        let text = escape::for_terminal(text);
        let (mut rest, mut start) = (text.trim_end(), start);
        if !rest.is_empty() && start > indent && start + rest.width() > self.width() {
            self.end_line();
            start = indent;
        }
        while !rest.is_empty() {
            let (line, after) = split_to_fit(rest, self.width().saturating_sub(start));
            let style = if self.screen.colour { style } else { Style::new() };
            let padding = start.saturating_sub(self.column);
            self.text += &format!("{:padding$}{style}{line}{style:#}", "");
            self.column += padding + line.width();
            (rest, start) = (after, indent);
            if !rest.is_empty() {
                self.end_line();
            }
        }
    }

    pub fn write_paragraph(&mut self, indent: usize, text: &str, style: Style) {
        self.write_at(indent, indent, text, style);
        self.end_line();
    }

    pub fn end_line(&mut self) {
        self.text.push('\n');
        self.column = 0;
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// The first part has at least one character, so that the caller always makes progress.
fn split_to_fit(text: &str, room: usize) -> (&str, &str) {
    let mut used = 0;
    let overflow = text.char_indices().find(|&(position, character)| {
        used += character.width().unwrap_or(0);
        used > room && position > 0
    });
    let Some((limit, next)) = overflow else { return (text, "") };
    let space = if next == ' ' { None } else { text[..limit].rfind(' ').filter(|&space| space > 0) };
    let (line, rest) = text.split_at(space.unwrap_or(limit));
    (line.trim_end(), rest.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laid_out(text: &str) -> String {
        let mut lines = Lines::new(Screen { width: 10, colour: false });
        lines.write_paragraph(2, text, Style::new().bold());
        lines.finish()
    }

    #[test]
    fn breaks_between_words_and_inside_long_ones() {
        assert_eq!(laid_out("one two three"), "  one two\n  three\n");
        assert_eq!(laid_out("abcdefghijk"), "  abcdefgh\n  ijk\n");
        assert_eq!(laid_out("日本語のパス"), "  日本語の\n  パス\n");
    }

    #[test]
    fn control_characters_are_shown() {
        assert_eq!(laid_out("a\nb\x1b"), "  a\\nb\\u{1\n  b}\n");
    }
}
