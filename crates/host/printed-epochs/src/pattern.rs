//! The user's own description of an epoch's line.

use crate::case::fold_first_character;
use crate::line::leading_number;

const MAX_TYPED: usize = 120;
/// Folding the letter case makes a text at most three times as long.
const CAPACITY: usize = 3 * MAX_TYPED;
const NUMBER: &[u8] = b"{n}";

/// Literal text, in which `{n}` stands for the epoch's number and `*` for any text. It may match
/// anywhere in a line, in any letter case.
#[derive(Clone, Copy)]
pub struct Pattern {
    len: usize,
    /// With its letter case folded.
    bytes: [u8; CAPACITY],
}

/// Why a text is no [`Pattern`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternError {
    /// It would match every line.
    Empty,
    /// It does not fit.
    TooLong,
    /// It has `{n}` more than once.
    SeveralNumbers,
    /// It spans lines.
    LineBreak,
}

impl PatternError {
    /// What is wrong, to follow the name of the setting.
    pub const fn message(self) -> &'static str {
        match self {
            Self::Empty => "has no text to look for",
            Self::TooLong => "is longer than 120 bytes",
            Self::SeveralNumbers => "has {n} more than once",
            Self::LineBreak => "has a line break",
        }
    }
}

/// A match, with the value of `{n}` if the pattern has one.
pub(crate) struct Match(pub Option<u64>);

impl Pattern {
    /// Checks and copies `text`.
    pub fn parse(text: &[u8]) -> Result<Self, PatternError> {
        if text.iter().all(|&byte| byte == b'*') {
            return Err(PatternError::Empty);
        }
        if text.iter().any(|byte| b"\r\n".contains(byte)) {
            return Err(PatternError::LineBreak);
        }
        if text.len() > MAX_TYPED {
            return Err(PatternError::TooLong);
        }
        let (mut pattern, mut rest) = (Self { len: 0, bytes: [0; CAPACITY] }, text);
        while !rest.is_empty() {
            let append = |byte| {
                *pattern.bytes.get_mut(pattern.len)? = byte;
                pattern.len += 1;
                Some(())
            };
            rest = fold_first_character(rest, append).ok_or(PatternError::TooLong)?;
        }
        if pattern.bytes.windows(NUMBER.len()).filter(|&window| window == NUMBER).count() > 1 {
            return Err(PatternError::SeveralNumbers);
        }
        Ok(pattern)
    }

    pub(crate) fn find_match(&self, mut line: &[u8], is_whole: bool) -> Option<Match> {
        let mut number = None;
        // The leftmost match of each part leaves the most for the next, so nothing is tried twice.
        for part in self.bytes.get(..self.len)?.split(|&byte| byte == b'*') {
            let (found, rest) =
                (0..=line.len()).find_map(|start| match_at(part, line.get(start..)?, is_whole))?;
            (number, line) = (number.or(found), rest);
        }
        Some(Match(number))
    }
}

/// Matches a part that has no `*` at the start of `text`. Returns its number and the text after it.
fn match_at<'a>(mut part: &[u8], mut text: &'a [u8], is_whole: bool) -> Option<(Option<u64>, &'a [u8])> {
    let mut number = None;
    while !part.is_empty() {
        if let Some(rest_of_part) = part.strip_prefix(NUMBER) {
            // Numbers are often padded to a width.
            let (value, rest) =
                leading_number(text.trim_ascii_start()).filter(|(_, rest)| is_whole || !rest.is_empty())?;
            (number, part, text) = (Some(value), rest_of_part, rest);
        } else {
            text = fold_first_character(text, |byte| (*part.split_off_first()? == byte).then_some(()))?;
        }
    }
    Some((number, text))
}
