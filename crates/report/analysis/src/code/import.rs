//! Brings one trace's sites into the index of all code.

use foldhash::HashMap;
use leakscan_trace::{Location, LocationId, MemoryKind, NodeId, Site, Symbol, Trace};

use super::cells::Cells;
use super::index::CallId;
use super::ownership::CodeOwners;
use super::{CodeIndex, FrameId, Source, SourceId, file_name};
use crate::{Frame, Language, Options, Role};

/// A stack that maps afresh in this many slices makes a mapping for each use, and is no pool.
const MANY_MAPPINGS: u32 = 6;

/// The source of each of the trace's sites.
pub fn import(trace: &Trace, options: &Options, code: &mut CodeIndex) -> Vec<SourceId> {
    let (ownership, cells) = (CodeOwners::new(trace, options), Cells::new(trace));
    let mut importer =
        Importer { trace, locations: Vec::new(), calls: Vec::with_capacity(trace.nodes.len()) };
    for location in 0..trace.locations.len() {
        let shown = frames_at(trace, LocationId(location as u32)).into_iter().rev().filter_map(|frame| {
            let role = ownership.role(&frame)?;
            Some(code.add_frame(cells.place_frame(Frame { role, ..frame }), &options.suppressions))
        });
        let frames: Vec<FrameId> = shown.collect();
        let hidden = frames.iter().all(|&id| code.frame(id).role == Role::Interpreter);
        importer.locations.push(Frames { frames, hidden });
    }
    for node in &trace.nodes {
        let (caller, at) = (importer.call(node.caller), &importer.locations[node.location.index()]);
        let timed = cells.timed_frame(trace, node).map(|frame| code.add_frame(frame, &options.suppressions));
        importer.calls.push(match timed {
            Some(frame) => Some(code.add_call(caller, frame)),
            None if at.hidden => caller,
            None => at.called_by(caller, code),
        });
    }
    let mappings = slices_that_map(trace);
    trace.sites.iter().map(|site| importer.source(site, &mappings, code)).collect()
}

/// The frames at one location, outermost first.
struct Frames {
    frames: Vec<FrameId>,
    /// Shown only at the inner end of a stack, where no Python frame stands for them.
    hidden: bool,
}

impl Frames {
    fn called_by(&self, caller: Option<CallId>, code: &mut CodeIndex) -> Option<CallId> {
        self.frames.iter().fold(caller, |caller, &frame| Some(code.add_call(caller, frame)))
    }
}

struct Importer<'a> {
    trace: &'a Trace,
    locations: Vec<Frames>,
    /// By node, without hidden frames.
    calls: Vec<Option<CallId>>,
}

impl Importer<'_> {
    fn call(&self, node: Option<NodeId>) -> Option<CallId> {
        self.calls[node?.index()]
    }

    fn source(&self, site: &Site, mappings: &HashMap<Option<NodeId>, u32>, code: &mut CodeIndex) -> SourceId {
        let locations = self.trace.stack(site.stack).map(|location| &self.locations[location.index()]);
        let inner_end: Vec<&Frames> = locations.take_while(|at| at.hidden).collect();
        let call = inner_end.iter().rfold(self.call(site.stack), |caller, at| at.called_by(caller, code));

        let filled_later = site.touched_later
            && site.memory == MemoryKind::Mapping
            && mappings.get(&site.stack).is_none_or(|&slices| slices < MANY_MAPPINGS);
        let maker = || code.stack(call).find(|&id| code.frame(id).role != Role::Runtime);
        let pool = filled_later.then(maker).flatten().filter(|&id| {
            let frame = code.frame(id);
            frame.role == Role::Library && frame.module.is_some()
        });
        let thread = site.thread.as_ref().map(|thread| {
            // The threads of one pool differ only in a number.
            let name = thread.name.trim_end_matches(|c: char| c.is_ascii_digit() || "-_#/: ".contains(c));
            (name.to_owned(), self.call(thread.started_by))
        });
        code.add_source(Source { call, memory: site.memory, pool, thread })
    }
}

/// For each stack, the slices in which it made a mapping.
fn slices_that_map(trace: &Trace) -> HashMap<Option<NodeId>, u32> {
    let mut slices = HashMap::default();
    if trace.sites.iter().any(|site| site.touched_later) {
        for slice in &trace.slices {
            let changes =
                slice.processes.iter().flat_map(|part| &part.changes).filter(|change| change.blocks > 0);
            let sites = changes.map(|change| &trace.sites[change.site.index()]);
            let stacks: foldhash::HashSet<_> =
                sites.filter(|site| site.memory == MemoryKind::Mapping).map(|site| site.stack).collect();
            stacks.into_iter().for_each(|stack| *slices.entry(stack).or_default() += 1);
        }
    }
    slices
}

/// Innermost first, and at least one.
fn frames_at(trace: &Trace, location: LocationId) -> Vec<Frame> {
    let frame = |symbol: &Symbol, module: Option<&String>, language| Frame {
        function: symbol.function.clone(),
        file: symbol.file.clone(),
        line: symbol.line,
        module: module.cloned(),
        language,
        role: Role::default(),
        source: None,
    };
    match &trace.locations[location.index()] {
        Location::Python(symbol) => vec![frame(symbol, None, Language::Python)],
        Location::Native { module, address } => {
            let module = module.map(|id| &trace.modules[id.index()].path);
            match trace.symbols[location.index()].as_deref() {
                Some(symbols @ [_, ..]) => {
                    symbols.iter().map(|symbol| frame(symbol, module, Language::Native)).collect()
                }
                _ => {
                    let function = format!("{}+{address:#x}", module.map_or("?", |path| file_name(path)));
                    vec![frame(&Symbol { function, ..Symbol::default() }, module, Language::Native)]
                }
            }
        }
    }
}
