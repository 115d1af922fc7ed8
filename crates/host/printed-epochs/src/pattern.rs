//! The user's own description of an epoch's line.

use crate::line::leading_number;

const CAPACITY: usize = 120;
const NUMBER: &[u8] = b"{n}";

/// Literal text, in which `{n}` stands for the epoch's number and `*` for any text. It may match
/// anywhere in a line, in any letter case.
#[derive(Clone, Copy)]
pub struct Pattern {
    len: usize,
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
        if text.windows(NUMBER.len()).filter(|&window| window == NUMBER).count() > 1 {
            return Err(PatternError::SeveralNumbers);
        }
        let mut bytes = [0; CAPACITY];
        bytes.get_mut(..text.len()).ok_or(PatternError::TooLong)?.copy_from_slice(text);
        Ok(Self { len: text.len(), bytes })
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
    while let Some((expected, rest_of_part)) = part.split_first() {
        if let Some(rest_of_part) = part.strip_prefix(NUMBER) {
            // Numbers are often padded to a width.
            let (value, rest) =
                leading_number(text.trim_ascii_start()).filter(|(_, rest)| is_whole || !rest.is_empty())?;
            (number, part, text) = (Some(value), rest_of_part, rest);
        } else {
            let (_, rest) = text.split_first().filter(|(byte, _)| byte.eq_ignore_ascii_case(expected))?;
            (part, text) = (rest_of_part, rest);
        }
    }
    Some((number, text))
}
