//! A first pass over a trace: each process's life, and the job's totals after each slice.

use leakscan_trace::{ExitStatus, ProcessSlice, Trace};

use super::seconds;
use crate::Moment;
use crate::code::{Catalog, SourceId};

const HISTORY_POINTS: u64 = 300;

/// One process's part of a slice.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub slice: usize,
    pub data: &'a ProcessSlice,
    /// Its live bytes afterwards.
    pub live: i64,
}

/// What one process image did.
#[derive(Default)]
pub struct Life<'a> {
    /// Up to and including its teardown slice.
    pub parts: Vec<Part<'a>>,
    pub teardown: Option<usize>,
    pub after_teardown: Vec<&'a ProcessSlice>,
    /// The first slice that it is gone from.
    pub gone: Option<usize>,
    pub replaced: bool,
    pub python: bool,
    /// Its latest `charged` and `rss`.
    reading: (i64, i64),
}

impl Life<'_> {
    fn live(&self) -> i64 {
        self.parts.last().map_or(0, |part| part.live)
    }

    /// The first slice that is past its working life.
    pub fn end(&self) -> Option<usize> {
        // The slice before an exit was taken of a process that was already dying.
        self.teardown.or(self.gone.map(|gone| gone.saturating_sub(1)))
    }
}

/// The job after one slice.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub live: i64,
    pub charged: i64,
    pub rss: i64,
    /// The kernel's figures are fresh.
    pub read: bool,
    /// The bytes that imports added in this slice.
    pub imported: i64,
}

pub struct Overview<'a> {
    /// By process image.
    pub lives: Vec<Life<'a>>,
    /// By slice.
    pub totals: Vec<Total>,
}

impl<'a> Overview<'a> {
    pub fn new(trace: &'a Trace, sources: &[SourceId], catalog: &Catalog) -> Self {
        let sites: Vec<_> = sources
            .iter()
            .map(|&id| (catalog.source(id).kind().is_some(), catalog.source_gist(id)))
            .collect();
        let mut lives: Vec<Life> = trace.processes.iter().map(|_| Life::default()).collect();
        let mut last_marker = vec![0; lives.len()];
        for (index, slice) in trace.slices.iter().enumerate() {
            slice.marker.iter().for_each(|marker| last_marker[marker.process.index()] = index);
        }

        let (mut totals, mut total) = (Vec::with_capacity(trace.slices.len()), Total::default());
        let mut exits = trace.exits.iter().peekable();
        for index in 0..=trace.slices.len() {
            while let Some((_, exit)) = exits.next_if(|(before, _)| *before <= index) {
                let life = &mut lives[exit.process.index()];
                if life.gone.is_none() {
                    (life.gone, life.replaced) = (Some(index), exit.status == ExitStatus::Replaced);
                    total.shift(life, -1);
                }
            }
            let Some(slice) = trace.slices.get(index) else { break };
            (total.read, total.imported) = (false, 0);
            for data in &slice.processes {
                let life = &mut lives[data.process.index()];
                total.read |= data.kernel.is_some();
                if life.teardown.or(life.gone).is_some() {
                    life.after_teardown.push(data);
                    continue;
                }
                total.shift(life, -1);
                let mut live = life.live();
                for change in &data.changes {
                    let (counts, gist) = &sites[change.site.index()];
                    live = live.saturating_add(if *counts { change.bytes } else { 0 });
                    total.imported =
                        total.imported.saturating_add(if gist.importing { change.bytes } else { 0 });
                    life.python |= gist.python;
                }
                life.parts.push(Part { slice: index, data, live });
                life.reading =
                    data.kernel.map_or(life.reading, |kernel| (kernel.charged as i64, kernel.rss as i64));
                // A host that embeds Python may finalize it and carry on.
                life.teardown =
                    (data.teardown && index >= last_marker[data.process.index()]).then_some(index);
                total.shift(life, 1);
            }
            totals.push(total);
        }
        Self { lives, totals }
    }

    /// The first slice that is past the job's working life: that of its largest process, unless that
    /// one left early.
    pub fn end(&self, trace: &Trace) -> usize {
        let all = self.totals.len();
        let peak = |life: &&Life| life.parts.iter().map(|part| part.live).max();
        let time = |end: usize| trace.slices[..end].last().map_or(0, |slice| slice.time_ns);
        let largest = self.lives.iter().max_by_key(peak).and_then(Life::end);
        let latest = || self.lives.iter().map(|life| life.end().unwrap_or(all)).max().unwrap_or(all);
        largest.filter(|&end| time(end) >= time(all) / 4 * 3).unwrap_or_else(latest)
    }

    /// The totals at evenly spaced times, up to teardown.
    pub fn history(&self, trace: &Trace) -> Vec<Moment> {
        let slices = &trace.slices[..self.end(trace)];
        let spacing = slices.last().map_or(0, |slice| slice.time_ns / HISTORY_POINTS);
        let (mut history, mut due, mut read) = (Vec::new(), 0, false);
        for (index, (slice, total)) in slices.iter().zip(&self.totals).enumerate() {
            read |= total.read;
            if slice.time_ns >= due || index + 1 == slices.len() {
                due = slice.time_ns.saturating_add(spacing + 1);
                let (charged, rss) = (read.then_some(total.charged), read.then_some(total.rss));
                history.push(Moment { seconds: seconds(slice.time_ns), live: total.live, charged, rss });
            }
        }
        history
    }
}

impl Total {
    /// Adds a process's memory, or with a sign of -1 takes it out.
    fn shift(&mut self, life: &Life, sign: i64) {
        self.live = self.live.wrapping_add(life.live().wrapping_mul(sign));
        self.charged = self.charged.wrapping_add(life.reading.0 * sign);
        self.rss = self.rss.wrapping_add(life.reading.1 * sign);
    }
}
