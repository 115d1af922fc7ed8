//! Brings one trace's sites into the index of all code.

use foldhash::{HashMap, HashSet};
use leakscan_trace::{Location, LocationId, MemoryKind, NodeId, Site, Symbol, Trace};

use super::cells::Cells;
use super::index::CallId;
use super::interpreter::InterpreterCode;
use super::ownership::CodeOwners;
use super::{CodeIndex, FrameId, Source, SourceId, file_name};
use crate::{Frame, Language, Options, Role, Suppressions};

/// A line that has a library map afresh in this many slices is the cause of those mappings, and did not merely
/// happen to create a pool.
const MANY_MAPPINGS: u32 = 6;
/// The one frame of the memory that has no stack because it was there first. Every view can show a frame.
const EARLIER_LABEL: &str = "memory from before the attach";

/// The source of each of the trace's sites.
pub fn import(trace: &Trace, options: &Options, code: &mut CodeIndex) -> Vec<SourceId> {
    let (ownership, cells) = (CodeOwners::new(trace, options), Cells::new(trace));
    code.add_cell_sources(cells.sources());
    let mut importer =
        Importer { trace, locations: Vec::new(), calls: Vec::with_capacity(trace.nodes.len()) };
    let interpreter = InterpreterCode::new(trace);
    for location in (0..trace.locations.len() as u32).map(LocationId) {
        let all = if interpreter.is_generated(location) { Vec::new() } else { frames_at(trace, location) };
        let shown = all.into_iter().rev().filter_map(|frame| {
            let role = match ownership.role(&frame)? {
                Role::Own | Role::Library if interpreter.owns_frame(location, &frame) => Role::Interpreter,
                role => role,
            };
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
    let mut waiters = vec![None; trace.sites.len()];
    trace.waiters.iter().for_each(|&(site, stack)| waiters[site.index()] = importer.call(Some(stack)));
    let sources: Vec<Source> =
        trace.sites.iter().zip(waiters).map(|(site, waiter)| importer.source(site, waiter, code)).collect();
    let pools = find_pools(trace, &sources, code);
    sources.into_iter().zip(pools).map(|(source, pool)| code.add_source(Source { pool, ..source })).collect()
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

    fn source(&self, site: &Site, waiter: Option<CallId>, code: &mut CodeIndex) -> Source {
        if site.memory == MemoryKind::Earlier {
            let label = Frame { function: EARLIER_LABEL.into(), role: Role::Library, ..Frame::default() };
            let label = code.add_frame(label, &Suppressions::default());
            let call = Some(code.add_call(None, label));
            return Source { call, memory: site.memory, pool: None, thread: None, is_waited_for: false };
        }
        let locations = self.trace.stack(site.stack).map(|location| &self.locations[location.index()]);
        let inner_end: Vec<&Frames> = locations.take_while(|at| at.hidden).collect();
        let mut call = inner_end.iter().rfold(self.call(site.stack), |caller, at| at.called_by(caller, code));

        // A thread that runs the user's code has its own line, whoever waits for it.
        let is_waited_for = code.stack_facts(call).own.is_none() && code.stack_facts(waiter).own.is_some();
        if is_waited_for {
            let frames: Vec<FrameId> = code.stack(call).collect();
            call = frames.into_iter().rfold(waiter, |caller, frame| Some(code.add_call(caller, frame)));
        }
        let thread = site.thread.as_ref().map(|thread| {
            // The threads of one pool differ only in a number.
            let name = thread.name.trim_end_matches(|c: char| c.is_ascii_digit() || "-_#/: ".contains(c));
            (name.to_owned(), self.call(thread.started_by))
        });
        Source { call, memory: site.memory, pool: None, thread, is_waited_for }
    }
}

/// For each site, the library's frame that mapped it if it is a pool that fills up.
fn find_pools(trace: &Trace, sources: &[Source], code: &CodeIndex) -> Vec<Option<FrameId>> {
    let maker_and_line = |source: &Source| {
        let is_library =
            |&id: &FrameId| code.frame(id).role == Role::Library && code.frame(id).module.is_some();
        let mut frames = code.stack(source.call.filter(|_| source.memory == MemoryKind::Mapping));
        let maker = frames.find(|&id| code.frame(id).role != Role::Runtime).filter(is_library)?;
        Some((maker, code.stack_facts(source.call).own.map(|own| code.line(own))))
    };
    let origins: Vec<_> = sources.iter().map(maker_and_line).collect();
    let mut slices = HashMap::<_, u32>::default();
    if trace.sites.iter().any(|site| site.touched_later) {
        for slice in &trace.slices {
            let changes =
                slice.processes.iter().flat_map(|part| &part.changes).filter(|change| change.blocks > 0);
            let mapping: HashSet<_> = changes.filter_map(|change| origins[change.site.index()]).collect();
            mapping.into_iter().for_each(|origin| *slices.entry(origin).or_default() += 1);
        }
    }
    let is_pool = |origin: &_| slices.get(origin).is_none_or(|&slices| slices < MANY_MAPPINGS);
    let pool = |(site, origin): (&Site, Option<_>)| {
        Some(origin.filter(|origin| site.touched_later && is_pool(origin))?.0)
    };
    trace.sites.iter().zip(origins).map(pool).collect()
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
