//! Notebook cells. Each edit gives a cell a new file name, and yet it is the same place to its author.
//!
//! So each line is followed from one execution of its cell to the next, and a frame is shown where its line
//! was last run.

mod edits;

use foldhash::{HashMap, HashSet};
use leakscan_trace::{Cell, Location, Node, ProcessId, Symbol, Trace};

use crate::{Frame, Language, Role};
use edits::Version;

/// `%%time` and `%%timeit` compile the body of every cell under these names.
const TIMED_FILES: [&str; 3] = ["<timed exec>", "<timed eval>", "<magic-timeit>"];
/// For code that ran without a number, such as the queries of a front end.
const HIDDEN_FILE: &str = "<hidden cell>";
/// An execution without an id is compared with at most this many cells, the most recently run.
const CELLS_COMPARED: usize = 500;

/// A line through all its edits, as an index of `Cells::lines`.
type LineId = usize;

/// A line as it was last run.
struct LatestLine<'a> {
    cell: &'a Cell,
    number: u32,
    text: &'a str,
}

/// A cell as it was last run.
struct LatestCell<'a> {
    record: &'a Cell,
    version: Version<'a>,
    lines: Vec<LineId>,
}

/// The code that was compiled under one file name.
struct CellFile<'a> {
    source: &'a str,
    /// Empty for hidden code.
    lines: Vec<LineId>,
}

/// The cells of one trace.
#[derive(Default)]
pub struct Cells<'a> {
    lines: Vec<LatestLine<'a>>,
    files: HashMap<&'a str, CellFile<'a>>,
    /// Every execution, with the slice that follows its start.
    runs: Vec<(usize, &'a Cell)>,
    /// By process, where there are several kernels to tell apart.
    pids: HashMap<ProcessId, u32>,
}

