//! Every source's changes from row to row.

use std::collections::BTreeMap;

use foldhash::HashMap;
use leakscan_trace::{Change, Trace};

use super::overview::{Part, ProcessHistory};
use crate::code::{CodeIndex, SourceId};
use crate::findings::holder::Looks;

/// Some memory. Floats are exact up to 8 PiB, and no trace can make their sums overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub bytes: f64,
    pub blocks: f64,
    pub untouched: f64,
    pub variance: f64,
    /// The bytes that were live at an epoch's peak, beyond those at its end.
    pub above_floor: f64,
}

impl Amount {
    fn of(change: &Change) -> Self {
        Self {
            bytes: change.bytes as f64,
            blocks: change.blocks as f64,
            untouched: change.untouched as f64,
            variance: change.variance_added as f64 - change.variance_removed as f64,
            above_floor: 0.0,
        }
    }

    pub fn add(&mut self, other: Self, sign: f64) {
        self.bytes += sign * other.bytes;
        self.blocks += sign * other.blocks;
        self.untouched += sign * other.untouched;
        self.variance += sign * other.variance;
        self.above_floor += sign * other.above_floor;
    }

    pub fn error(&self) -> f64 {
        leakscan_trend::error_of(self.variance)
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
pub struct ChangeTable {
    /// By source, what was live at the first row. Most sources have nothing more.
    pub base: Vec<Amount>,
    pub deltas: Vec<Delta>,
    /// By source, what was live when its processes ended.
    pub survivors: Vec<Amount>,
    /// By source, what was live at the job's peak, beyond the floor before it.
    pub at_peak: Vec<Amount>,
    /// By source, what was live at the job's last moment.
    pub at_end: Vec<Amount>,
    /// What the looks for holders showed.
    pub holders: HashMap<SourceId, Looks>,
    /// The source whose blocks have this one's as members.
    pub owners: HashMap<SourceId, SourceId>,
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

impl ChangeTable {
    pub fn add_holders(&mut self, trace: &Trace, sources: &[SourceId]) {
        for holder in &trace.holders {
            if self.holders.entry(sources[holder.site.index()]).or_default().add(holder) {
                // The owner's blocks are a sample, so one scan may miss what an earlier one showed.
                let owner = holder.owner.map(|owner| (sources[holder.site.index()], sources[owner.index()]));
                self.owners.extend(owner);
            }
        }
    }

    /// Lengthens the tables to hold every source in the index.
    pub fn make_room(&mut self, code: &CodeIndex) {
        let sources = code.source_ids().len();
        for table in [&mut self.base, &mut self.survivors, &mut self.at_peak, &mut self.at_end] {
            table.resize(sources, Amount::default());
        }
        self.slots.resize(sources, 0);
    }

    /// Adds one process image, given the last slice before each row.
    pub fn add_process(
        &mut self,
        history: &ProcessHistory,
        boundaries: &[usize],
        process: usize,
        sources: &[SourceId],
    ) {
        self.add_survivors(history, sources);

        let row_of = |slice: usize| boundaries.partition_point(|&boundary| boundary < slice);
        let gone = history.gone.map_or(boundaries.len(), row_of);
        let mut entries: Vec<Entry> = Vec::new();
        for (part, row) in
            history.parts.iter().map(|part| (part, row_of(part.slice))).take_while(|&(_, row)| row < gone)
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

    /// Adds what one process image held at its highest point in each epoch, beyond the epoch's end.
    pub fn add_peaks(
        &mut self,
        history: &ProcessHistory,
        boundaries: &[usize],
        process: usize,
        sources: &[SourceId],
    ) {
        let row_of = |slice: usize| boundaries.partition_point(|&boundary| boundary < slice);
        let height = |part: &Part| part.peak.map_or(part.live, |(_, live)| live.max(part.live));
        for parts in history.parts.chunk_by(|a, b| row_of(a.slice) == row_of(b.slice)) {
            let row = row_of(parts[0].slice);
            let top = (0..parts.len())
                .max_by(|&a, &b| height(&parts[a]).total_cmp(&height(&parts[b])))
                .unwrap_or(0);
            let spike = parts[top].peak.filter(|&(_, live)| live > parts[top].live).map(|(peak, _)| peak);
            let (before, after) = parts.split_at(top + usize::from(spike.is_none()));
            // A worker that lives for one epoch leaves nothing at its end.
            let (counted, sign) =
                if history.gone.map(row_of) == Some(row) { (before, 1.0) } else { (after, -1.0) };
            let changes = counted.iter().flat_map(|part| &part.data.changes).map(|change| (change, sign));
            let mut above = BTreeMap::<SourceId, f64>::new();
            for (change, sign) in
                changes.chain(spike.iter().flat_map(|peak| &peak.changes).map(|change| (change, 1.0)))
            {
                *above.entry(sources[change.site.index()]).or_default() += sign * change.bytes as f64;
            }
            for (source, bytes) in above.into_iter().filter(|&(_, bytes)| bytes != 0.0 && row > 0) {
                for (row, above_floor) in
                    [(row, bytes), (row + 1, -bytes)].into_iter().filter(|at| at.0 < boundaries.len())
                {
                    let amount = Amount { above_floor, ..Amount::default() };
                    self.deltas.push(Delta { source, process: process as u32, row: row as u32, amount });
                }
            }
        }
    }

    /// Python frees the evidence as it finalizes. A native program's last frees are its own doing.
    fn add_survivors(&mut self, history: &ProcessHistory, sources: &[SourceId]) {
        let late = history.after_teardown.iter().copied().filter(|_| !history.python);
        let parts = history.parts.iter().map(|part| part.data).chain(late).filter(|_| !history.replaced);
        add_all(&mut self.survivors, parts.flat_map(|part| &part.changes), sources, 1.0);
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

/// Adds changes to a table by source, or with a sign of -1 takes them away.
pub fn add_all<'a>(
    table: &mut [Amount],
    changes: impl Iterator<Item = &'a Change>,
    sources: &[SourceId],
    sign: f64,
) {
    changes.for_each(|change| table[sources[change.site.index()].index()].add(Amount::of(change), sign));
}
