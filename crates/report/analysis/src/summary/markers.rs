//! Epochs from markers, of which several processes may each give their own.

use std::collections::BTreeMap;

use leakscan_trace::{self as trace, Marker, ProcessId, Trace};
use leakscan_trend::constants::MIN_STEPS;

use super::clock::{Basis, Boundary, Clock, Grid};
use super::seconds;
use crate::EpochSource;

/// Longer runs keep evenly spaced epochs, which bounds the time and the size of a report.
pub const MOST_ROWS: usize = 256;
/// One epoch of warm-up, the steps of a trend, and the marker that ends the last.
const ENOUGH_EPOCHS: u64 = MIN_STEPS as u64 + 2;

/// One process's markers from one source.
#[derive(Default)]
struct MarkerStream<'a> {
    /// With the slices that they end, in rising order of number.
    markers: Vec<(usize, &'a Marker)>,
    count: u64,
}

impl MarkerStream<'_> {
    fn last_number(&self) -> u64 {
        self.markers.last().map_or(0, |(_, marker)| marker.number)
    }

    /// The slice where it began that epoch, or the nearest before.
    fn slice_of(&self, epoch: u64) -> usize {
        self.markers[self.markers.partition_point(|(_, marker)| marker.number <= epoch).saturating_sub(1)].0
    }
}

/// The markers from one source.
pub struct Markers<'a> {
    source: EpochSource,
    /// Never empty, and each has a marker.
    streams: BTreeMap<ProcessId, MarkerStream<'a>>,
}

impl<'a> Markers<'a> {
    /// Best source first.
    pub fn by_source(trace: &'a Trace) -> Vec<Self> {
        let mut sources: BTreeMap<EpochSource, BTreeMap<ProcessId, MarkerStream>> = BTreeMap::new();
        for (index, slice) in trace.slices.iter().enumerate() {
            // No job counts further, and a float could not tell such numbers apart.
            let Some(marker) = slice.marker.as_ref().filter(|marker| marker.number <= trace::limits::AMOUNT)
            else {
                continue;
            };
            let stream = sources.entry(marker.source).or_default().entry(marker.process).or_default();
            if stream.markers.is_empty() || marker.number > stream.count {
                stream.markers.push((index, marker));
                stream.count = marker.number;
            }
        }
        for counted in &trace.epoch_counts {
            if let Some(stream) = sources.get_mut(&counted.source).and_then(|b| b.get_mut(&counted.process)) {
                stream.count = stream.count.max(counted.count);
            }
        }
        sources.into_iter().map(|(source, streams)| Self { source, streams }).collect()
    }

    /// By process image, the one whose markers it follows. Workers follow their parent, even if they
    /// mark too. A launcher that repeats its ranks' output leads nobody.
    fn leaders(&self, trace: &Trace) -> Vec<Option<ProcessId>> {
        let ranked = self.streams.keys().any(|id| trace.processes[id.index()].rank.is_some());
        let mut leaders: Vec<Option<ProcessId>> = Vec::with_capacity(trace.processes.len());
        for (id, process) in (0..).map(ProcessId).zip(&trace.processes) {
            let inherited = process.parent.and_then(|parent| *leaders.get(parent.index())?);
            let own = self.streams.get(&id).filter(|_| process.rank.is_some() == ranked);
            let overrules = |leader: ProcessId, own: &MarkerStream| {
                trace.processes[leader.index()].rank == process.rank
                    && self.streams[&leader].count >= own.count.min(ENOUGH_EPOCHS)
            };
            leaders.push(match (inherited, own) {
                (Some(leader), Some(own)) if overrules(leader, own) => inherited,
                (_, Some(_)) => Some(id),
                (_, None) => inherited,
            });
        }
        leaders
    }

    pub fn clock(&self, trace: &Trace) -> Clock {
        let leaders = self.leaders(trace);
        let leads = |id: &ProcessId| leaders[id.index()] == Some(*id);
        let mut streams: Vec<_> = self.streams.iter().filter(|(id, _)| leads(id)).collect();
        streams.sort_by_key(|(_, stream)| std::cmp::Reverse(stream.last_number()));
        let longest = streams[0].1;
        // Judge the epochs that all reached, but let none that stopped early cut the others short.
        let fewest = (longest.last_number() / 2).max(longest.last_number().min(ENOUGH_EPOCHS));
        streams.retain(|(_, stream)| stream.last_number() >= fewest);
        let reached = streams.iter().map(|(_, stream)| stream.last_number()).min().unwrap_or(0);
        let shared =
            &longest.markers[..longest.markers.partition_point(|(_, marker)| marker.number <= reached)];

        let rows: Vec<Boundary> = thin(shared)
            .map(|&(slice, marker)| Boundary {
                epoch: marker.number,
                position: marker.number as f64,
                seconds: seconds(trace.slices[slice].time_ns),
                label: Some(marker.label.clone()).filter(|label| !label.is_empty()),
                ..Boundary::default()
            })
            .collect();
        let lists: BTreeMap<ProcessId, usize> = streams.iter().map(|(id, _)| **id).zip(0..).collect();
        Clock {
            boundaries: streams
                .iter()
                .map(|(_, stream)| rows.iter().map(|m| stream.slice_of(m.epoch)).collect())
                .collect(),
            follows: leaders
                .iter()
                .map(|leader| leader.and_then(|id| lists.get(&id).copied()).unwrap_or(0))
                .collect(),
            grid: Grid {
                basis: Basis::Markers(self.source),
                count: streams.iter().map(|(_, stream)| stream.count).max().unwrap_or(0),
                rows,
                ..Grid::default()
            },
            notice: None,
        }
    }
}

/// The first two, the last, and between them markers at least a fixed number of epochs apart. The
/// collector keeps early markers densely, and they must not outvote the rest of a long run.
fn thin<'a, 'b>(markers: &'a [(usize, &'b Marker)]) -> impl Iterator<Item = &'a (usize, &'b Marker)> {
    let last = markers.last().map_or(0, |(_, marker)| marker.number);
    let (stride, mut due) = (last.div_ceil(MOST_ROWS as u64), 0);
    let kept = markers.iter().enumerate().filter(move |&(index, (_, marker))| {
        let keep = index < 2 || marker.number >= due || marker.number == last || markers.len() <= 16;
        due = if keep { marker.number.saturating_add(stride) } else { due };
        keep
    });
    kept.map(|(_, marker)| marker)
}
