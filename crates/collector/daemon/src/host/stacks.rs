//! One process's stacks as its shim defined them. They become nodes of the trace only when memory
//! of theirs outlives a slice, which for most of them is never.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use leakscan_protocol::{MemoryKind, NativeFrame, PythonWord, SEGMENT_WORDS, StackId};
use leakscan_trace::{
    Location, LocationId, Memory, Module, ModuleId, Node, NodeId, Site, SiteId, Symbol, Thread, limits,
};

use super::generation_map::GenerationMap;
use crate::interner::Interner;
use crate::live_set::{Tallies, TallyId};
use crate::system::identity::ProcessIdentity;

/// Native and Python frames each get half of what a trace allows.
const MAX_SEGMENTS: usize = limits::STACK_DEPTH as usize / 2 / SEGMENT_WORDS;

/// The new definitions that end a generation. They take more words than two rings hold, so no event
/// of the generation before is still on its way.
const GENERATION_DEFINITIONS: usize = 100_000;
/// Ending one visits every live block, so it also takes a definition for this many of them.
const BLOCKS_PER_DEFINITION: usize = 4;

struct Segment {
    outer: StackId,
    words: Box<[u64]>,
}

pub struct PythonCode {
    pub minor: u8,
    pub first_line: u32,
    pub name: String,
    pub file: String,
    pub lines: Box<[u8]>,
}

pub struct StackDefinition {
    pub memory: MemoryKind,
    pub native: StackId,
    pub python: StackId,
    pub creator: StackId,
    pub thread: Box<str>,
}

/// A definition, and what it became in the trace once that was needed.
struct Entry {
    definition: StackDefinition,
    node: Option<Option<NodeId>>,
    /// Its site, and that site's `touched_later` site.
    sites: [Option<SiteId>; 2],
}

