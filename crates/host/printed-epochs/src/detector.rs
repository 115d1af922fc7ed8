//! Splits printed text into lines, and decides whether each begins an epoch.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::count::EpochCounter;
use crate::line::{LineBuffer, LineOutcome, find_byte};
use crate::mention::{self, Mention};
use crate::pattern::{Match, Pattern};

/// Only this many bytes at the end of a larger write are read. The rest sat in a buffer, so it says nothing
/// about the present.
pub const MAX_PIECE: usize = 8 << 10;

/// An epoch that has just begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    /// As printed. None for a pattern without `{n}`.
    pub number: Option<u64>,
}

/// Tracks the epochs that one process prints. Its atomics guard no other data, so they need no ordering.
#[derive(Default)]
pub struct EpochDetector {
    count: AtomicU64,
    /// One more than the last number that a pattern matched.
    after_last_match: AtomicU64,
}

impl EpochDetector {
    /// Nothing has been printed.
    pub const fn new() -> Self {
        Self { count: AtomicU64::new(0), after_last_match: AtomicU64::new(0) }
    }

    /// Starts to follow one call that prints.
    #[inline]
    pub fn write<'a>(&'a self, line: &'a mut LineBuffer, pattern: Option<&'a Pattern>) -> PrintCall<'a> {
        PrintCall { detector: self, line, pattern, fed: 0, has_match: false, begun: 0, latest: None }
    }

    fn begins_epoch(&self, mention: Mention) -> bool {
        let mut begins = false;
        let _ = self.count.fetch_update(Relaxed, Relaxed, |before| {
            let mut count = EpochCounter::unpack(before);
            begins = count.observe_mention(mention);
            Some(count.pack()).filter(|&after| after != before)
        });
        begins
    }
}

/// One call that prints, whose text may come in pieces.
pub struct PrintCall<'a> {
    detector: &'a EpochDetector,
    line: &'a mut LineBuffer,
    pattern: Option<&'a Pattern>,
    fed: usize,
    has_match: bool,
    begun: usize,
    latest: Option<Epoch>,
}

impl PrintCall<'_> {
    /// Reads the next piece.
    pub fn feed(&mut self, mut piece: &[u8]) {
        if let Some(tail) =
            piece.len().checked_sub(MAX_PIECE).filter(|&cut| cut > 0).and_then(|cut| piece.get(cut..))
        {
            piece = tail;
            self.line.start_next_line(b'\n');
        }
        self.fed = self.fed.saturating_add(piece.len());
        while let Some(end) = find_byte(piece, |byte| (byte == b'\n') | (byte == b'\r') | (byte == 0)) {
            let Some((text, &[ending, ref rest @ ..])) = piece.split_at_checked(end) else { return };
            // A NUL means binary data, which can be large and is not searched.
            if ending == 0 {
                return self.line.start_next_line(b'\n');
            }
            self.line.append_text(text);
            self.end_line(ending);
            piece = rest;
        }
        self.line.append_text(piece);
    }

    /// The epoch that this call began. If it printed several, they had been held in a buffer and their
    /// times are unknown, so the result is none.
    #[inline]
    pub fn finish(&mut self) -> Option<Epoch> {
        // Searching after every `putc` would take quadratic time.
        let ends_number = matches!(self.line.text(), [.., b'0'..=b'9', last] if !last.is_ascii_digit());
        if self.fed > 1 || ends_number {
            self.search_line(false);
        }
        self.latest.filter(|_| self.begun == 1)
    }

    /// Whether it printed a line about an epoch, new or not. Ask after [`Self::finish`].
    #[inline]
    pub fn has_match(&self) -> bool {
        self.has_match
    }

    fn end_line(&mut self, ending: u8) {
        self.search_line(true);
        let is_repeat =
            ending == b'\n' && self.line.outcome == LineOutcome::NoNewEpoch && !self.line.is_redrawn_epoch;
        if is_repeat && self.pattern.is_none() && mention::is_single_epoch_heading(self.line.text()) {
            self.record_outcome(true, Some(1));
        }
        self.line.start_next_line(ending);
    }

    fn search_line(&mut self, is_whole: bool) {
        if self.line.outcome != LineOutcome::Open {
            return;
        }
        let Some(pattern) = self.pattern else {
            if let Some(mention) = mention::find_mention(self.line.text(), is_whole) {
                self.record_outcome(self.detector.begins_epoch(mention), Some(mention.number.into()));
            }
            return;
        };
        match pattern.find_match(self.line.text(), is_whole) {
            Some(Match(Some(number))) => {
                let after = number.wrapping_add(1);
                self.record_outcome(
                    self.detector.after_last_match.swap(after, Relaxed) != after,
                    Some(number),
                );
            }
            Some(Match(None)) => self.record_outcome(!self.line.is_redrawn_epoch, None),
            None => {}
        }
    }

    fn record_outcome(&mut self, begins: bool, number: Option<u64>) {
        self.has_match = true;
        self.line.outcome = if begins { LineOutcome::BeganEpoch } else { LineOutcome::NoNewEpoch };
        if begins {
            self.begun += 1;
            self.latest = Some(Epoch { number });
        }
    }
}
