//! Epochs from markers, of which several processes may each give their own.

use std::collections::BTreeMap;

use leakscan_growth::MIN_POINTS;
use leakscan_trace::{self as trace, Marker, ProcessId, Trace};

use super::clock::{Clock, Grid, Mark};
use super::seconds;
use crate::EpochSource;

/// Longer runs keep evenly spaced epochs, which bounds the time and the size of a report.
const MOST_ROWS: usize = 256;

/// One process's markers from one source.
#[derive(Default)]
struct Beat<'a> {
    /// With the slices that they end, in rising order of number.
    markers: Vec<(usize, &'a Marker)>,
    count: u64,
}

impl Beat<'_> {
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
    beats: BTreeMap<ProcessId, Beat<'a>>,
}

impl<'a> Markers<'a> {
    /// Best source first.
    pub fn by_source(trace: &'a Trace) -> Vec<Self> {
        let mut sources: BTreeMap<EpochSource, BTreeMap<ProcessId, Beat>> = BTreeMap::new();
        for (index, slice) in trace.slices.iter().enumerate() {
            let Some(marker) = &slice.marker else { continue };
            let beat = sources.entry(marker.source.into()).or_default().entry(marker.process).or_default();
            if beat.markers.is_empty() || marker.number > beat.count {
                beat.markers.push((index, marker));
                beat.count = marker.number;
            }
        }
        for counted in &trace.epoch_counts {
            if let Some(beat) =
                sources.get_mut(&counted.source.into()).and_then(|b| b.get_mut(&counted.process))
            {
                beat.count = beat.count.max(counted.count);
            }
        }
        sources.into_iter().map(|(source, beats)| Self { source, beats }).collect()
    }

    /// By process image, the one whose markers it follows. Workers follow their parent, even if they
    /// mark too. A launcher that repeats its ranks' output leads nobody.
    fn leaders(&self, trace: &Trace) -> Vec<Option<ProcessId>> {
        let ranked = self.beats.keys().any(|id| trace.processes[id.index()].rank.is_some());
        let mut leaders: Vec<Option<ProcessId>> = Vec::with_capacity(trace.processes.len());
        for (id, process) in (0..).map(ProcessId).zip(&trace.processes) {
            let inherited = process.parent.and_then(|parent| *leaders.get(parent.index())?);
            let own = self.beats.get(&id).filter(|_| process.rank.is_some() == ranked);
            let overrules = |leader: ProcessId, own: &Beat| {
                trace.processes[leader.index()].rank == process.rank
                    && self.beats[&leader].count >= own.count.min(MIN_POINTS as u64 + 1)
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
        let mut beats: Vec<_> = self.beats.iter().filter(|(id, _)| leads(id)).collect();
        beats.sort_by_key(|(_, beat)| std::cmp::Reverse(beat.last_number()));
        let longest = beats[0].1;
        // Judge the epochs that all reached, but let none that stopped early cut the others short.
        let fewest = (longest.last_number() / 2).max(longest.last_number().min(MIN_POINTS as u64 + 1));
        beats.retain(|(_, beat)| beat.last_number() >= fewest);
        let reached = beats.iter().map(|(_, beat)| beat.last_number()).min().unwrap_or(0);
        let shared =
            &longest.markers[..longest.markers.partition_point(|(_, marker)| marker.number <= reached)];

        let marks: Vec<Mark> = thin(shared)
            .map(|&(slice, marker)| Mark {
                epoch: marker.number,
                position: marker.number as f64,
                seconds: seconds(trace.slices[slice].time_ns),
                label: Some(marker.label.clone()).filter(|label| !label.is_empty()),
            })
            .collect();
        let lists: BTreeMap<ProcessId, usize> = beats.iter().map(|(id, _)| **id).zip(0..).collect();
        Clock {
            boundaries: beats
                .iter()
                .map(|(_, beat)| marks.iter().map(|m| beat.slice_of(m.epoch)).collect())
                .collect(),
            follows: leaders
                .iter()
                .map(|leader| leader.and_then(|id| lists.get(&id).copied()).unwrap_or(0))
                .collect(),
            grid: Grid {
                source: self.source,
                count: beats.iter().map(|(_, beat)| beat.count).max().unwrap_or(0),
                recorded: Vec::new(),
                marks,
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

impl From<trace::EpochSource> for EpochSource {
    fn from(source: trace::EpochSource) -> Self {
        match source {
            trace::EpochSource::Api => Self::Api,
            trace::EpochSource::Function => Self::Function,
            trace::EpochSource::Keras => Self::Keras,
            trace::EpochSource::Lightning => Self::Lightning,
            trace::EpochSource::Transformers => Self::Transformers,
            trace::EpochSource::Torch => Self::Torch,
            trace::EpochSource::Output => Self::Output,
        }
    }
}
