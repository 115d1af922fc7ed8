//! Finds CPython's own code where no file name gives it away: linked into the user's program, or
//! generated while it runs. The evidence is the shape of the stacks.

use foldhash::HashSet;
use leakscan_trace::{Location, LocationId, ModuleId, Trace};

use crate::Frame;

/// The folders of CPython's source tree that have C in them.
const SOURCE_FOLDERS: [&str; 6] = ["Objects", "Python", "Modules", "Parser", "Include", "Programs"];

/// Where one trace's interpreters are.
pub struct InterpreterCode<'a> {
    trace: &'a Trace,
    /// Those that hold the loop which runs Python code.
    modules: HashSet<ModuleId>,
    /// Where the source trees lay that they were built from.
    source_roots: HashSet<&'a str>,
    /// By location: in some stack, the interpreter was running when it was called.
    is_beneath: Vec<bool>,
}

impl<'a> InterpreterCode<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let is_python =
            |location: LocationId| matches!(trace.locations[location.index()], Location::Python(_));
        let locations = || (0..trace.locations.len() as u32).map(LocationId);
        let symbols = |location: LocationId| trace.symbols[location.index()].iter().flatten();
        // A stripped program has only Python frames to go by, and one that exports nothing has only names.
        let callers =
            trace.nodes.iter().filter(|node| is_python(node.location)).filter_map(|node| node.caller);
        let loops = locations()
            .filter(|&location| symbols(location).any(|it| it.function.contains("PyEval_EvalFrame")));
        let loops = loops.chain(callers.map(|caller| trace.nodes[caller.index()].location));
        let modules: HashSet<_> = loops.filter_map(|location| module_of(trace, location)).collect();

        let (mut source_roots, mut is_entry) = (HashSet::default(), Vec::new());
        for location in locations() {
            let is_in_module = module_of(trace, location).is_some_and(|module| modules.contains(&module));
            let named = symbols(location).filter(|it| is_in_module && has_cpython_name(&it.function));
            source_roots.extend(named.clone().filter_map(|it| source_root(it.file.as_deref()?)));
            is_entry.push(is_python(location) || named.count() > 0);
        }

        // A node's caller comes before it.
        let (mut is_running, mut is_beneath) = (Vec::new(), vec![false; trace.locations.len()]);
        for node in &trace.nodes {
            let was_running = node.caller.is_some_and(|caller| is_running[caller.index()]);
            is_beneath[node.location.index()] |= was_running;
            is_running.push(was_running || is_entry[node.location.index()]);
        }
        Self { trace, modules, source_roots, is_beneath }
    }

    /// Whether it is what a JIT made of Python code. That has no name, and the Python frame stands for it.
    pub fn is_generated(&self, location: LocationId) -> bool {
        self.is_beneath[location.index()]
            && matches!(self.trace.locations[location.index()], Location::Native { module: None, .. })
    }

    /// Whether a frame at that location is CPython's, and not that of a program which it is linked into. Of code
    /// without lines this cannot be known, but the Python line that called it says more anyway.
    pub fn owns_frame(&self, location: LocationId, frame: &Frame) -> bool {
        module_of(self.trace, location).is_some_and(|module| self.modules.contains(&module))
            && match frame.file.as_deref() {
                Some(file) => self.source_roots.iter().any(|root| is_in_source_tree(file, root)),
                None => self.is_beneath[location.index()] || has_cpython_name(&frame.function),
            }
    }
}

fn module_of(trace: &Trace, location: LocationId) -> Option<ModuleId> {
    match trace.locations[location.index()] {
        Location::Native { module, .. } => module,
        Location::Python(_) => None,
    }
}

/// CPython reserves the names that begin with `Py` or `_Py`, except those that start an extension.
fn has_cpython_name(function: &str) -> bool {
    let rest = function.trim_start_matches('_').strip_prefix("Py").unwrap_or_default();
    rest.starts_with(|c: char| c == '_' || c.is_ascii_uppercase())
        && !rest.starts_with("Init_")
        && rest.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `/src/` for `/src/Objects/object.c`.
fn source_root(file: &str) -> Option<&str> {
    let (folder, _) = file.rsplit_once('/')?;
    let root = folder.strip_suffix("Objects").or_else(|| folder.strip_suffix("Python"))?;
    (root.is_empty() || root.ends_with('/'))
        .then(|| root.strip_suffix("/./").map_or(root, |it| &root[..=it.len()]))
}

fn is_in_source_tree(file: &str, root: &str) -> bool {
    let folder = file.strip_prefix(root).and_then(|rest| rest.trim_start_matches("./").split_once('/'));
    folder.is_some_and(|(folder, _)| SOURCE_FOLDERS.contains(&folder))
}