#[derive(Default)]
pub struct Stacks {
    program: PathBuf,
    folder: PathBuf,
    pub own_module: Option<u16>,
    modules: HashMap<u16, (ModuleId, u64)>,
    codes: GenerationMap<u64, PythonCode>,
    segments: GenerationMap<StackId, Segment>,
    tallies: GenerationMap<StackId, (TallyId, MemoryKind)>,
    /// By tally.
    entries: Vec<Entry>,
    native_locations: HashMap<u64, LocationId>,
    python_locations: HashMap<u64, LocationId>,
    /// The frames of the stack that was merged last, and the node after each. The next one mostly
    /// shares hundreds of them.
    merged: Vec<(MergedFrame, Option<NodeId>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum MergedFrame {
    Native(NativeFrame),
    Python { code: u64, offset: Option<u32> },
}

pub fn decode_text(bytes: &[u8]) -> String {
    // A replacement character takes three bytes.
    String::from_utf8_lossy(&bytes[..bytes.len().min(limits::STRING_BYTES / 4)]).into_owned()
}

impl Stacks {
    pub fn new(identity: &ProcessIdentity, tallies: &mut Tallies) -> Self {
        let mut stacks =
            Self { program: identity.program.clone(), folder: identity.folder.clone(), ..Self::default() };
        let none = StackId::NONE;
        let nowhere = StackDefinition {
            memory: MemoryKind::Heap,
            native: none,
            python: none,
            creator: none,
            thread: "".into(),
        };
        stacks.define_stack(none, nowhere, tallies);
        stacks
    }

    /// A relative name is relative to where the process began, if the file is there.
    fn resolve_path(&self, name: &[u8]) -> PathBuf {
        let path = Path::new(OsStr::from_bytes(name));
        let relative = Some(self.folder.join(path)).filter(|joined| path.is_relative() && joined.is_file());
        relative.map_or_else(|| path.to_owned(), |joined| joined.components().collect())
    }

    pub fn define_module(
        &mut self,
        index: u16,
        bias: u64,
        build_id: &[u8],
        name: &[u8],
        interner: &mut Interner,
    ) {
        let path = if name.is_empty() { self.program.clone() } else { self.resolve_path(name) };
        // Wheels reach their libraries through `$ORIGIN/..`, by several ways.
        let roundabout = path.components().any(|part| part == std::path::Component::ParentDir);
        let path = roundabout.then(|| path.canonicalize().ok()).flatten().unwrap_or(path);
        let module = Module { path: decode_text(path.as_os_str().as_bytes()), build_id: build_id.to_vec() };
        self.modules.insert(index, (interner.intern_module(module), bias));
    }

    pub fn define_code(&mut self, id: u64, mut code: PythonCode) {
        if !code.file.starts_with(['/', '<']) {
            code.file = decode_text(self.resolve_path(code.file.as_bytes()).as_os_str().as_bytes());
        }
        self.codes.define(id, || code);
    }

    pub fn define_segment(&mut self, id: StackId, outer: StackId, words: &[u64]) -> Option<()> {
        (words.len() <= SEGMENT_WORDS && id != StackId::NONE).then(|| {
            self.segments.define(id, || Segment { outer, words: words.into() });
        })
    }

    pub fn define_stack(&mut self, id: StackId, definition: StackDefinition, tallies: &mut Tallies) {
        self.tallies.define(id, || {
            let (tally, memory) = (tallies.add(), definition.memory);
            let entry = Entry { definition, node: None, sites: [None; 2] };
            match self.entries.get_mut(tally.0 as usize) {
                Some(recycled) => *recycled = entry,
                None => self.entries.push(entry),
            }
            (tally, memory)
        });
    }

    pub fn is_generation_over(&self, live_blocks: usize) -> bool {
        self.codes.added_count() + self.segments.added_count() + self.tallies.added_count()
            >= GENERATION_DEFINITIONS.max(live_blocks / BLOCKS_PER_DEFINITION)
    }

    /// Forgets what the host has not used in this generation, but for the stacks `in_use` by live memory.
    pub fn start_generation(
        &mut self,
        in_use: impl Iterator<Item = TallyId>,
        tallies: &mut Tallies,
        interner: &mut Interner,
    ) {
        let mut is_used = vec![false; self.entries.len()];
        for tally in in_use.chain([TallyId::default()]) {
            // A region that came with a fork names a tally of the parent's.
            is_used.get_mut(tally.0 as usize).into_iter().for_each(|used| *used = true);
        }
        // Threads name their creators for as long as they run, and the rare kinds are few.
        let keep = |(tally, memory): &(TallyId, MemoryKind)| {
            let is_common = matches!(memory, MemoryKind::Heap | MemoryKind::Python | MemoryKind::Mapping);
            !is_common || is_used[tally.0 as usize]
        };
        let (mut kept, mut forgotten): (Vec<_>, Vec<_>) =
            self.tallies.stale_values().copied().partition(keep);
        kept.retain(|(tally, _)| self.entries[tally.0 as usize].node.is_none());
        kept.sort_unstable_by_key(|(tally, _)| tally.0);
        kept.into_iter().for_each(|(tally, _)| _ = self.node_of(tally, interner));
        // Stacks that are defined one after another are alike, and so get neighbouring tallies.
        forgotten.sort_unstable_by_key(|(tally, _)| std::cmp::Reverse(tally.0));
        forgotten.into_iter().for_each(|(tally, _)| tallies.recycle(tally));
        self.tallies.next_generation(keep);
        self.segments.next_generation(|_| false);
        self.codes.next_generation(|_| false);
        self.python_locations.clear();
        self.merged.clear();
    }

    #[inline]
    pub fn tally_of(&self, id: StackId) -> Option<(TallyId, MemoryKind)> {
        self.tallies.get(&id).copied()
    }

    pub fn site_of(&mut self, tally: TallyId, touched_later: bool, interner: &mut Interner) -> SiteId {
        let (index, twin) = (tally.0 as usize, usize::from(touched_later));
        let Entry { definition, sites, .. } = &self.entries[index];
        if let Some(site) = sites[twin] {
            return site;
        }
        let (memory, name) = (trace_memory(definition.memory), definition.thread.to_string());
        let creator = Some(definition.creator)
            .filter(|creator| *creator != StackId::NONE)
            .and_then(|id| self.tally_of(id));
        let thread = creator.map(|(creator, _)| Thread { name, started_by: self.node_of(creator, interner) });
        let stack = self.node_of(tally, interner);
        let site = interner.intern_site(Site { stack, memory, touched_later, thread });
        self.entries[index].sites[twin] = Some(site);
        site
    }

    /// The site of a stack that has one already, unless its memory is threads' stacks.
    pub fn owned_site(&self, tally: TallyId) -> Option<SiteId> {
        let Entry { definition, sites: [site, _], .. } = self.entries.get(tally.0 as usize)?;
        site.filter(|_| definition.memory != MemoryKind::ThreadStack)
    }

    /// Outermost first.
    fn segment_words(&self, innermost: StackId) -> Vec<u64> {
        let segments =
            std::iter::successors(self.segments.get(&innermost), |segment| self.segments.get(&segment.outer));
        let mut parts: Vec<_> = segments.take(MAX_SEGMENTS).map(|segment| &segment.words[..]).collect();
        parts.reverse();
        parts.concat()
    }

    /// The native and Python frames in one order, outermost first.
    fn merge_frames(&self, definition: &StackDefinition) -> Vec<MergedFrame> {
        let (native, python) = (self.segment_words(definition.native), self.segment_words(definition.python));
        let (mut frames, mut placed) = (Vec::with_capacity(native.len() + python.len()), 0);
        for word in python.into_iter().map(PythonWord::decode).chain([PythonWord::Anchor(u32::MAX)]) {
            match word {
                PythonWord::Frame { code, offset } => frames.push(MergedFrame::Python { code, offset }),
                PythonWord::Anchor(index) => {
                    let end = (index as usize + 1).clamp(placed, native.len());
                    let calls = native[std::mem::replace(&mut placed, end)..end].iter().copied();
                    let hosts = calls.map(NativeFrame).filter(|call| Some(call.module()) != self.own_module);
                    frames.extend(hosts.map(MergedFrame::Native));
                }
            }
        }
        frames
    }

    fn node_of(&mut self, tally: TallyId, interner: &mut Interner) -> Option<NodeId> {
        let Entry { definition, node, .. } = &self.entries[tally.0 as usize];
        if let Some(known) = node {
            return *known;
        }
        let frames = self.merge_frames(definition);
        let shared = frames.iter().zip(&self.merged).take_while(|(new, (old, _))| *new == old).count();
        self.merged.truncate(shared);
        let mut node = self.merged.last().and_then(|(_, node)| *node);
        for &frame in &frames[shared..] {
            let location = match frame {
                MergedFrame::Native(call) => Some(self.native_location(call, interner)),
                MergedFrame::Python { code, offset } => self.python_location(code, offset, interner),
            };
            node = location.map(|location| interner.intern_node(Node { caller: node, location })).or(node);
            self.merged.push((frame, node));
        }
        self.entries[tally.0 as usize].node = Some(node);
        node
    }

    fn native_location(&mut self, frame: NativeFrame, interner: &mut Interner) -> LocationId {
        *self.native_locations.entry(frame.0).or_insert_with(|| {
            let module = self.modules.get(&frame.module());
            let address = frame.address().wrapping_sub(module.map_or(0, |(_, bias)| *bias));
            interner.intern_location(Location::Native { module: module.map(|(id, _)| *id), address })
        })
    }

    fn python_location(
        &mut self,
        code: u64,
        offset: Option<u32>,
        interner: &mut Interner,
    ) -> Option<LocationId> {
        let (word, code) = (PythonWord::Frame { code, offset }.encode(), self.codes.get(&code)?);
        Some(*self.python_locations.entry(word).or_insert_with(|| {
            let line = leakscan_cpython::line_at(code.minor, &code.lines, code.first_line, offset);
            interner.intern_location(Location::Python(Symbol {
                function: code.name.clone(),
                file: Some(code.file.clone()),
                line,
            }))
        }))
    }
}

fn trace_memory(kind: MemoryKind) -> Memory {
    match kind {
        MemoryKind::Heap => Memory::Heap,
        MemoryKind::Python => Memory::Python,
        MemoryKind::Mapping => Memory::Mapping,
        MemoryKind::ThreadStack => Memory::ThreadStack,
        MemoryKind::Pinned => Memory::Pinned,
        MemoryKind::Registered => Memory::Registered,
    }
}
