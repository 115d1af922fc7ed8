//! Reading and changing the dynamic symbols and relocations of loaded objects.

use core::ffi::c_char;
use core::slice;
use core::sync::atomic::{AtomicUsize, Ordering::Release};

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym};

use crate::arch::PAGE;
use crate::sys::{self, syscall};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// A program or library that was loaded at start-up, and so stays loaded.
#[derive(Clone, Copy)]
pub struct Object {
    pub bias: usize,
    headers: &'static [Elf64_Phdr],
}

/// A function that an object exports.
pub struct Function {
    pub name: &'static [u8],
    pub address: usize,
    symbol: *const Elf64_Sym,
}

/// A word in which the loader puts a symbol's address.
pub struct Reference {
    pub name: &'static [u8],
    slot: *const usize,
}

impl Reference {
    pub fn target(&self) -> usize {
        // SAFETY: the loader writes a word there.
        unsafe { self.slot.read() }
    }
}

impl Object {
    /// In the order that the loader searches them.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(|position| {
            crate::loaded::at(position, |object| {
                // SAFETY: the headers are part of the object.
                let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
                Self { bias: object.dlpi_addr as usize, headers }
            })
        })
    }

    fn segments(self, kind: u32) -> impl Iterator<Item = (core::ops::Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    fn value(self, tag: usize) -> Option<usize> {
        let (dynamic, _) = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the dynamic section is pairs of a tag and a value.
        let entries =
            unsafe { slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16) };
        entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    fn table<T>(self, tag: usize) -> Option<*const T> {
        // The loader adds the bias itself, unless the section is read-only.
        self.value(tag).map(|value| if value < self.bias { value + self.bias } else { value } as *const T)
    }

    /// Gives the symbol at an index, and its name.
    fn symbols(self) -> Option<impl Fn(usize) -> (&'static Elf64_Sym, &'static [u8])> {
        let (symbols, names) = (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        // SAFETY: indexes come from the object's own tables, which the loader trusts too.
        Some(move |index| unsafe {
            let symbol = &*symbols.add(index);
            (symbol, sys::bytes_of(names.add(symbol.st_name as usize)))
        })
    }

    /// Only the hash table says how many symbols there are.
    fn symbol_count(self) -> Option<usize> {
        // SAFETY: the tables have the layouts that the loader reads.
        unsafe {
            if let Some(table) = self.table::<u32>(DT_HASH) {
                return Some(*table.add(1) as usize);
            }
            let table = self.table::<u32>(DT_GNU_HASH)?;
            let [bucket_count, first_hashed, filter_words] =
                [0, 1, 2].map(|index| *table.add(index) as usize);
            let buckets = slice::from_raw_parts(table.add(4 + 2 * filter_words), bucket_count);
            let last_chain = (*buckets.iter().max()? as usize).checked_sub(first_hashed)?;
            let chains = table.add(4 + 2 * filter_words + bucket_count);
            (last_chain..).find(|&index| *chains.add(index) & 1 != 0).map(|last| first_hashed + last + 1)
        }
    }

    pub fn functions(self) -> impl Iterator<Item = Function> {
        let symbols = self.symbols();
        (0..self.symbol_count().unwrap_or(0)).filter_map(move |index| {
            let (symbol, name) = symbols.as_ref()?(index);
            let address = self.bias.wrapping_add(symbol.st_value as usize);
            (symbol.st_shndx != 0 && symbol.st_info & 0xf == STT_FUNC).then_some(Function {
                name,
                address,
                symbol,
            })
        })
    }

    pub fn references(self) -> impl Iterator<Item = Reference> {
        let relocations = move |(table, bytes)| {
            // SAFETY: the two tags give a table and its size.
            Some(unsafe {
                slice::from_raw_parts(
                    self.table::<Elf64_Rela>(table)?,
                    self.value(bytes)? / size_of::<Elf64_Rela>(),
                )
            })
        };
        let symbols = self.symbols();
        let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(relocations);
        tables.flatten().filter_map(move |relocation| {
            let slot = self.bias.wrapping_add(relocation.r_offset as usize) as *const usize;
            let holds_address = super::x86_64::ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32));
            let symbols = symbols.as_ref().filter(|_| holds_address && slot.is_aligned())?;
            Some(Reference { name: symbols((relocation.r_info >> 32) as usize).1, slot })
        })
    }

    /// Makes later look-ups of one of this object's functions find `address`. Says whether it could.
    ///
    /// # Safety
    /// The code there must be able to stand in for the function.
    pub unsafe fn redefine(self, function: &Function, address: usize) -> bool {
        let value = function.symbol as usize + core::mem::offset_of!(Elf64_Sym, st_value);
        // SAFETY: the caller's promise. The loader adds the bias back.
        unsafe { self.overwrite(value, address.wrapping_sub(self.bias)) }
    }

    /// Points one of this object's references at `address`. Says whether it could.
    ///
    /// # Safety
    /// As for [`Object::redefine`].
    pub unsafe fn rebind(self, reference: &Reference, address: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.overwrite(reference.slot as usize, address) }
    }

    unsafe fn overwrite(self, word: usize, value: usize) -> bool {
        let page = word / PAGE * PAGE;
        let Some((_, flags)) = self.segments(libc::PT_LOAD).find(|(range, _)| range.contains(&word)) else {
            return false;
        };
        let sealed = self
            .segments(libc::PT_GNU_RELRO)
            .any(|(range, _)| (range.start / PAGE..range.end / PAGE).contains(&(word / PAGE)));
        let writable = flags & libc::PF_W != 0 && !sealed;
        let access = libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        // SAFETY: the page keeps every right that it had, and gets its old ones back. The store
        // releases the hook's `real` to any thread that is running already.
        unsafe {
            if !writable && syscall!(SYS_mprotect, page, PAGE, access | libc::PROT_WRITE) != 0 {
                return false;
            }
            AtomicUsize::from_ptr(word as *mut usize).store(value, Release);
            if !writable {
                syscall!(SYS_mprotect, page, PAGE, access);
            }
        }
        true
    }
}
