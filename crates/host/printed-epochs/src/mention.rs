//! Finding "epoch" and a number in a line.

use core::num::NonZeroU8;

use crate::line::{find_byte, leading_number};

const WORD: &[u8] = b"epoch";
const SEPARATORS: &[u8] = b" \t:=[(#'\"|";
/// After one of these words, the number is not that of the current epoch.
const QUALIFIERS: [&[u8]; 10] =
    [b"best", b"each", b"every", b"last", b"max", b"min", b"next", b"num", b"per", b"total"];
/// A larger number after "epoch" is taken to be a Unix time.
pub(crate) const MAX_NUMBER: u32 = (1 << 24) - 1;

/// A line's first mention of an epoch.
#[derive(Clone, Copy)]
pub(crate) struct Mention {
    pub number: u32,
    /// It is followed by a slash, as in `3/10`.
    pub has_total: bool,
    /// A hash of its wording, which tells one print statement from another.
    pub style: NonZeroU8,
}

/// The first mention in `line`. Unless the line `is_whole`, a number at its end may yet go on.
pub(crate) fn find_mention(line: &[u8], is_whole: bool) -> Option<Mention> {
    // Search for the "h", which in a log is the rarest letter of "epoch".
    let mut end = 0;
    loop {
        end += find_byte(line.get(end..)?, |byte| byte | 0x20 == b'h')? + 1;
        let (head, after) = line.split_at_checked(end)?;
        if let Some((before, word)) = head.split_last_chunk::<{ WORD.len() }>()
            && word.eq_ignore_ascii_case(WORD)
            && let Some(mention) = parse_mention(before, word, after, is_whole)
        {
            return Some(mention);
        }
    }
}

fn parse_mention(before: &[u8], word: &[u8], after: &[u8], is_whole: bool) -> Option<Mention> {
    // `max_epoch=3`, `--epoch 3` and `runs/epoch=3.ckpt` are settings and file names.
    if before.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_/".contains(byte))
        || before.ends_with(b"--")
    {
        return None;
    }
    let previous_word = before.trim_ascii_end().rsplit(|byte| !byte.is_ascii_alphabetic()).next()?;
    if QUALIFIERS.iter().any(|qualifier| qualifier.eq_ignore_ascii_case(previous_word)) {
        return None;
    }
    let (separator, rest) =
        after.split_at_checked(after.iter().position(|byte| !SEPARATORS.contains(byte))?)?;
    let (number, rest) = leading_number(rest)?;
    let number = u32::try_from(number).ok().filter(|&number| number <= MAX_NUMBER)?;
    // A percentage or a duration.
    if rest.first().map_or(!is_whole, |&byte| byte == b'%' || byte.is_ascii_alphabetic()) {
        return None;
    }
    let has_total = rest.starts_with(b"/");
    let wording = previous_word.iter().chain(word).chain(separator).filter(|&&byte| byte != b' ');
    let hash =
        wording.fold(u32::from(has_total), |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x9e37_79b1));
    Some(Mention { number, has_total, style: NonZeroU8::new((hash >> 24) as u8).unwrap_or(NonZeroU8::MAX) })
}

/// Whether the line is Keras's heading for `fit(epochs=1)`, which is the same at every call.
pub(crate) fn is_single_epoch_heading(line: &[u8]) -> bool {
    line.trim_ascii().eq_ignore_ascii_case(b"epoch 1/1")
}
