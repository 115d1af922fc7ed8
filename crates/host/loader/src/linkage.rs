//! Reading and changing the dynamic symbols and relocations of loaded objects.

use core::ops::Range;
use core::slice;
use core::sync::atomic::{AtomicUsize, Ordering::Release};

use libc::{Elf64_Rela, Elf64_Sym};

use crate::arch::{ADDRESS_RELOCATIONS, page_size};
use crate::dynamic::{DynamicSection, DynamicSymbol, SymbolTables};
use crate::headers::ProgramHeaders;
use crate::list::loaded_objects;

const DT_PLTRELSZ: usize = 2;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

/// A program or library that stays loaded: it came at start-up, or the loader's lock is held.
#[derive(Clone, Copy)]
pub struct PinnedObject {
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    /// Found once, since that takes system calls.
    headers: Option<ProgramHeaders>,
}

/// A word in which the loader puts a symbol's address.
pub struct SymbolReference {
    symbols: SymbolTables,
    index: u32,
    slot: *const usize,
}

impl SymbolReference {
    /// The symbol's name.
    pub fn name(&self) -> &'static [u8] {
        // SAFETY: the index comes from one of the object's relocations.
        unsafe { self.symbols.symbol_at(self.index) }.name
    }

    /// Where the word is.
    pub fn address(&self) -> usize {
        self.slot as usize
    }

    /// The address that it holds now.
    pub fn current_target(&self) -> usize {
        // SAFETY: the loader writes a word there.
        unsafe { self.slot.read() }
    }
}

impl PinnedObject {
    /// Every object, in the order that the loader searches them.
    ///
    /// # Safety
    /// No object is unloaded while the results are in use, as none is that was loaded at start-up.
    pub unsafe fn all() -> impl Iterator<Item = Self> {
        loaded_objects().map(|loaded| Self { bias: loaded.bias as usize, headers: loaded.program_headers() })
    }

    /// None for an object that has no dynamic section.
    pub fn dynamic_section(self) -> Option<DynamicSection> {
        // SAFETY: the object stays loaded.
        unsafe { DynamicSection::of_object(self.headers?) }
    }

    /// The functions that it exports.
    pub fn exported_functions(self) -> impl Iterator<Item = DynamicSymbol> {
        self.dynamic_section()
            .into_iter()
            .flat_map(DynamicSection::defined_symbols)
            .filter(|symbol| symbol.is_function)
    }

    /// The address of the function that a program would get from it under that name.
    pub fn exported_function(self, name: &[u8]) -> Option<usize> {
        let function =
            self.dynamic_section()?.default_definition(name).filter(|symbol| symbol.is_function)?;
        Some(function.addresses.start)
    }

    /// Visits its definition of that name in each version.
    pub fn for_each_definition(self, name: &[u8], mut visit: impl FnMut(&DynamicSymbol)) {
        let visit_and_go_on = |symbol: &DynamicSymbol| {
            visit(symbol);
            false
        };
        self.dynamic_section().and_then(|section| section.find_symbol_where(name, visit_and_go_on));
    }

    /// Whether it refers to another object's symbol of that name.
    pub fn imports_symbol(self, name: &[u8]) -> bool {
        let Some(section) = self.dynamic_section() else { return false };
        // The GNU hash table of an object that exports nothing counts only the null symbol.
        match section.symbols().nth(1) {
            Some(_) => section.undefined_symbols().any(|it| it.name == name),
            None => self.symbol_references().any(|it| it.name() == name),
        }
    }

    /// The parts of its writable segments that have their first contents in the file, and stay writable.
    pub fn initialized_data(self) -> impl Iterator<Item = Range<usize>> {
        self.headers.into_iter().flat_map(|headers| {
            let sealed = headers.segments_of(libc::PT_GNU_RELRO).next().map_or(0..0, |(range, _)| range);
            let writable = headers.segments_of(libc::PT_LOAD).filter(|(_, it)| it.p_flags & libc::PF_W != 0);
            writable.map(move |(range, header)| {
                let start = if sealed.contains(&range.start) { sealed.end } else { range.start };
                start as usize..(range.start + header.p_filesz) as usize
            })
        })
    }

