//! Looks up a loaded module's exported symbols. Unlike `dlsym` this takes no lock and allocates
//! nothing, so it may run inside `malloc`, and it sees libraries loaded with `RTLD_LOCAL`.

use core::ffi::{CStr, c_char};
use core::ops::Range;

use libc::Elf64_Sym;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
    next: *const LinkMap,
}

/// The start of `struct r_debug`.
#[repr(C)]
struct Rendezvous {
    version: i32,
    first: *const LinkMap,
}

unsafe extern "C" {
    static _r_debug: Rendezvous;
}

/// The dynamic symbol table of a module that stays loaded while this exists.
#[derive(Clone, Copy)]
pub struct Exports {
    bias: usize,
    symbols: *const Elf64_Sym,
    names: *const c_char,
    gnu_hash: *const u32,
    sysv_hash: *const u32,
}

impl Exports {
    /// # Safety
    /// These are the load bias and dynamic section of a module that outlives the result.
    pub unsafe fn new(bias: usize, dynamic: usize) -> Self {
        let table = |wanted| {
            let entries = (0..).map(|index| {
                // SAFETY: the section is a list of pairs that a zero tag ends.
                unsafe { (dynamic as *const [usize; 2]).add(index).read() }
            });
            let found = entries.take_while(|[tag, _]| *tag != 0).find(|[tag, _]| *tag == wanted);
            // The loader relocates these entries, unless the section is read-only.
            found.map_or(0, |[_, address]| if address < bias { address + bias } else { address })
        };
        Self {
            bias,
            symbols: table(DT_SYMTAB) as _,
            names: table(DT_STRTAB) as _,
            gnu_hash: table(DT_GNU_HASH) as _,
            sysv_hash: table(DT_HASH) as _,
        }
    }

    /// Every loaded module, the main program first.
    ///
    /// # Safety
    /// No module that the iterator reaches is being loaded or unloaded.
    pub unsafe fn of_loaded_modules() -> impl Iterator<Item = Self> {
        // SAFETY: the loader keeps this list, and the caller says that it holds still.
        unsafe {
            let links = core::iter::successors(_r_debug.first.as_ref(), |link| link.next.as_ref());
            links.filter(|link| link.dynamic != 0).map(|link| Self::new(link.bias, link.dynamic))
        }
    }

    /// The main program's.
    pub fn of_program() -> Option<Self> {
        // SAFETY: the first module is never unloaded.
        unsafe {
            let program = _r_debug.first.as_ref().filter(|link| link.dynamic != 0)?;
            Some(Self::new(program.bias, program.dynamic))
        }
    }

    /// The addresses of what the module defines under that name.
    pub fn find(&self, name: &CStr) -> Option<Range<usize>> {
        // SAFETY: the loader has searched these same tables in this same way.
        unsafe {
            match (self.gnu_hash.is_null(), self.sysv_hash.is_null()) {
                _ if self.symbols.is_null() || self.names.is_null() => None,
                (false, _) => self.search_gnu(name),
                (true, false) => self.search_sysv(name),
                (true, true) => None,
            }
        }
    }

    /// # Safety
    /// The module has this table.
    unsafe fn search_gnu(&self, name: &CStr) -> Option<Range<usize>> {
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: a header, a filter, the buckets, then one word for each hashed symbol.
        unsafe {
            let [bucket_count, first_hashed, filter_words, _] = self.gnu_hash.cast::<[u32; 4]>().read();
            let buckets = self.gnu_hash.add(4 + 2 * filter_words as usize);
            let chains = buckets.add(bucket_count as usize);
            let mut index = buckets.add(hash.checked_rem(bucket_count)? as usize).read();
            while index != 0 {
                let entry = chains.add(index.checked_sub(first_hashed)? as usize).read();
                if entry | 1 == hash | 1
                    && let Some(found) = self.definition(index, name)
                {
                    return Some(found);
                }
                index = if entry & 1 == 0 { index + 1 } else { 0 };
            }
        }
        None
    }

    /// # Safety
    /// The module has this table.
    unsafe fn search_sysv(&self, name: &CStr) -> Option<Range<usize>> {
        let hash = name.to_bytes().iter().fold(0u32, |hash, &byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
        });
        // SAFETY: two counts, the buckets, then one link for each symbol.
        unsafe {
            let bucket_count = self.sysv_hash.read();
            let word = |index: u32| self.sysv_hash.add(2 + index as usize).read();
            let first = word(hash.checked_rem(bucket_count)?);
            core::iter::successors(Some(first), |index| Some(word(bucket_count + index)))
                .take_while(|&index| index != 0)
                .find_map(|index| self.definition(index, name))
        }
    }

    /// # Safety
    /// `index` is in the symbol table.
    unsafe fn definition(&self, index: u32, name: &CStr) -> Option<Range<usize>> {
        // SAFETY: the caller's promise, and a symbol's name is a C string in the name table.
        let (symbol, its_name) = unsafe {
            let symbol = &*self.symbols.add(index as usize);
            (symbol, CStr::from_ptr(self.names.add(symbol.st_name as usize)))
        };
        let start = self.bias.wrapping_add(symbol.st_value as usize);
        (symbol.st_shndx != 0 && its_name == name).then_some(start..start + symbol.st_size as usize)
    }
}
