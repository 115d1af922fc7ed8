//! Reading and changing the dynamic symbols and relocations of loaded objects.

use core::slice;
use core::sync::atomic::{AtomicUsize, Ordering::Release};

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym};

use crate::arch::PAGE;
use crate::dynamic::{Dynamic, Symbol};
use crate::sys::syscall;

const DT_PLTRELSZ: usize = 2;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

/// A program or library that was loaded at start-up, and so stays loaded.
#[derive(Clone, Copy)]
pub struct Object {
    pub bias: usize,
    headers: &'static [Elf64_Phdr],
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

    fn dynamic(self) -> Option<Dynamic> {
        let (section, _) = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the object stays loaded.
        Some(unsafe { Dynamic::new(self.bias, section.start) })
    }

    /// Those that it exports.
    pub fn functions(self) -> impl Iterator<Item = Symbol> {
        self.dynamic().into_iter().flat_map(Dynamic::definitions).filter(|symbol| symbol.is_function)
    }

    pub fn references(self) -> impl Iterator<Item = Reference> {
        let dynamic = self.dynamic();
        let relocations = move |(table, bytes)| {
            let (table, bytes) = (dynamic?.table::<Elf64_Rela>(table)?, dynamic?.value(bytes)?);
            // SAFETY: the two tags give a table and its size.
            Some(unsafe { slice::from_raw_parts(table, bytes / size_of::<Elf64_Rela>()) })
        };
        let symbols = dynamic.and_then(Dynamic::symbols);
        let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(relocations);
        tables.flatten().filter_map(move |relocation| {
            let slot = self.bias.wrapping_add(relocation.r_offset as usize) as *const usize;
            let holds_address = super::x86_64::ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32));
            let symbols = symbols.filter(|_| holds_address && slot.is_aligned())?;
            // SAFETY: the index is one of this object's relocations'.
            Some(Reference { name: unsafe { symbols.at((relocation.r_info >> 32) as u32) }.name, slot })
        })
    }

    /// Makes later look-ups of one of this object's functions find `address`. Says whether it could.
    ///
    /// # Safety
    /// The code there must be able to stand in for the function.
    pub unsafe fn redefine(self, function: &Symbol, address: usize) -> bool {
        let value = function.entry as usize + core::mem::offset_of!(Elf64_Sym, st_value);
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
