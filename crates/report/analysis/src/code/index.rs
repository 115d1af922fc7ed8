//! Interned frames, calls and sources. Ranks that run the same code share them.

use foldhash::HashMap;
use leakscan_trace::MemoryKind;

use crate::{Frame, Language, Memory, Role, Suppressions};

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct FrameId(u32);

/// A frame with all its callers.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct CallId(u32);

/// Numbered from 0 without gaps, so it can index a table.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct SourceId(u32);

impl SourceId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A site, as a reader sees it: sites that differ only in hidden frames are one source.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Source {
    pub call: Option<CallId>,
    pub memory: MemoryKind,
    /// The library's frame that mapped it, if it is a pool.
    pub pool: Option<FrameId>,
    /// The thread's name and the stack that started it.
    pub thread: Option<(String, Option<CallId>)>,
    /// The thread is a library's, and the outer part of `call` is the stack that waits for it.
    pub is_waited_for: bool,
}

impl Source {
    /// None for registered memory, which is also counted under another kind.
    pub fn kind(&self) -> Option<Memory> {
        match self.memory {
            MemoryKind::Heap => Some(Memory::Heap),
            MemoryKind::Python => Some(Memory::Python),
            MemoryKind::Mapping | MemoryKind::ThreadStack => Some(Memory::Mapping),
            MemoryKind::Pinned => Some(Memory::Pinned),
            MemoryKind::Earlier => Some(Memory::Earlier),
            MemoryKind::Registered => None,
        }
    }
}

/// What a stack says, kept with each call so that no question needs a walk.
#[derive(Clone, Copy, Debug, Default)]
pub struct StackFacts {
    /// The innermost frame of the user's own.
    pub own: Option<FrameId>,
    /// That frame with its callers.
    pub own_call: Option<CallId>,
    /// The most informative frame beneath that.
    pub beneath: Option<FrameId>,
    rank_beneath: u8,
    /// An import is under way beneath the user's frame.
    pub importing: bool,
    /// It has a Python frame.
    pub python: bool,
    /// The first suppression rule that matches it.
    pub rule: Option<u32>,
}

impl StackFacts {
    pub fn blame(&self) -> Option<FrameId> {
        self.own.or(self.beneath)
    }
}

#[derive(Debug)]
struct Entry {
    frame: Frame,
    /// The first frame seen at the same file and line.
    line: FrameId,
    rank: u8,
    imports: bool,
    rule: Option<u32>,
}

#[derive(Debug, Default)]
pub struct CodeIndex {
    frames: Vec<Entry>,
    frame_ids: HashMap<Frame, FrameId>,
    lines: HashMap<(String, u32), FrameId>,
    calls: Vec<(Option<CallId>, FrameId, StackFacts)>,
    call_ids: HashMap<(Option<CallId>, FrameId), CallId>,
    sources: Vec<Source>,
    source_ids: HashMap<Source, SourceId>,
    matched_rules: foldhash::HashSet<usize>,
    /// The text of each notebook cell, by the name that its frames have for a file.
    cell_sources: HashMap<String, String>,
}

impl CodeIndex {
    pub fn add_frame(&mut self, frame: Frame, rules: &Suppressions) -> FrameId {
        if let Some(&known) = self.frame_ids.get(&frame) {
            return known;
        }
        let id = FrameId(self.frames.len() as u32);
        let line =
            frame.file.clone().zip(frame.line).map_or(id, |place| *self.lines.entry(place).or_insert(id));
        let matching = rules.matching(&frame);
        self.matched_rules.extend(&matching);
        self.frame_ids.insert(frame.clone(), id);
        self.frames.push(Entry {
            line,
            rank: informativeness(&frame),
            imports: frame.file.as_deref() == Some("<frozen importlib._bootstrap>"),
            rule: matching.first().map(|&rule| rule as u32),
            frame,
        });
        id
    }

