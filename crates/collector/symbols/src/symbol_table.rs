//! A compact index of the functions in `.symtab` or `.dynsym`. Names stay in the file, since
//! TensorFlow's take 160 MiB.

use std::io::Read;

use gimli::Reader;
use object::{LittleEndian, elf, pod};

use crate::elf::Elf;
use crate::paged::PagedReader;

type ElfSymbol = elf::Sym64<LittleEndian>;

/// How far back to look for a function that encloses smaller ones, as hand-written assembly may.
const MAX_NESTED: usize = 8;

pub struct SymbolTable {
    /// By address, one for each.
    functions: Vec<Function>,
    names: PagedReader,
}

#[derive(Clone, Copy)]
struct Function {
    start: u64,
    size: u32,
    name: u32,
}

impl SymbolTable {
    pub fn read(elf: &Elf, section_name: &str) -> Option<Self> {
        let section = elf.section(section_name)?;
        let names = elf.stored_bytes(elf.linked_section(section)?);
        let mut stream = elf.file.stream(section.offset, section.size);
        let mut left = section.size as usize / size_of::<ElfSymbol>();
        let mut batch = vec![ElfSymbol::default(); left.min(4096)];
        // Reserve room for every symbol at once: growing would leave holes in the heap, while room that
        // is never written costs no memory.
        let mut functions = Vec::new();
        functions.try_reserve_exact(left).ok()?;
        while left > 0 {
            batch.truncate(left);
            left -= batch.len();
            stream.read_exact(pod::bytes_of_slice_mut(&mut batch)).ok()?;
            functions.extend(batch.iter().filter_map(as_function));
        }
        // Aliases share an address. The largest covers the most, and the name's offset breaks ties.
        functions.sort_unstable_by_key(|function| (function.start, !function.size, !function.name));
        functions.dedup_by_key(|function| function.start);
        functions.shrink_to_fit();
        Some(Self { functions, names })
    }

    /// The mangled name of the function whose extent includes `address`. In a stripped library the
    /// nearest preceding symbol is usually some other function.
    pub fn name_at(&self, address: u64) -> Option<String> {
        let before = &self.functions[..self.functions.partition_point(|function| function.start <= address)];
        let covers = |function: &&Function| address - function.start < function.size.into();
        let function = before.iter().rev().take(MAX_NESTED).find(covers)?;
        let mut names = self.names.clone();
        names.skip(function.name as usize).ok()?;
        Some(names.read_null_terminated_slice().ok()?.to_string_lossy().ok()?.into_owned())
    }

    pub fn held_bytes(&self) -> usize {
        size_of_val(&self.functions[..]) + self.names.held_bytes()
    }
}

fn as_function(symbol: &ElfSymbol) -> Option<Function> {
    let function = Function {
        start: symbol.st_value.get(LittleEndian),
        size: symbol.st_size.get(LittleEndian).try_into().ok()?,
        name: symbol.st_name.get(LittleEndian),
    };
    let defined = symbol.st_shndx.get(LittleEndian) != elf::SHN_UNDEF;
    (symbol.st_type() == elf::STT_FUNC && defined && function.size > 0 && function.name > 0)
        .then_some(function)
}
