//! Which slices to keep.
//!
//! Each clock's range is cut into buckets whose width is a power of two. As the run ages, two buckets become
//! one, so what was kept for the pair includes what the wider bucket needs.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use leakscan_trace::{EpochSource, ProcessId, WorkTime};

use crate::Options;
use crate::summary::clock::{Basis, Clock};
use crate::summary::extent::Extent;
use crate::summary::markers::MOST_ROWS;
use crate::summary::overview::{Level, Overview};
use crate::summary::windows::{self, AWAKE, BUSY, Timing};
use crate::summary::work::JobWork;

/// There are at least half as many buckets as this, so none is wider than a window.
const BUCKETS_IN_USE: u64 = 2 * windows::MOST_WINDOWS;
/// The other clocks only have to show whether the one in use misses growth.
const BUCKETS_IN_RESERVE: u64 = 48;
/// A process that has ended keeps its markers if it lived for one part in so many of the run.
const LONG_LIFE: u64 = 16;

/// What becomes of one slice.
#[derive(Clone, Copy, Default)]
pub struct Fate {
    pub is_kept: bool,
    pub is_floor: bool,
    pub keeps_marker: bool,
    /// A row of the timeline may lie here, so the peaks on both sides are needed.
    is_boundary: bool,
}

pub struct Choice {
    /// By slice, for those that are old enough to be thinned. The last is kept.
    pub fates: Vec<Fate>,
    /// By slice.
    pub times: Vec<WorkTime>,
    /// By process image, as in its history.
    pub teardowns: Vec<Option<usize>>,
    /// The process image whose death a report would speak of.
    pub killed: Option<usize>,
}

impl Choice {
    /// Decides on the first `old` slices.
    pub fn new(overview: &Overview, options: &Options, old: usize) -> Self {
        // The epochs or the part that the options ask for may be still to come.
        let (basis, extent) = Clock::choose(overview, options).map_or_else(
            |_| (Basis::Time, Extent::of_job(overview)),
            |(clock, part)| (clock.grid.basis, part),
        );
        let buckets = |of: Basis| if of == basis { BUCKETS_IN_USE } else { BUCKETS_IN_RESERVE };
        let mut chooser = Chooser { overview, fates: vec![Fate::default(); old] };

        chooser.keep_markers();
        for work in JobWork::by_unit(overview.trace) {
            chooser.keep_floors(&windows::work_points(overview, extent, &work), buckets(Basis::Work));
            [work.advances[0], work.advances[work.advances.len() - 1]]
                .iter()
                .for_each(|at| chooser.keep(at.0));
        }
        let timing = Timing::new(overview, extent);
        for worked in [BUSY, AWAKE] {
            chooser
                .keep_floors(&timing.points(overview, extent.whole_until + 1, worked), buckets(Basis::Time));
        }
        for slice in [0, extent.first, extent.whole_until, extent.last, old - 1] {
            chooser.keep_boundary(slice);
        }
        chooser.keep_peaks();
        chooser.keep_highest(extent.first..=extent.last, |level| level.memory);
        let killed = extent.killed.map(|(image, _)| image);
        chooser.keep_last_moments(killed);
        chooser.keep_readings();
        chooser.keep_teardowns();
        let teardowns = overview.histories.iter().map(|history| history.teardown).collect();
        Self { fates: chooser.fates, times: timing.slices, teardowns, killed }
    }

    /// By slice and one more, how many kept ones come before it. That is the new index of the slice that
    /// it becomes a part of.
    pub fn new_indexes(&self) -> Vec<usize> {
        let mut before = 0;
        let next = |slice: usize| {
            let own = before;
            before += usize::from(self.is_kept(slice));
            own
        };
        (0..=self.times.len()).map(next).collect()
    }

    pub fn is_kept(&self, slice: usize) -> bool {
        self.fates.get(slice).is_none_or(|fate| fate.is_kept)
    }
}

struct Chooser<'a> {
    overview: &'a Overview<'a>,
    fates: Vec<Fate>,
}