    /// Makes later look-ups pass over one of this object's symbols. Says whether it could.
    ///
    /// # Safety
    /// No object may depend on finding it.
    pub unsafe fn hide_symbol(self, symbol: &DynamicSymbol) -> bool {
        const BINDING: u8 = 0xf0;
        // SAFETY: the entry begins with a word that holds its binding, and a binding of zero means local.
        unsafe {
            let mut first = symbol.entry.cast::<[u8; 8]>().read();
            first[core::mem::offset_of!(Elf64_Sym, st_info)] &= !BINDING;
            self.overwrite_word(symbol.entry as usize, usize::from_ne_bytes(first))
        }
    }

    /// The words in which the loader put the addresses of symbols for this object.
    pub fn symbol_references(self) -> impl Iterator<Item = SymbolReference> {
        let dynamic = self.dynamic_section();
        let relocations = move |(table, bytes)| {
            let (table, bytes) = (dynamic?.table_of_tag::<Elf64_Rela>(table)?, dynamic?.value_of_tag(bytes)?);
            // SAFETY: the two tags give a table and its size.
            Some(unsafe { slice::from_raw_parts(table, bytes / size_of::<Elf64_Rela>()) })
        };
        let symbols = dynamic.and_then(DynamicSection::symbol_tables);
        let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(relocations);
        tables.flatten().filter_map(move |relocation| {
            let slot = self.bias.wrapping_add(relocation.r_offset as usize) as *const usize;
            let holds_address = ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32));
            let symbols = symbols.filter(|_| holds_address && slot.is_aligned())?;
            Some(SymbolReference { symbols, index: (relocation.r_info >> 32) as u32, slot })
        })
    }

    /// Makes later look-ups of one of this object's functions find `address`. Says whether it could.
    ///
    /// # Safety
    /// The code there must be able to stand in for the function.
    pub unsafe fn redefine_symbol(self, function: &DynamicSymbol, address: usize) -> bool {
        let value = function.entry as usize + core::mem::offset_of!(Elf64_Sym, st_value);
        // SAFETY: the caller's promise. The loader adds the bias back.
        unsafe { self.overwrite_word(value, address.wrapping_sub(self.bias)) }
    }

    /// Points one of this object's references at `address`. Says whether it could.
    ///
    /// # Safety
    /// As for [`Self::redefine_symbol`].
    pub unsafe fn rebind_reference(self, reference: &SymbolReference, address: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.overwrite_word(reference.slot as usize, address) }
    }

    unsafe fn overwrite_word(self, word: usize, value: usize) -> bool {
        let Some(headers) = self.headers else { return false };
        let page_of = |address: usize| address & !(page_size() - 1);
        let page = page_of(word);
        let segment = headers.segments_of(libc::PT_LOAD).find(|(range, _)| range.contains(&(word as u64)));
        let Some(flags) = segment.map(|(_, header)| header.p_flags) else { return false };
        let sealed = headers
            .segments_of(libc::PT_GNU_RELRO)
            .any(|(range, _)| (page_of(range.start as usize)..page_of(range.end as usize)).contains(&page));
        let protect = |access: libc::c_int| {
            // SAFETY: both calls below leave the page every right that it had.
            unsafe { libc::syscall(libc::SYS_mprotect, page, page_size(), access as usize) == 0 }
        };
        let writable = flags & libc::PF_W != 0 && !sealed;
        let access = libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        if !writable && !protect(access | libc::PROT_WRITE) {
            return false;
        }
        // SAFETY: the word is aligned, and now writable. The store releases whatever the caller prepared
        // for the new address to any thread that is running already.
        unsafe { AtomicUsize::from_ptr(word as *mut usize) }.store(value, Release);
        if !writable {
            protect(access);
        }
        true
    }
}
