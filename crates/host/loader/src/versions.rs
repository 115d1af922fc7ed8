//! Symbol versions, by which a library keeps a function's old behaviour for programs that were linked to it.

use core::ffi::CStr;
use core::iter::successors;

use crate::dynamic::{DynamicSection, DynamicSymbol};

const DT_VERSYM: usize = 0x6fff_fff0;
const DT_VERDEF: usize = 0x6fff_fffc;
const DT_VERNEED: usize = 0x6fff_fffe;
/// Set in the version index of each definition but the default one.
const HIDDEN: u16 = 0x8000;

/// `Elf64_Verneed`: a library that the object needs versions of.
#[repr(C)]
struct NeededLibrary {
    format: u16,
    count: u16,
    file: u32,
    first_version: u32,
    next: u32,
}

/// `Elf64_Vernaux`.
#[repr(C)]
struct NeededVersion {
    hash: u32,
    flags: u16,
    index: u16,
    name: u32,
    next: u32,
}

/// `Elf64_Verdef`. Its first `Elf64_Verdaux` begins with the version's name.
#[repr(C)]
struct DefinedVersion {
    format: u16,
    flags: u16,
    index: u16,
    count: u16,
    hash: u32,
    first_name: u32,
    next: u32,
}

/// A list in which each item gives the distance to the next, or zero.
///
/// # Safety
/// It is such a list, in a module that stays loaded.
unsafe fn linked_items<T: 'static>(first: *const T, next: fn(&T) -> u32) -> impl Iterator<Item = &'static T> {
    // SAFETY: the caller's promise.
    let item_at = |address: *const T| unsafe { &*address };
    successors(Some(first), move |&item| {
        Some(next(item_at(item))).filter(|&step| step != 0).map(|step| item.wrapping_byte_add(step as usize))
    })
    .map(item_at)
}

impl DynamicSection {
    fn version_index(self, symbol: &DynamicSymbol) -> Option<u16> {
        // SAFETY: the table has an entry for each symbol.
        Some(unsafe { self.table_of_tag::<u16>(DT_VERSYM)?.add(symbol.index as usize).read() })
    }

    /// The definition that a program would get if it were linked now.
    pub fn default_definition(self, name: &[u8]) -> Option<DynamicSymbol> {
        self.find_symbol_where(name, |symbol| self.version_index(symbol).is_none_or(|it| it & HIDDEN == 0))
    }

    /// The definition that a program gets if it was linked to that version.
    pub fn definition_of_version(self, name: &CStr, version: &CStr) -> Option<DynamicSymbol> {
        let (first, symbols) =
            (self.version_list_of_tag::<DefinedVersion>(DT_VERDEF)?, self.symbol_tables()?);
        // SAFETY: the list is the module's own, and each of its items has a name.
        let defined = unsafe {
            linked_items(first, |it| it.next).find(|it| {
                let name = core::ptr::from_ref(*it).byte_add(it.first_name as usize).cast::<u32>();
                symbols.name_at(name.read()) == version
            })
        }?;
        self.find_symbol_where(name.to_bytes(), |it| {
            self.version_index(it).is_some_and(|it| it & !HIDDEN == defined.index)
        })
    }

    /// Whether the module defines that name in more than one version.
    pub fn has_old_version_of(self, name: &CStr) -> bool {
        self.find_symbol_where(name.to_bytes(), |symbol| {
            self.version_index(symbol).is_some_and(|it| it & HIDDEN != 0)
        })
        .is_some()
    }

    /// The version of another module's symbol that this one was linked to.
    pub fn version_needed(self, name: &CStr) -> Option<&'static CStr> {
        let symbol = self.symbols().find(|symbol| symbol.name == name.to_bytes())?;
        let index = self.version_index(&symbol)? & !HIDDEN;
        // SAFETY: both lists are the module's own, which the loader has read in the same way.
        unsafe {
            let libraries =
                linked_items(self.version_list_of_tag::<NeededLibrary>(DT_VERNEED)?, |it| it.next);
            let mut versions = libraries.flat_map(|library| {
                let first = core::ptr::from_ref(library).wrapping_byte_add(library.first_version as usize);
                linked_items(first.cast::<NeededVersion>(), |it| it.next)
            });
            Some(self.symbol_tables()?.name_at(versions.find(|it| it.index & !HIDDEN == index)?.name))
        }
    }
}
