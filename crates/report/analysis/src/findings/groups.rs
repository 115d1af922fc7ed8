//! Which sources make one finding.

use foldhash::HashMap;
use leakscan_growth::Trend;

use crate::code::{Catalog, FrameId, SourceId};
use crate::job::{Curve, Job, Measure, Span};
use crate::{EpochSource, Memory};

/// What a group is named by.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Owner {
    /// The innermost line of the user's own, else the most telling frame.
    Line(Option<FrameId>),
    /// The library whose mapping fills up.
    Pool(String),
    /// A thread that runs none of the user's code, by its name and the line that started it.
    Thread(String, Option<FrameId>),
    /// Many lines, each too small to tell alone.
    Many,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Key {
    pub owner: Owner,
    /// Python objects go with the heap, since an array is one of each. None if registered.
    pub memory: Option<Memory>,
    pub rule: Option<u32>,
    /// Windows of time cannot tell a late import from a leak, so there imports are kept apart.
    pub import: bool,
}

impl Key {
    fn of(id: SourceId, catalog: &Catalog, windows: bool) -> Self {
        let (source, gist) = (catalog.source(id), catalog.source_gist(id));
        let line = |frame: Option<FrameId>| frame.map(|frame| catalog.line(frame));
        let owner = match (source.pool, &source.thread) {
            (Some(maker), _) => Owner::Pool(catalog.frame(maker).module.clone().unwrap_or_default()),
            (None, Some((name, started_by))) if gist.own.is_none() => {
                Owner::Thread(name.clone(), line(catalog.gist(*started_by).blame()))
            }
            _ => Owner::Line(line(gist.blame())),
        };
        let memory = source.kind().map(|kind| if kind == Memory::Python { Memory::Heap } else { kind });
        Self { owner, memory, rule: catalog.rule(id), import: windows && gist.importing }
    }
}

/// Sources that are judged as one.
#[derive(Clone)]
pub struct Group {
    pub key: Key,
    pub sources: Vec<SourceId>,
    pub measure: Measure,
    pub curve: Curve,
    pub trend: Trend,
}

impl Group {
    pub fn judge(span: Span, key: Key, sources: Vec<SourceId>, measure: Measure) -> Self {
        let curve = span.job.curve(sources.iter().copied(), measure);
        Self { key, sources, measure, trend: span.judge(&curve), curve }
    }
}

/// The sources that change after the first row, by key.
pub fn by_key(job: &Job) -> Vec<(Key, Vec<SourceId>)> {
    let moving = job.catalog.source_ids().filter(|&id| !job.deltas(id).is_empty());
    partition(moving, |id| Key::of(id, &job.catalog, job.grid.source == EpochSource::Time))
}

/// In order of first appearance, so that the same traces always give the same report.
pub fn partition<K: Clone + Eq + std::hash::Hash>(
    sources: impl Iterator<Item = SourceId>,
    key: impl Fn(SourceId) -> K,
) -> Vec<(K, Vec<SourceId>)> {
    let (mut positions, mut parts) = (HashMap::default(), Vec::<(K, Vec<SourceId>)>::new());
    for id in sources {
        let position = *positions.entry(key(id)).or_insert_with_key(|key| {
            parts.push((key.clone(), Vec::new()));
            parts.len() - 1
        });
        parts[position].1.push(id);
    }
    parts
}
