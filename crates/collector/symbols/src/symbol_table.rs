//! A compact index of the functions or variables in `.symtab` or `.dynsym`. Names stay in the file, since
//! TensorFlow's take 160 MiB.

use std::io::Read;

use gimli::Reader;
use object::{LittleEndian, elf, pod};

use crate::elf::Elf;
use crate::paged::PagedReader;

type ElfSymbol = elf::Sym64<LittleEndian>;

/// How far back to look for a function that encloses smaller ones, as hand-written assembly may.
const MAX_NESTED: usize = 8;

#[derive(Clone, Copy)]
pub enum SymbolKind {
    Function,
    Variable,
    /// Its address is an offset in the module's block of thread-local variables.
    ThreadLocal,
}

pub struct SymbolTable {
    /// By address, one for each.
    entries: Vec<Entry>,
    names: PagedReader,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    size: u32,
    name: u32,
}

impl SymbolTable {
    /// The fullest table of a binary and its debug file.
    pub fn find(elf: &Elf, debug: Option<&Elf>, kind: SymbolKind) -> Option<Self> {
        let tables = [(debug.unwrap_or(elf), ".symtab"), (elf, ".symtab"), (elf, ".dynsym")];
        tables.into_iter().find_map(|(elf, name)| Self::read(elf, name, kind))
    }

    fn read(elf: &Elf, section_name: &str, kind: SymbolKind) -> Option<Self> {
        let section = elf.section(section_name)?;
        let names = elf.stored_bytes(elf.linked_section(section)?);
        let mut stream = elf.file.stream(section.offset, section.size);
        let mut left = section.size as usize / size_of::<ElfSymbol>();
        let mut batch = vec![ElfSymbol::default(); left.min(4096)];
        // Reserve room for every symbol at once: growing would leave holes in the heap, while room that
        // is never written costs no memory.
        let mut entries = Vec::new();
        entries.try_reserve_exact(left).ok()?;
        while left > 0 {
            batch.truncate(left);
            left -= batch.len();
            stream.read_exact(pod::bytes_of_slice_mut(&mut batch)).ok()?;
            entries.extend(batch.iter().filter_map(|symbol| as_entry(symbol, kind)));
        }
        // Aliases share an address. The largest covers the most, and the name's offset breaks ties.
        entries.sort_unstable_by_key(|entry| (entry.start, !entry.size, !entry.name));
        entries.dedup_by_key(|entry| entry.start);
        entries.shrink_to_fit();
        Some(Self { entries, names })
    }

    /// The mangled name and the start of the symbol whose extent includes `address`. In a stripped library the
    /// nearest preceding symbol is usually some other one.
    pub fn symbol_at(&self, address: u64) -> Option<(String, u64)> {
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let covers = |entry: &&Entry| address - entry.start < entry.size.into();
        let entry = before.iter().rev().take(MAX_NESTED).find(covers)?;
        let mut names = self.names.clone();
        names.skip(entry.name as usize).ok()?;
        Some((names.read_null_terminated_slice().ok()?.to_string_lossy().ok()?.into_owned(), entry.start))
    }

    pub fn held_bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + self.names.held_bytes()
    }
}

fn as_entry(symbol: &ElfSymbol, kind: SymbolKind) -> Option<Entry> {
    let entry = Entry {
        start: symbol.st_value.get(LittleEndian),
        size: symbol.st_size.get(LittleEndian).try_into().ok()?,
        name: symbol.st_name.get(LittleEndian),
    };
    let wanted = match kind {
        SymbolKind::Function => elf::STT_FUNC,
        SymbolKind::Variable => elf::STT_OBJECT,
        SymbolKind::ThreadLocal => elf::STT_TLS,
    };
    let defined = symbol.st_shndx.get(LittleEndian) != elf::SHN_UNDEF;
    (symbol.st_type() == wanted && defined && entry.size > 0 && entry.name > 0).then_some(entry)
}
