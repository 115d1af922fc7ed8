//! The modules, Python code and frames that one process's shim defined, and the nodes that they become.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use leakscan_protocol::{NativeFrame, PythonWord, SEGMENT_WORDS, StackId};
use leakscan_trace::{Location, LocationId, Module, ModuleId, Node, NodeId, Symbol, limits};

use super::generation_map::GenerationMap;
use crate::interner::Interner;
use crate::system::identity::ProcessIdentity;
use crate::trace_writer::decode_text;

/// Native and Python frames each get half of what a trace allows.
const MAX_SEGMENTS: usize = limits::STACK_DEPTH as usize / 2 / SEGMENT_WORDS;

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

#[derive(Clone, Copy, PartialEq)]
enum MergedFrame {
    Native(NativeFrame),
    Python { code: u64, offset: Option<u32> },
}

#[derive(Default)]
pub struct Frames {
    program: PathBuf,
    folder: PathBuf,
    pub own_module: Option<u16>,
    modules: HashMap<u16, (ModuleId, u64)>,
    codes: GenerationMap<u64, PythonCode>,
    segments: GenerationMap<StackId, Segment>,
    native_locations: HashMap<u64, LocationId>,
    python_locations: HashMap<u64, LocationId>,
    /// The frames of the stack that was merged last, and the node after each. The next one mostly
    /// shares hundreds of them.
    merged: Vec<(MergedFrame, Option<NodeId>)>,
}

impl Frames {
    pub fn new(identity: &ProcessIdentity) -> Self {
        Self { program: identity.program.clone(), folder: identity.folder.clone(), ..Self::default() }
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

    /// How many definitions were new in this generation.
    pub fn added_count(&self) -> usize {
        self.codes.added_count() + self.segments.added_count()
    }

    /// Forgets what the host has not defined in this generation.
    pub fn next_generation(&mut self) {
        self.segments.next_generation(|_| false);
        self.codes.next_generation(|_| false);
        self.python_locations.clear();
        self.merged.clear();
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
    fn merge_frames(&self, native: StackId, python: StackId) -> Vec<MergedFrame> {
        let (native, python) = (self.segment_words(native), self.segment_words(python));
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

    /// The innermost node of the stack with those native and Python frames.
    pub fn intern_stack(
        &mut self,
        native: StackId,
        python: StackId,
        interner: &mut Interner,
    ) -> Option<NodeId> {
        let frames = self.merge_frames(native, python);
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
