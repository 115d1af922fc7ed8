//! A first pass over a trace: what each process did, and the job's totals after each slice.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use leakscan_trace::{Change, ExitStatus, KernelFigures, Peak, ProcessSlice, Trace};

use crate::code::{CodeIndex, SourceId};

/// The peaks of several processes count as one spike when they are at most this far apart.
const SIMULTANEOUS_NS: u64 = 100_000_000;

/// One process's part of a slice.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub slice: usize,
    pub data: &'a ProcessSlice,
    /// Its live bytes afterwards.
    pub live: f64,
    /// Its highest point on the way, with its live bytes there.
    pub peak: Option<(&'a Peak, f64)>,
    /// The bytes that came or went, imports aside.
    pub turnover: f64,
}

/// What one process image did.
#[derive(Default)]
pub struct ProcessHistory<'a> {
    /// Up to and including its teardown slice.
    pub parts: Vec<Part<'a>>,
    pub teardown: Option<usize>,
    pub after_teardown: Vec<&'a ProcessSlice>,
    /// The first slice that it is gone from.
    pub gone: Option<usize>,
    pub replaced: bool,
    pub python: bool,
    pub most_memory: f64,
    /// The kernel's latest figures, and the live bytes when they were read.
    reading: Option<(KernelFigures, f64)>,
}

impl ProcessHistory<'_> {
    fn live(&self) -> f64 {
        self.parts.last().map_or(0.0, |part| part.live)
    }

    /// Its memory with so many live bytes. Since the kernel was last asked, new blocks are taken to have
    /// filled what was freed but resident before they took more.
    fn level_with(&self, live: f64) -> Level {
        let Some((kernel, live_then)) = self.reading else {
            return Level { live, memory: live, ..Level::default() };
        };
        let (charged, freed) = (kernel.charged as f64, kernel.freed_resident.max(0) as f64);
        let gained = live - live_then;
        Level {
            live,
            memory: charged + (gained - freed).max(0.0),
            fragmentation: (freed - gained).max(0.0),
            copied: kernel.copied as f64,
            charged,
            rss: kernel.rss as f64,
        }
    }

    fn level(&self) -> Level {
        self.level_with(self.live())
    }
}

/// The memory of a process or of the job at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub live: f64,
    /// What the kernel charges, brought up to date with the live bytes.
    pub memory: f64,
    pub fragmentation: f64,
    pub copied: f64,
    /// As last read.
    pub charged: f64,
    pub rss: f64,
}

impl Level {
    /// Its memory, less what is freed but resident.
    pub fn in_use(&self) -> f64 {
        self.memory - self.fragmentation
    }

    pub fn add(&mut self, other: Self, sign: f64) {
        self.live += sign * other.live;
        self.memory += sign * other.memory;
        self.fragmentation += sign * other.fragmentation;
        self.copied += sign * other.copied;
        self.charged += sign * other.charged;
        self.rss += sign * other.rss;
    }

    /// The larger of each figure.
    pub fn max(self, other: Self) -> Self {
        let (memory, in_use) = (self.memory.max(other.memory), self.in_use().max(other.in_use()));
        Self { live: self.live.max(other.live), memory, fragmentation: memory - in_use, ..self }
    }
}

/// The job after one slice.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub level: Level,
    /// The kernel's figures are fresh.
    pub read: bool,
    /// The bytes that imports added in this slice.
    pub imported: f64,
}

/// The job at the end of a slice, or at a spike on the way there.
#[derive(Clone, Default)]
pub struct Moment<'a> {
    pub slice: usize,
    pub time_ns: u64,
    pub level: Level,
    /// For a spike, what it adds to the slice before.
    pub peaks: Vec<&'a Peak>,
}

pub struct Overview<'a> {
    pub trace: &'a Trace,
    /// By process image.
    pub histories: Vec<ProcessHistory<'a>>,
    /// By slice.
    pub totals: Vec<Total>,
    /// By the slice that follows them.
    spikes: BTreeMap<usize, Moment<'a>>,
}

