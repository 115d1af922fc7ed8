//! Following writes, line by line.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::count::Count;
use crate::line::{Line, Verdict, position};
use crate::mention::{self, Mention};
use crate::pattern::{Match, Pattern};

/// Of a larger piece only this much, at its end, is read. The rest was buffered long ago.
pub const MAX_PIECE: usize = 8 << 10;

/// An epoch that has just begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    /// As printed. None for a pattern without `{n}`.
    pub number: Option<u64>,
}

/// The count of a process's printed epochs. The words publish nothing else, so they need no ordering.
#[derive(Default)]
pub struct Progress {
    count: AtomicU64,
    /// One more than the last number that a pattern matched.
    after_last_match: AtomicU64,
}

impl Progress {
    /// Nothing has been printed.
    pub const fn new() -> Self {
        Self { count: AtomicU64::new(0), after_last_match: AtomicU64::new(0) }
    }

    /// Starts to follow one call that prints.
    #[inline]
    pub fn write<'a>(&'a self, line: &'a mut Line, pattern: Option<&'a Pattern>) -> Write<'a> {
        Write { progress: self, line, pattern, fed: 0, begun: 0, latest: None }
    }

    fn begins(&self, mention: Mention) -> bool {
        let mut begins = false;
        let _ = self.count.fetch_update(Relaxed, Relaxed, |before| {
            let mut count = Count::unpack(before);
            begins = count.observe(mention);
            Some(count.pack()).filter(|&after| after != before)
        });
        begins
    }
}

/// One call that prints, whose text may come in pieces.
pub struct Write<'a> {
    progress: &'a Progress,
    line: &'a mut Line,
    pattern: Option<&'a Pattern>,
    fed: usize,
    begun: usize,
    latest: Option<Epoch>,
}

impl Write<'_> {
    /// Reads the next piece.
    pub fn feed(&mut self, mut piece: &[u8]) {
        if let Some(tail) =
            piece.len().checked_sub(MAX_PIECE).filter(|&cut| cut > 0).and_then(|cut| piece.get(cut..))
        {
            piece = tail;
            self.line.restart(b'\n');
        }
        self.fed = self.fed.saturating_add(piece.len());
        while let Some(end) = position(piece, |byte| (byte == b'\n') | (byte == b'\r') | (byte == 0)) {
            let Some((text, &[ending, ref rest @ ..])) = piece.split_at_checked(end) else { return };
            // Binary data, which can be a great deal.
            if ending == 0 {
                return self.line.restart(b'\n');
            }
            self.line.extend(text);
            self.end_line(ending);
            piece = rest;
        }
        self.line.extend(piece);
    }

    /// The epoch that this call began. Several at once were held in a buffer and say nothing about
    /// time, so they give none.
    #[inline]
    pub fn finish(mut self) -> Option<Epoch> {
        // Searching after every `putc` would take quadratic time.
        let ends_number = matches!(self.line.text(), [.., b'0'..=b'9', last] if !last.is_ascii_digit());
        if self.fed > 1 || ends_number {
            self.search(false);
        }
        self.latest.filter(|_| self.begun == 1)
    }

    fn end_line(&mut self, ending: u8) {
        self.search(true);
        let is_repeat =
            ending == b'\n' && self.line.verdict == Verdict::NoNewEpoch && !self.line.is_redrawn_epoch;
        if is_repeat && self.pattern.is_none() && mention::is_single_epoch_heading(self.line.text()) {
            self.conclude(true, Some(1));
        }
        self.line.restart(ending);
    }

    fn search(&mut self, is_whole: bool) {
        if self.line.verdict != Verdict::Open {
            return;
        }
        let Some(pattern) = self.pattern else {
            if let Some(mention) = mention::find(self.line.text(), is_whole) {
                self.conclude(self.progress.begins(mention), Some(mention.number.into()));
            }
            return;
        };
        match pattern.find(self.line.text(), is_whole) {
            Some(Match(Some(number))) => {
                let after = number.wrapping_add(1);
                self.conclude(self.progress.after_last_match.swap(after, Relaxed) != after, Some(number));
            }
            Some(Match(None)) => self.conclude(!self.line.is_redrawn_epoch, None),
            None => {}
        }
    }

    fn conclude(&mut self, begins: bool, number: Option<u64>) {
        self.line.verdict = if begins { Verdict::BeganEpoch } else { Verdict::NoNewEpoch };
        if begins {
            self.begun += 1;
            self.latest = Some(Epoch { number });
        }
    }
}