impl<'a> Cells<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let mut cells = Self::default();
        let mut kernels: HashMap<ProcessId, Vec<LatestCell>> = HashMap::default();
        let mut ambiguous = HashSet::default();
        for (slice, record) in &trace.cells {
            cells.runs.push((*slice, record));
            let lines = match record.number {
                0 => Vec::new(),
                _ => cells.add_execution(record, kernels.entry(record.process).or_default()),
            };
            // A kernel can be told to give all cells one name, and then its frames cannot be placed.
            let known = cells.files.get(record.file.as_str());
            if known.is_some_and(|known| known.source != record.source) {
                ambiguous.insert(record.file.as_str());
            }
            if known.is_none() || record.number != 0 {
                cells.files.insert(&record.file, CellFile { source: &record.source, lines });
            }
        }
        cells.files.retain(|file, _| !ambiguous.contains(file));
        if kernels.len() > 1 {
            let pid = |id: ProcessId| Some((id, trace.processes.get(id.index())?.pid));
            cells.pids = kernels.into_keys().filter_map(pid).collect();
        }
        cells
    }

    /// Returns the execution's lines. `kernel` has that kernel's cells, the most recently run last.
    fn add_execution(&mut self, record: &'a Cell, kernel: &mut Vec<LatestCell<'a>>) -> Vec<LineId> {
        if let Some(outer) = kernel.last().filter(|outer| outer.record.number == record.number)
            && let Some(body) = lines_of_body(outer, record)
        {
            return body;
        }
        let version = Version::new(&record.source);
        let earlier = find_earlier(kernel, record, &version).map(|position| kernel.remove(position));
        let origins = earlier.as_ref().map(|it| version.origins_in(&it.version, !record.id.is_empty()));
        let mut lines = Vec::new();
        for (index, text) in record.source.lines().enumerate() {
            let latest = LatestLine { cell: record, number: index as u32 + 1, text };
            match earlier.as_ref().zip(origins.as_ref()).and_then(|(it, from)| Some(it.lines[from[index]?])) {
                Some(known) => {
                    lines.push(known);
                    self.lines[known] = latest;
                }
                None => {
                    lines.push(self.lines.len());
                    self.lines.push(latest);
                }
            }
        }
        kernel.push(LatestCell { record, version, lines: lines.clone() });
        lines
    }

    /// The frame as the notebook's author knows it. A frame outside any cell stays as it is.
    pub fn place_frame(&self, frame: Frame) -> Frame {
        let Some(file) = frame.file.as_deref().and_then(|file| self.files.get(file)) else { return frame };
        // A frame that has just begun is at line 0.
        let index = frame.line.unwrap_or(0).saturating_sub(1) as usize;
        match file.lines.get(index).or(file.lines.last()) {
            Some(&line) => self.frame_at(line, frame.function),
            None => Frame { file: Some(HIDDEN_FILE.into()), role: Role::Library, ..frame },
        }
    }

    /// The frame of a node in the body of a timed cell. Only its callers show which cell that is.
    pub fn timed_frame(&self, trace: &Trace, node: &Node) -> Option<Frame> {
        let symbol_at = |location: leakscan_trace::LocationId| match &trace.locations[location.index()] {
            Location::Python(symbol) => Some(symbol),
            Location::Native { .. } => None,
        };
        let Symbol { function, file, line } = symbol_at(node.location)?;
        let timed_file = file.as_deref().filter(|file| TIMED_FILES.contains(file))?;
        let mut callers = trace.stack(node.caller).filter_map(symbol_at);
        let cell = callers.find_map(|caller| self.files.get(caller.file.as_deref()?))?;
        let body = cell.source.strip_prefix("%%time")?.lines().skip(1);
        // A function may come from another timed cell. `inner` is the loop of `%%timeit`.
        let name = function.rsplit('.').next()?;
        let is_here = name.starts_with('<')
            || (timed_file, name) == ("<magic-timeit>", "inner")
            || ["def", "class"].iter().any(|word| cell.source.contains(&format!("{word} {name}")));
        let blank = body.take_while(|line| line.trim().is_empty()).count();
        let line = cell.lines.get(blank + (*line)? as usize).filter(|_| is_here)?;
        Some(self.frame_at(*line, function.clone()))
    }

    /// The file name that frames get for each execution, with the slice that follows its start. A frame is
    /// named after the latest execution of its line.
    pub fn latest_runs(&self) -> impl Iterator<Item = (String, usize)> {
        self.runs.iter().map(|&(slice, cell)| (self.name_of(cell), slice))
    }

    /// The text of each execution in which some line was last run, by its name.
    pub fn sources(&self) -> impl Iterator<Item = (String, String)> {
        let latest = self.lines.iter().map(|line| (self.name_of(line.cell), line.cell));
        latest.collect::<HashMap<_, _>>().into_iter().map(|(name, cell)| (name, cell.source.clone()))
    }

    fn name_of(&self, cell: &Cell) -> String {
        let kernel = self.pids.get(&cell.process).map(|pid| format!(" (pid {pid})")).unwrap_or_default();
        format!("Cell In[{}]{kernel}", cell.number)
    }

    fn frame_at(&self, line: LineId, function: String) -> Frame {
        let LatestLine { cell, number, text } = self.lines[line];
        Frame {
            function,
            file: Some(self.name_of(cell)),
            line: Some(number),
            module: None,
            language: Language::Python,
            role: Role::Own,
            source: Some(text.to_owned()),
        }
    }
}

/// The position of the cell that this is another execution of.
fn find_earlier(kernel: &[LatestCell], record: &Cell, version: &Version) -> Option<usize> {
    if !record.id.is_empty() {
        return kernel.iter().rposition(|cell| cell.record.id == record.id);
    }
    let recent = kernel.iter().enumerate().skip(kernel.len().saturating_sub(CELLS_COMPARED));
    let edited = recent.filter_map(|(position, cell)| Some((position, version.likeness_to(&cell.version)?)));
    edited.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(position, _)| position)
}

/// A magic such as `%%capture` runs the body of its cell as a cell of its own, which has the same lines.
fn lines_of_body(outer: &LatestCell, inner: &Cell) -> Option<Vec<LineId>> {
    let source = outer.record.source.trim_end();
    let head = source.strip_suffix(inner.source.trim_end()).filter(|_| source.starts_with("%%"))?;
    outer.lines.get(head.matches('\n').count()..).map(<[_]>::to_vec)
}