impl<'a> Overview<'a> {
    pub fn new(trace: &'a Trace, sources: &[SourceId], code: &CodeIndex) -> Self {
        let sites: Vec<_> =
            sources.iter().map(|&id| (code.source(id).kind().is_some(), code.source_facts(id))).collect();
        let counted = |change: &Change| if sites[change.site.index()].0 { change.bytes as f64 } else { 0.0 };
        let mut histories: Vec<_> = trace.processes.iter().map(|_| ProcessHistory::default()).collect();
        let mut last_marker = vec![0; histories.len()];
        for (index, slice) in trace.slices.iter().enumerate() {
            slice.marker.iter().for_each(|marker| last_marker[marker.process.index()] = index);
        }

        let (mut totals, mut spikes) = (Vec::with_capacity(trace.slices.len()), BTreeMap::new());
        let (mut exits, mut peaks) = (trace.exits.iter().peekable(), trace.peaks.iter().peekable());
        let mut level = Level::default();
        for index in 0..=trace.slices.len() {
            while let Some((_, exit)) = exits.next_if(|(before, _)| *before <= index) {
                let history = &mut histories[exit.process.index()];
                if history.gone.is_none() {
                    (history.gone, history.replaced) = (Some(index), exit.status == ExitStatus::Replaced);
                    level.add(history.level(), -1.0);
                }
            }
            let Some(slice) = trace.slices.get(index) else { break };

            let mut own_peaks = BTreeMap::new();
            while let Some((_, peak)) = peaks.next_if(|(before, _)| *before <= index) {
                let history = &histories[peak.process.index()];
                if history.teardown.or(history.gone).is_none() {
                    let live = history.live() + peak.changes.iter().map(counted).sum::<f64>();
                    own_peaks.insert(peak.process, (peak, live));
                }
            }
            spikes.extend(spike_of(index, level, own_peaks.values(), &histories).map(|spike| (index, spike)));

            let mut total = Total::default();
            for data in &slice.processes {
                let history = &mut histories[data.process.index()];
                total.read |= data.kernel.is_some();
                if history.teardown.or(history.gone).is_some() {
                    history.after_teardown.push(data);
                    continue;
                }
                level.add(history.level(), -1.0);
                let peak = own_peaks.get(&data.process).copied();
                let mut part = Part { slice: index, data, live: history.live(), peak, turnover: 0.0 };
                for change in &data.changes {
                    let facts = &sites[change.site.index()].1;
                    part.live += counted(change);
                    match facts.importing {
                        true => total.imported += change.bytes as f64,
                        false => part.turnover += counted(change).abs(),
                    }
                    history.python |= facts.python;
                }
                history.parts.push(part);
                history.reading = data.kernel.map(|kernel| (kernel, part.live)).or(history.reading);
                history.most_memory = history.most_memory.max(history.level().memory);
                // A host that embeds Python may finalize it and carry on.
                history.teardown =
                    (data.teardown && index >= last_marker[data.process.index()]).then_some(index);
                level.add(history.level(), 1.0);
            }
            totals.push(Total { level, ..total });
        }
        Self { trace, histories, totals, spikes }
    }

    pub fn time_ns(&self, slice: usize) -> u64 {
        self.trace.slices[slice].time_ns
    }

    pub fn moment_after(&self, slice: usize) -> Moment<'a> {
        Moment { slice, time_ns: self.time_ns(slice), level: self.totals[slice].level, peaks: Vec::new() }
    }

    /// The ends of those slices, and the spikes on the way to them.
    pub fn moments(&self, slices: RangeInclusive<usize>) -> impl Iterator<Item = Moment<'a>> {
        slices
            .flat_map(|slice| self.spikes.get(&slice).cloned().into_iter().chain([self.moment_after(slice)]))
    }

    /// The highest that each figure came in those slices.
    pub fn highest_level(&self, slices: RangeInclusive<usize>) -> Level {
        self.moments(slices).map(|moment| moment.level).reduce(Level::max).unwrap_or_default()
    }
}

/// The job at the tallest of the processes' peaks before a slice. `before` is its level at the slice before.
fn spike_of<'a: 'b, 'b>(
    slice: usize,
    before: Level,
    peaks: impl Iterator<Item = &'b (&'a Peak, f64)> + Clone,
    histories: &[ProcessHistory],
) -> Option<Moment<'a>> {
    let height = |(peak, live): &&(&Peak, f64)| live - histories[peak.process.index()].live();
    let time_ns = peaks.clone().max_by(|a, b| height(a).total_cmp(&height(b)))?.0.time_ns;
    let mut spike = Moment { slice, time_ns, level: before, peaks: Vec::new() };
    for &(peak, live) in peaks.filter(|(peak, _)| peak.time_ns.abs_diff(time_ns) <= SIMULTANEOUS_NS) {
        let history = &histories[peak.process.index()];
        spike.level.add(history.level(), -1.0);
        spike.level.add(history.level_with(live), 1.0);
        spike.peaks.push(peak);
    }
    Some(spike)
}
