//! Files, lines and inlined calls from DWARF.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use addr2line::Context;
use gimli::SectionId;
use leakscan_trace::{Symbol, limits};

use crate::elf::Elf;
use crate::paged::PagedReader;

/// What addr2line may keep of the units that it has parsed, before it starts afresh.
const PARSED_BUDGET: usize = 16 << 20;

pub struct Dwarf {
    sections: Arc<gimli::Dwarf<PagedReader>>,
    readers: Vec<(SectionId, PagedReader)>,
    context: Option<Context<PagedReader>>,
    /// What [`Self::parsed_so_far`] was before and after `context` was made.
    marks: (usize, usize),
}

impl Dwarf {
    pub fn read(elf: &Elf, shared: Option<&Elf>) -> Option<Self> {
        let mut readers = Vec::new();
        let mut load = |elf: &Elf, id: SectionId| -> io::Result<PagedReader> {
            if !is_needed(id) {
                return Ok(PagedReader::from_bytes(Vec::new()));
            }
            let reader = elf.debug_section(id.name())?;
            readers.push((id, reader.clone()));
            Ok(reader)
        };
        let mut sections = gimli::Dwarf::load(|id| load(elf, id)).ok()?;
        if let Some(shared) = shared {
            sections.load_sup(|id| load(shared, id)).ok()?;
        }
        #[expect(clippy::arc_with_non_send_sync, reason = "addr2line takes an Arc")]
        let mut dwarf = Self { sections: Arc::new(sections), readers, context: None, marks: (0, 0) };
        dwarf.clear_cache();
        dwarf.context.is_some().then_some(dwarf)
    }

    /// Innermost first, with names still mangled and empty where unknown.
    pub fn frames_at(&mut self, address: u64) -> Option<Vec<Symbol>> {
        if self.parsed_so_far() - self.marks.1 > PARSED_BUDGET {
            self.clear_cache();
        }
        let mut found = self.context.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let (file, line) = frame.location.map_or((None, None), |place| (place.file, place.line));
            // Past the limit, the outermost frame replaces the one before: it is the real function.
            frames.truncate(limits::INLINE_DEPTH - 1);
            frames.push(Symbol {
                function: name.unwrap_or_default().into_owned(),
                file: file.filter(|file| file.len() <= limits::STRING_BYTES).map(normalize_path),
                line: line.filter(|&line| line > 0),
            });
        }
        Some(frames)
    }

    /// An estimate.
    pub fn held_bytes(&self) -> usize {
        let pages: usize = self.readers.iter().map(|(_, reader)| reader.held_bytes()).sum();
        pages + self.parsed_so_far() - self.marks.0
    }

    fn clear_cache(&mut self) {
        self.context = None;
        self.marks.0 = self.parsed_so_far();
        self.context = Context::from_arc_dwarf(self.sections.clone()).ok();
        self.marks.1 = self.parsed_so_far();
    }

    /// addr2line does not tell how much it holds, so that is estimated from what it has read.
    fn parsed_so_far(&self) -> usize {
        let parsed = |(id, reader): &(SectionId, PagedReader)| match id {
            SectionId::DebugInfo => reader.visited_bytes() / 2,
            SectionId::DebugLine => reader.visited_bytes() * 2,
            SectionId::DebugAbbrev => reader.visited_bytes() * 12,
            _ => 0,
        };
        self.readers.iter().map(parsed).sum()
    }
}

fn is_needed(id: SectionId) -> bool {
    use SectionId::*;
    matches!(id, DebugAbbrev | DebugAddr | DebugAranges | DebugInfo | DebugLine | DebugLineStr)
        || matches!(id, DebugRanges | DebugRngLists | DebugStr | DebugStrOffsets)
}

/// Drops `.` and `..`, so that one file has one name. The path is absolute unless the build hid its
/// folder, as distributions' builds do.
fn normalize_path(path: &str) -> String {
    let mut normal = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            _ => normal.push(component),
        }
    }
    normal.to_string_lossy().into_owned()
}