    pub fn add_call(&mut self, caller: Option<CallId>, frame: FrameId) -> CallId {
        let id = CallId(self.calls.len() as u32);
        let known = *self.call_ids.entry((caller, frame)).or_insert(id);
        if known == id {
            let (entry, mut facts) = (&self.frames[frame.0 as usize], self.stack_facts(caller));
            if entry.frame.role == Role::Own {
                facts = StackFacts {
                    own: Some(frame),
                    own_call: Some(id),
                    python: facts.python,
                    rule: facts.rule,
                    ..StackFacts::default()
                };
            } else if entry.rank >= facts.rank_beneath {
                (facts.beneath, facts.rank_beneath) = (Some(frame), entry.rank);
            }
            facts.importing |= entry.imports;
            facts.python |= entry.frame.language == Language::Python;
            facts.rule = facts.rule.into_iter().chain(entry.rule).min();
            self.calls.push((caller, frame, facts));
        }
        known
    }

    pub fn add_source(&mut self, source: Source) -> SourceId {
        *self.source_ids.entry(source).or_insert_with_key(|source| {
            self.sources.push(source.clone());
            SourceId(self.sources.len() as u32 - 1)
        })
    }

    pub fn add_cell_sources(&mut self, cells: impl Iterator<Item = (String, String)>) {
        self.cell_sources.extend(cells);
    }

    pub fn cell_source(&self, file: &str) -> Option<&str> {
        self.cell_sources.get(file).map(String::as_str)
    }

    /// One frame in each of the user's Python files.
    pub fn own_python_files(&self) -> impl Iterator<Item = &Frame> {
        let mut seen = foldhash::HashSet::default();
        let frames = self.frames.iter().map(|entry| &entry.frame);
        frames.filter(move |it| {
            (it.role, it.language) == (Role::Own, Language::Python) && seen.insert(&it.file)
        })
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize].frame
    }

    /// One frame that stands for all at its line, such as a comprehension and its function.
    pub fn line(&self, id: FrameId) -> FrameId {
        self.frames[id.0 as usize].line
    }

    pub fn stack_facts(&self, call: Option<CallId>) -> StackFacts {
        call.map_or_else(StackFacts::default, |call| self.calls[call.0 as usize].2)
    }

    /// Innermost first.
    pub fn stack(&self, call: Option<CallId>) -> impl Iterator<Item = FrameId> {
        std::iter::successors(call, |call| self.calls[call.0 as usize].0)
            .map(|call| self.calls[call.0 as usize].1)
    }

    /// Innermost first.
    pub fn frames(&self, call: Option<CallId>) -> Vec<Frame> {
        self.stack(call).map(|id| self.frame(id).clone()).collect()
    }

    pub fn source(&self, id: SourceId) -> &Source {
        &self.sources[id.index()]
    }

    pub fn source_facts(&self, id: SourceId) -> StackFacts {
        self.stack_facts(self.source(id).call)
    }

    pub fn source_ids(&self) -> impl ExactSizeIterator<Item = SourceId> + use<> {
        (0..self.sources.len() as u32).map(SourceId)
    }

    /// The first rule that matches the source's stack, or else the stack that started its thread.
    pub fn rule(&self, id: SourceId) -> Option<u32> {
        let (source, facts) = (self.source(id), self.source_facts(id));
        let starter = source.thread.as_ref().filter(|_| facts.own.is_none() || source.is_waited_for);
        facts.rule.or_else(|| self.stack_facts(starter?.1).rule)
    }

    pub fn rule_matched(&self, rule: usize) -> bool {
        self.matched_rules.contains(&rule)
    }
}

/// A line of a library's Python says most, and a wrapper around `malloc` says little.
fn informativeness(frame: &Frame) -> u8 {
    let name = frame.function.split(['(', '<']).next().unwrap_or("").to_ascii_lowercase();
    let wrapper = ["alloc", "memalign", "pydatamem", "mmap", "+0x"].iter().any(|word| name.contains(word));
    let generated = frame.file.as_deref().is_some_and(|file| file.starts_with('<'));
    match (frame.role, frame.language) {
        (Role::Runtime, _) => 0,
        (Role::Interpreter, _) => 1 + u8::from(!wrapper),
        (_, Language::Native) => 3 + u8::from(!wrapper),
        (_, Language::Python) => 4 + u8::from(!generated),
    }
}
