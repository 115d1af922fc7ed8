//! The line being printed, without its terminal escapes.

/// Only the start of a longer line is searched.
const CAPACITY: usize = 400;
const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum AnsiState {
    Text = 0,
    AfterEscape,
    /// In `ESC [ ... m` and the like.
    ControlSequence,
    /// In `ESC ] ... BEL`, which sets a title or a link.
    Command,
}

/// What the search of a line has found so far. `Open` means nothing yet.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum LineOutcome {
    Open = 0,
    NoNewEpoch,
    BeganEpoch,
}

/// The unfinished line of one stream.
pub struct LineBuffer {
    len: usize,
    state: AnsiState,
    pub(crate) outcome: LineOutcome,
    /// This line began an epoch before a carriage return redrew it, as progress bars do.
    pub(crate) is_redrawn_epoch: bool,
    bytes: [u8; CAPACITY],
}

impl Default for LineBuffer {
    fn default() -> Self {
        Self::new()
    }
}

impl LineBuffer {
    /// An empty line.
    pub const fn new() -> Self {
        Self {
            len: 0,
            state: AnsiState::Text,
            outcome: LineOutcome::Open,
            is_redrawn_epoch: false,
            bytes: [0; CAPACITY],
        }
    }

    /// Whether the next text depends on what it holds.
    pub fn is_unfinished(&self) -> bool {
        self.len > 0 || self.state != AnsiState::Text || self.is_redrawn_epoch
    }

    /// Makes it an empty line.
    pub fn clear(&mut self) {
        self.start_next_line(b'\n');
    }

    #[inline]
    pub(crate) fn text(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }

    /// Starts the next line, or after a carriage return the next drawing of this one.
    pub(crate) fn start_next_line(&mut self, ending: u8) {
        self.is_redrawn_epoch =
            ending == b'\r' && (self.is_redrawn_epoch || self.outcome == LineOutcome::BeganEpoch);
        (self.len, self.state, self.outcome) = (0, AnsiState::Text, LineOutcome::Open);
    }

    /// Appends text that has no line ending.
    pub(crate) fn append_text(&mut self, text: &[u8]) {
        if self.state == AnsiState::Text && find_byte(text, |byte| byte == ESCAPE).is_none() {
            let room = self.bytes.get_mut(self.len..).unwrap_or_default();
            self.len += text.len().min(room.len());
            room.iter_mut().zip(text).for_each(|(slot, &byte)| *slot = byte);
            return;
        }
        for &byte in text {
            let Some(next) = self.bytes.get_mut(self.len) else { return };
            self.state = match (self.state, byte) {
                (_, ESCAPE) => AnsiState::AfterEscape,
                (AnsiState::Text, _) => {
                    *next = byte;
                    self.len += 1;
                    AnsiState::Text
                }
                (AnsiState::AfterEscape, b'[') => AnsiState::ControlSequence,
                (AnsiState::AfterEscape, b']') => AnsiState::Command,
                (AnsiState::AfterEscape, b' '..=b'/') | (AnsiState::ControlSequence, b' '..=b'?') => {
                    self.state
                }
                (AnsiState::Command, _) if byte != BELL => AnsiState::Command,
                _ => AnsiState::Text,
            };
        }
    }
}

/// Like `Iterator::position`, in a form that compiles to vector instructions.
#[inline(always)]
pub(crate) fn find_byte(text: &[u8], wanted: impl Fn(u8) -> bool) -> Option<usize> {
    const WIDTH: usize = 16;
    let lacks = |group: &&[u8; WIDTH]| !group.iter().fold(false, |any, &byte| any | wanted(byte));
    let passed = WIDTH * text.as_chunks().0.iter().take_while(lacks).count();
    text.get(passed..)?.iter().position(|&byte| wanted(byte)).map(|index| passed + index)
}

/// Splits the digits off the front of `text`. A number too large for the type saturates.
pub(crate) fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) =
        text.split_at_checked(text.iter().take_while(|byte| byte.is_ascii_digit()).count())?;
    let number =
        digits.iter().fold(0u64, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    (!digits.is_empty()).then_some((number, rest))
}