impl Chooser<'_> {
    /// Recent slices have no fate, and are kept anyway.
    fn change(&mut self, slice: usize, change: impl FnOnce(&mut Fate)) {
        if let Some(fate) = self.fates.get_mut(slice) {
            fate.is_kept = true;
            change(fate);
        }
    }

    fn keep(&mut self, slice: usize) {
        self.change(slice, |_| {});
    }

    fn keep_boundary(&mut self, slice: usize) {
        self.change(slice, |fate| fate.is_boundary = true);
    }

    fn slices_where(&self, is_wanted: fn(&Fate) -> bool) -> Vec<usize> {
        (0..self.fates.len()).filter(|&slice| is_wanted(&self.fates[slice])).collect()
    }

    /// Ranks keep the same epochs, since the choice goes by number.
    fn keep_markers(&mut self) {
        let (trace, old) = (self.overview.trace, self.fates.len());
        let mut sources = BTreeMap::<EpochSource, BTreeMap<ProcessId, Vec<(usize, u64)>>>::new();
        for (index, slice) in trace.slices.iter().enumerate() {
            let Some(marker) = &slice.marker else { continue };
            sources
                .entry(marker.source)
                .or_default()
                .entry(marker.process)
                .or_default()
                .push((index, marker.number));
        }
        let age = self.overview.time_ns(trace.slices.len() - 1);
        let count = |markers: &[(usize, u64)]| markers[markers.len() - 1].1;
        for streams in sources.values() {
            let longest = streams.iter().rev().max_by_key(|(_, markers)| count(markers)).map(|(id, _)| id);
            for (id, markers) in streams {
                let gone = self.overview.histories[id.index()].gone.filter(|&gone| gone < old);
                let life =
                    |gone| self.overview.time_ns(gone).saturating_sub(trace.processes[id.index()].time_ns);
                let leads = longest == Some(id);
                if !leads && gone.is_some_and(|gone| life(gone) < age / LONG_LIFE) {
                    continue;
                }
                let width = bucket_width(count(markers), MOST_ROWS as u64);
                let bucket = |marker: &(usize, u64)| marker.1.saturating_sub(1) / width;
                let firsts = markers.chunk_by(|a, b| bucket(a) == bucket(b)).map(|within| &within[0]);
                // The first epoch is warm-up, and another rank may not have reached the last.
                for &(slice, _) in firsts.chain(markers.iter().take(2)).chain(markers.iter().rev().take(2)) {
                    self.change(slice, |fate| {
                        (fate.keeps_marker, fate.is_boundary) = (true, fate.is_boundary || leads)
                    });
                }
            }
        }
    }

    /// `points` are slices, each with how far the work had come.
    fn keep_floors(&mut self, points: &[(usize, u64)], buckets: u64) {
        let Some((first, last)) = points.first().zip(points.last()) else { return };
        let (overview, width) = (self.overview, bucket_width(last.1 - first.1, buckets));
        let old = &points[..points.partition_point(|point| point.0 < self.fates.len())];
        let floors = old
            .chunk_by(|a, b| a.1 / width == b.1 / width)
            .filter_map(|within| windows::lowest(overview, within.iter()));
        for &(slice, _) in floors.chain([first]) {
            self.change(slice, |fate| (fate.is_floor, fate.is_boundary) = (true, true));
        }
    }

    fn keep_peaks(&mut self) {
        for pair in self.slices_where(|fate| fate.is_boundary).windows(2) {
            // Peaks are judged by both figures, and whichever varies decides the sum.
            self.keep_highest(pair[0] + 1..=pair[1], |level| level.live + level.in_use());
        }
    }

    fn keep_highest(&mut self, slices: RangeInclusive<usize>, height: fn(&Level) -> f64) {
        let moments = self.overview.moments(slices);
        let Some(top) = moments.max_by(|a, b| height(&a.level).total_cmp(&height(&b.level))) else { return };
        self.keep(top.slice);
        // A spike is stored as a change from the slice before.
        if !top.peaks.is_empty() {
            self.keep(top.slice.saturating_sub(1));
        }
    }

    /// Of the process that was killed, and of ranks, since one that replaces another counts on from it.
    fn keep_last_moments(&mut self, killed: Option<usize>) {
        let overview = self.overview;
        let ranks = overview.trace.work.iter().filter(|(_, done)| done.is_collective);
        let images = ranks.map(|(_, done)| done.process.index()).chain(killed);
        images
            .filter_map(|image| overview.histories[image].gone?.checked_sub(1))
            .for_each(|slice| self.keep(slice));
    }

    /// Where the kernel was not asked, its figures come from the slices on both sides.
    fn keep_readings(&mut self) {
        let totals = &self.overview.totals;
        for slice in self.slices_where(|fate| fate.is_kept).into_iter().filter(|&slice| !totals[slice].read) {
            let is_read = |&other: &usize| totals[other].read;
            let nearest = [(0..slice).rfind(is_read), (slice..totals.len()).find(is_read)];
            nearest.into_iter().flatten().for_each(|other| self.keep(other));
        }
    }

    /// A process counts with what it held at its teardown for as long as it lingers.
    fn keep_teardowns(&mut self) {
        let overview = self.overview;
        // Each slice that is added may be one at which an earlier process lingers.
        let mut lingering: Vec<(usize, usize)> = (overview.histories.iter())
            .filter_map(|history| Some((history.teardown?, history.gone.unwrap_or(usize::MAX))))
            .collect();
        lingering.sort_unstable();
        for (teardown, gone) in lingering.into_iter().rev() {
            if (teardown..gone).any(|slice| self.fates.get(slice).is_none_or(|fate| fate.is_kept)) {
                self.keep(teardown);
            }
        }
    }
}

fn bucket_width(range: u64, most_buckets: u64) -> u64 {
    range.div_ceil(most_buckets).next_power_of_two()
}
