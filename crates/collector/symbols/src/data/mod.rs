//! A binary's variables and their types, from its symbol tables and its DWARF.

mod entries;
mod index;
mod locals;
mod types;

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use entries::Entries;
use index::Index;
pub use locals::{Local, Piece, Place};
pub use types::{Member, Type, TypeId, TypeKind};

use crate::debug_file::{self, SYSTEM_ROOT};
use crate::demangle::demangle;
use crate::elf::Elf;
use crate::symbol_table::{SymbolKind, SymbolTable};

/// A global, static or thread-local variable.
#[derive(Clone, Debug)]
pub struct Global {
    /// As in the source.
    pub name: String,
    /// How far into it the address that was asked about lies.
    pub offset: u64,
    /// None without debug information.
    pub type_id: Option<TypeId>,
}

/// Says what one binary keeps where. Addresses are ELF virtual addresses.
pub struct DataNames {
    elf: Elf,
    debug: Option<Elf>,
    /// By [`SymbolKind`], each read when it is first needed.
    tables: [OnceCell<Option<SymbolTable>>; 3],
    entries: Option<Entries>,
    index: Option<Index>,
    types: types::Cache,
}

impl DataNames {
    /// None unless the file begins with the loaded module's `first_bytes`. Searches of its debug
    /// information end at the `deadline`, with what they have found.
    pub fn open(path: &Path, first_bytes: &[u8], deadline: Instant) -> Option<Self> {
        let elf = Elf::open_loaded(path, first_bytes)?;
        let debug = if elf.has_dwarf() { None } else { debug_file::find(&elf, Path::new(SYSTEM_ROOT)) };
        let entries = Entries::read(debug.as_ref().unwrap_or(&elf), deadline);
        Some(Self { elf, debug, tables: Default::default(), entries, index: None, types: Default::default() })
    }

    /// The function that covers an address.
    pub fn function_at(&self, address: u64) -> Option<String> {
        Some(self.symbol_at(SymbolKind::Function, address)?.0)
    }

    /// The variable that covers an address.
    pub fn global_at(&mut self, address: u64) -> Option<Global> {
        self.variable_at(SymbolKind::Variable, address)
    }

    /// The variable at an offset in the module's block of thread-local variables.
    pub fn thread_local_at(&mut self, offset: u64) -> Option<Global> {
        self.variable_at(SymbolKind::ThreadLocal, offset)
    }

    /// The variables in scope at an instruction. Those of inlined calls follow their callers'.
    pub fn locals_at(&mut self, address: u64) -> Vec<Local> {
        self.entries.as_mut().and_then(|entries| locals::in_scope(entries, address)).unwrap_or_default()
    }

    /// The class or struct of that name, given without its namespace. None if it is ambiguous.
    pub fn type_named(&mut self, name: &str) -> Option<TypeId> {
        self.index()?.definition(name)
    }

    /// What a type is, with typedefs and qualifiers seen through.
    pub fn describe(&mut self, id: TypeId) -> Option<Rc<Type>> {
        let found = self.types.get(self.entries.as_mut()?, id)?;
        // A compiler may define a class in only one of the units that use it.
        match found.name.as_ref().filter(|_| matches!(found.kind, TypeKind::Declared)) {
            Some(name) => self.type_named(name).and_then(|id| self.types.get(self.entries.as_mut()?, id)),
            None => None,
        }
        .or(Some(found))
    }

    fn variable_at(&mut self, kind: SymbolKind, address: u64) -> Option<Global> {
        let (name, start) = self.symbol_at(kind, address)?;
        let is_thread_local = matches!(kind, SymbolKind::ThreadLocal);
        let variable = self.index().and_then(|index| index.variable(is_thread_local, start));
        let type_id = variable.and_then(|offset| self.entries.as_mut()?.inherited_type(offset));
        Some(Global { name, offset: address - start, type_id })
    }

    fn symbol_at(&self, kind: SymbolKind, address: u64) -> Option<(String, u64)> {
        let table = self.tables[kind as usize]
            .get_or_init(|| SymbolTable::find(&self.elf, self.debug.as_ref(), kind));
        table.as_ref()?.symbol_at(address).map(|(name, start)| (demangle(&name), start))
    }

    fn index(&mut self) -> Option<&Index> {
        let entries = self.entries.as_mut()?;
        Some(self.index.get_or_insert_with(|| Index::build(entries)))
    }
}
