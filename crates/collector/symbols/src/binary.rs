//! One binary's sources of names, put together.

use std::path::Path;

use leakscan_trace::Symbol;

use crate::debug_file;
use crate::demangle::{demangle, is_mangled};
use crate::dwarf::Dwarf;
use crate::elf::Elf;
use crate::file::UnchangedFile;
use crate::symbol_table::{SymbolKind, SymbolTable};

pub struct Binary {
    /// The binary, then its debug files.
    files: Vec<UnchangedFile>,
    symbols: Option<SymbolTable>,
    dwarf: Option<Dwarf>,
}

impl Binary {
    pub fn read(elf: &Elf, debug_root: &Path) -> Self {
        let debug = if elf.has_dwarf() { None } else { debug_file::find(elf, debug_root) };
        let fullest = debug.as_ref().unwrap_or(elf);
        let shared = debug_file::find_shared(fullest, debug_root);
        let all = [Some(elf), debug.as_ref(), shared.as_ref()];
        Self {
            files: all.into_iter().flatten().map(|elf| elf.file.clone()).collect(),
            symbols: SymbolTable::find(elf, debug.as_ref(), SymbolKind::Function),
            dwarf: fullest.has_dwarf().then(|| Dwarf::read(fullest, shared.as_ref())).flatten(),
        }
    }

    /// An estimate, from the sizes of its sections, of the memory that [`Self::read`] will take.
    pub fn expected_bytes(elf: &Elf) -> usize {
        let size = |name| elf.section(name).map_or(0, |section| section.size as usize);
        size(".symtab") / 2 + size(".debug_info") / 2
    }

    pub fn file(&self) -> &UnchangedFile {
        &self.files[0]
    }

    pub fn is_unchanged(&self) -> bool {
        self.files.iter().all(UnchangedFile::is_unchanged)
    }

    pub fn held_bytes(&self) -> usize {
        self.symbols.as_ref().map_or(0, SymbolTable::held_bytes)
            + self.dwarf.as_ref().map_or(0, Dwarf::held_bytes)
    }

    /// Innermost first. Empty if nothing covers the address.
    pub fn frames_at(&mut self, address: u64) -> Vec<Symbol> {
        let mut frames = self.dwarf.as_mut().and_then(|dwarf| dwarf.frames_at(address)).unwrap_or_default();
        if let Some((name, _)) = self.symbols.as_ref().and_then(|symbols| symbols.symbol_at(address)) {
            match frames.last_mut() {
                None => frames.push(Symbol { function: name, ..Symbol::default() }),
                // DWARF gives a C++ function with internal linkage only its bare name.
                Some(outermost) => {
                    let known = &outermost.function;
                    if known.is_empty() || (is_mangled(&name) && !is_mangled(known)) {
                        outermost.function = name;
                    }
                }
            }
        }
        for frame in &mut frames {
            frame.function = if frame.function.is_empty() { "??".into() } else { demangle(&frame.function) };
        }
        frames
    }
}
