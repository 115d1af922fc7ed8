//! The kernel's view of each process at each row.

use leakscan_trace::KernelFigures;

use super::copies::LateCopies;
use super::overview::{Level, Overview, Part, ProcessHistory};

/// The memory of a process, or of several. The kernel's terms are 0 if it was never read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub live: f64,
    pub rss: f64,
    pub charged: f64,
    pub overhead: f64,
    pub fragmentation: f64,
    pub copied: f64,
    pub unattributed: f64,
    pub threads: f64,
    /// The most that the job may have copied on write unseen, where no count was made near this row.
    pub uncounted: f64,
}

impl Usage {
    fn read(kernel: KernelFigures, live: f64) -> Self {
        let (charged, overhead) = (kernel.charged as f64, kernel.overhead as f64);
        let (fragmentation, copied) = (kernel.freed_resident as f64, kernel.copied as f64);
        let unattributed = charged - live - overhead - fragmentation - copied;
        let (rss, threads) = (kernel.rss as f64, f64::from(kernel.threads));
        Self {
            live: 0.0,
            rss,
            charged,
            overhead,
            fragmentation,
            copied,
            unattributed,
            threads,
            uncounted: 0.0,
        }
    }

    pub fn add(&mut self, other: &Self, weight: f64) {
        self.live += weight * other.live;
        self.rss += weight * other.rss;
        self.charged += weight * other.charged;
        self.overhead += weight * other.overhead;
        self.fragmentation += weight * other.fragmentation;
        self.copied += weight * other.copied;
        self.unattributed += weight * other.unattributed;
        self.threads += weight * other.threads;
        self.uncounted = self.uncounted.max(other.uncounted);
    }

    /// What the kernel charges, else the live bytes.
    pub fn memory(&self) -> f64 {
        if self.charged > 0.0 { self.charged } else { self.live }
    }
}

impl From<Level> for Usage {
    fn from(Level { live, memory, fragmentation, copied, rss, .. }: Level) -> Self {
        let unattributed = memory - live - fragmentation - copied;
        Self { live, rss, charged: memory, fragmentation, copied, unattributed, ..Self::default() }
    }
}

/// A process over the rows at which it was alive.
#[derive(Debug)]
pub struct ProcessUsage {
    pub process: usize,
    pub first_row: usize,
    pub usage: Vec<Usage>,
}

impl ProcessUsage {
    pub fn new(
        overview: &Overview,
        history: &ProcessHistory,
        boundaries: &[usize],
        process: usize,
    ) -> Option<Self> {
        let row_of = |slice: usize| boundaries.partition_point(|&boundary| boundary < slice);
        let first_row = row_of(history.parts.first()?.slice);
        let alive = boundaries
            .get(first_row..history.gone.map_or(boundaries.len(), row_of))
            .filter(|a| !a.is_empty())?;

        let reading = |part: &Part| Some((part.slice, Usage::read(part.data.kernel?, part.live)));
        let readings: Vec<(usize, Usage)> = history.parts.iter().filter_map(reading).collect();
        let time = |slice: usize| overview.time_ns(slice) as f64;
        let late_copies = LateCopies::of(overview, history, boundaries);
        let usage = alive.iter().map(|&slice| {
            let (earlier, later) = readings.split_at(readings.partition_point(|reading| reading.0 <= slice));
            let mut usage = earlier.last().or(later.first()).map(|reading| reading.1).unwrap_or_default();
            // A marker that came too soon after the last did not wait for the kernel's figures.
            if let (Some((from, before)), Some((to, after))) = (earlier.last(), later.first())
                && !overview.totals[slice].read
            {
                let progress = (time(slice) - time(*from)) / (time(*to) - time(*from)).max(1.0);
                usage.add(after, progress);
                usage.add(before, -progress);
            }
            late_copies.iter().for_each(|copies| copies.correct(&mut usage, slice));
            let part = history.parts.partition_point(|part| part.slice <= slice) - 1;
            Usage { live: history.parts[part].live, ..usage }
        });
        Some(Self { process, first_row, usage: usage.collect() })
    }

    /// Each row at which it was alive.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &Usage)> {
        (self.first_row..).zip(&self.usage)
    }
}
