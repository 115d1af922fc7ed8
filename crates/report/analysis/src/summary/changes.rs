//! Every source's changes from row to row.

use foldhash::HashMap;
use leakscan_growth::Z95;
use leakscan_trace::{self as trace, Change, Trace};

use super::overview::Life;
use crate::code::{Catalog, SourceId};

/// Some memory. Floats are exact up to 8 PiB, and no trace can make their sums overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub bytes: f64,
    pub blocks: f64,
    pub untouched: f64,
    pub variance: f64,
}

impl Amount {
    fn of(change: &Change) -> Self {
        Self {
            bytes: change.bytes as f64,
            blocks: change.blocks as f64,
            untouched: change.untouched as f64,
            variance: change.variance_added as f64 - change.variance_removed as f64,
        }
    }

    pub fn add(&mut self, other: Self, sign: f64) {
        self.bytes += sign * other.bytes;
        self.blocks += sign * other.blocks;
        self.untouched += sign * other.untouched;
        self.variance += sign * other.variance;
    }

    pub fn error(&self) -> f64 {
        Z95 * self.variance.max(0.0).sqrt()
    }
}

/// What a source gained in one process on the way to a row.
#[derive(Clone, Copy, Debug)]
pub struct Delta {
    pub source: SourceId,
    pub process: u32,
    pub row: u32,
    /// Its `variance`, summed over the rows after any row, is that of the change since that row.
    pub amount: Amount,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// By source, what was live at the first row. Most sources have nothing more.
    pub base: Vec<Amount>,
    pub deltas: Vec<Delta>,
    /// By source, what was live when its processes ended.
    pub survivors: Vec<Amount>,
    /// The latest look that showed something.
    pub holders: HashMap<SourceId, trace::Holder>,
    /// By source, where its latest entry may be in the list being built.
    slots: Vec<usize>,
}

/// One source's changes within one row.
struct Entry {
    source: SourceId,
    row: usize,
    amount: Amount,
    /// The variance of all blocks that came or went.
    turnover: f64,
}

impl Ledger {
    pub fn add_holders(&mut self, trace: &Trace, sources: &[SourceId]) {
        for holder in &trace.holders {
            let known = self.holders.entry(sources[holder.site.index()]).or_default();
            // One look may cover several sites of a source, and gives the largest first.
            let is_same_look = holder.time_ns > 0 && holder.time_ns == known.time_ns;
            if known.state.is_none() || holder.state.is_some() && !is_same_look {
                known.clone_from(holder);
            }
        }
    }

    /// Lengthens the tables to hold every source of the catalog.
    pub fn make_room(&mut self, catalog: &Catalog) {
        let sources = catalog.source_ids().len();
        self.base.resize(sources, Amount::default());
        self.survivors.resize(sources, Amount::default());
        self.slots.resize(sources, 0);
    }

    /// Adds one process image, given the last slice before each row.
    pub fn add_life(&mut self, life: &Life, boundaries: &[usize], process: usize, sources: &[SourceId]) {
        self.add_survivors(life, sources);

        let row_of = |slice: usize| boundaries.partition_point(|&boundary| boundary < slice);
        let gone = life.gone.map_or(boundaries.len(), row_of);
        let mut entries: Vec<Entry> = Vec::new();
        for (part, row) in
            life.parts.iter().map(|part| (part, row_of(part.slice))).take_while(|&(_, row)| row < gone)
        {
            for change in &part.data.changes {
                let source = sources[change.site.index()];
                let slot = &mut self.slots[source.index()];
                if entries.get(*slot).is_none_or(|entry| (entry.source, entry.row) != (source, row)) {
                    *slot = entries.len();
                    entries.push(Entry { source, row, amount: Amount::default(), turnover: 0.0 });
                }
                entries[*slot].amount.add(Amount::of(change), 1.0);
                entries[*slot].turnover += change.variance_added as f64 + change.variance_removed as f64;
            }
        }
        entries.sort_by_key(|entry| entry.source);
        for entries in entries.chunk_by_mut(|a, b| a.source == b.source) {
            self.add_source(entries, process, (gone < boundaries.len()).then_some(gone));
        }
    }

    /// Python frees the evidence as it finalizes. A native program's last frees are its own doing.
    fn add_survivors(&mut self, life: &Life, sources: &[SourceId]) {
        let late = life.after_teardown.iter().copied().filter(|_| !life.python);
        let parts = life.parts.iter().map(|part| part.data).chain(late).filter(|_| !life.replaced);
        for change in parts.flat_map(|part| &part.changes) {
            self.survivors[sources[change.site.index()].index()].add(Amount::of(change), 1.0);
        }
    }

    /// The variance of a change is at most that of all blocks that came or went, and at most that of
    /// the live blocks at both ends. The first is tight for a leak and the second for churn.
    fn add_source(&mut self, entries: &mut [Entry], process: usize, gone: Option<usize>) {
        let mut live = Amount::default();
        for entry in entries.iter_mut() {
            let before = live.variance;
            live.add(entry.amount, 1.0);
            entry.turnover = entry.turnover.min(before + live.variance).max(0.0);
        }
        let source = entries[0].source;
        let mut freed = Amount::default();
        freed.add(live, -1.0);
        let exit = gone.map(|row| Entry { source, row, amount: freed, turnover: live.variance.max(0.0) });

        let at_end = if gone.is_some() { 0.0 } else { live.variance };
        let (mut at_row, mut turnover, mut since_row) = (at_end, 0.0, 0.0);
        for entry in entries.iter().chain(&exit).rev() {
            if entry.row == 0 {
                self.base[source.index()].add(entry.amount, 1.0);
                continue;
            }
            at_row -= entry.amount.variance;
            turnover += entry.turnover;
            let since_previous = f64::min(turnover, at_row + at_end).max(0.0);
            let amount = Amount { variance: since_previous - since_row, ..entry.amount };
            since_row = since_previous;
            if amount != Amount::default() {
                self.deltas.push(Delta { source, process: process as u32, row: entry.row as u32, amount });
            }
        }
    }
}
