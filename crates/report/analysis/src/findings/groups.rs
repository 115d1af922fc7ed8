//! Which sources make one finding.

use foldhash::HashMap;
use leakscan_trend::Trend;
use leakscan_trend::constants::COMPARABLE;

use crate::Memory;
use crate::code::{CodeIndex, FrameId, SourceId};
use crate::job::{Curve, Job, Quantity};
use crate::span::Span;
use crate::summary::Basis;

/// What a group is named by.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Owner {
    /// The innermost line of the user's own, else the most informative frame.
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
    /// Windows cannot tell a late import from a leak, so there imports are kept apart.
    pub import: bool,
}

impl Key {
    pub fn of(id: SourceId, code: &CodeIndex, windows: bool) -> Self {
        let (source, facts) = (code.source(id), code.source_facts(id));
        let line = |frame: Option<FrameId>| frame.map(|frame| code.line(frame));
        let owner = match (source.pool, &source.thread) {
            (Some(maker), _) => Owner::Pool(code.frame(maker).module.clone().unwrap_or_default()),
            (None, Some((name, started_by))) if facts.own.is_none() => {
                Owner::Thread(name.clone(), line(code.stack_facts(*started_by).blame()))
            }
            _ => Owner::Line(line(facts.blame())),
        };
        let memory = source.kind().map(|kind| if kind == Memory::Python { Memory::Heap } else { kind });
        Self {
            owner,
            memory,
            rule: code.rule(id),
            import: windows && facts.importing && source.pool.is_none(),
        }
    }
}

/// Sources that are judged as one.
#[derive(Clone)]
pub struct Group {
    pub key: Key,
    pub sources: Vec<SourceId>,
    pub quantity: Quantity,
    pub curve: Curve,
    pub trend: Trend,
}

impl Group {
    pub fn judge(span: Span, key: Key, sources: Vec<SourceId>, quantity: Quantity) -> Self {
        let curve = span.job.curve(sources.iter().copied(), quantity);
        Self { key, sources, quantity, trend: span.judge(&curve), curve }
    }

    /// The same sources, measured over the phase in which a sum that they are part of grows.
    pub fn measured_with(self, sum: &Trend, span: Span) -> Self {
        Self { trend: sum.of_part(span.series(&self.curve)), ..self }
    }
}

/// The sources that change after the first row, by key.
pub fn by_key(job: &Job) -> Vec<(Key, Vec<SourceId>)> {
    let moving = job.code.source_ids().filter(|&id| !job.deltas(id).is_empty());
    partition(moving, |id| Key::of(id, &job.code, !matches!(job.grid.basis, Basis::Markers(_))))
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

/// Shares out the growth of a sum among its parts. Those that make up a fair share keep their names,
/// and the others are one more group if they do so together. What is not needed stays in `parts`.
pub fn explain(span: Span, sum: &Trend, parts: &mut Vec<Group>) -> Vec<Group> {
    let is_fair_share = |rate: f64| rate * COMPARABLE >= sum.rate;
    let named = parts.extract_if(.., |part| is_fair_share(sum.rate_of(&part.curve.bytes)));
    let mut groups: Vec<Group> = named.map(|part| part.measured_with(sum, span)).collect();
    if is_fair_share(parts.iter().map(|part| sum.rate_of(&part.curve.bytes)).sum()) {
        let (key, quantity) = (Key { owner: Owner::Many, ..parts[0].key.clone() }, parts[0].quantity);
        let sources: Vec<SourceId> = parts.drain(..).flat_map(|part| part.sources).collect();
        let curve = span.job.curve(sources.iter().copied(), quantity);
        groups
            .push(Group { key, sources, quantity, curve, trend: Trend::default() }.measured_with(sum, span));
    }
    groups
}
