//! A loaded module's dynamic section and symbols. Unlike `dlsym` this takes no lock and allocates
//! nothing, so it may run inside `malloc`, and it sees libraries loaded with `RTLD_LOCAL`.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::slice;

use libc::Elf64_Sym;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// The dynamic section of a module that stays loaded while this, or anything read through it, is used.
#[derive(Clone, Copy)]
pub struct DynamicSection {
    bias: usize,
    entries: *const [usize; 2],
}

// SAFETY: the section is the whole process's, and is only read.
unsafe impl Sync for DynamicSection {}

/// An entry of the dynamic symbol table.
pub struct DynamicSymbol {
    /// Its name, without a version.
    pub name: &'static [u8],
    /// Where the function or variable is.
    pub addresses: Range<usize>,
    /// A pointer, since the entry may be rewritten.
    pub(crate) entry: *const Elf64_Sym,
    is_defined: bool,
    /// False for a variable.
    pub is_function: bool,
}

/// The two tables that make up a module's symbols.
#[derive(Clone, Copy)]
pub(crate) struct SymbolTables {
    bias: usize,
    entries: *const Elf64_Sym,
    names: *const c_char,
}

impl SymbolTables {
    /// # Safety
    /// `index` comes from one of the module's own tables, which the loader trusts too.
    pub unsafe fn symbol_at(self, index: u32) -> DynamicSymbol {
        let entry = self.entries.wrapping_add(index as usize);
        // SAFETY: the caller's promise.
        let symbol = unsafe { entry.read() };
        let start = self.bias.wrapping_add(symbol.st_value as usize);
        DynamicSymbol {
            // SAFETY: a symbol's name is a C string in the name table.
            name: unsafe { CStr::from_ptr(self.names.add(symbol.st_name as usize)) }.to_bytes(),
            addresses: start..start.wrapping_add(symbol.st_size as usize),
            entry,
            is_defined: symbol.st_shndx != 0,
            is_function: symbol.st_info & 0xf == STT_FUNC,
        }
    }
}

impl DynamicSection {
    /// # Safety
    /// These are the load bias and dynamic section of a module that outlives the result.
    pub unsafe fn new(bias: usize, section: usize) -> Self {
        Self { bias, entries: section as _ }
    }

    /// The number that goes with a tag.
    pub(crate) fn value_of_tag(self, tag: usize) -> Option<usize> {
        // SAFETY: the section is a list of pairs that a zero tag ends.
        let entries = (0..).map(|index| unsafe { self.entries.add(index).read() });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// The address that goes with a tag.
    pub(crate) fn table_of_tag<T>(self, tag: usize) -> Option<*const T> {
        // The loader has added the bias already, unless the section is read-only.
        self.value_of_tag(tag)
            .map(|value| if value < self.bias { value + self.bias } else { value } as *const T)
    }

    pub(crate) fn symbol_tables(self) -> Option<SymbolTables> {
        Some(SymbolTables {
            bias: self.bias,
            entries: self.table_of_tag(DT_SYMTAB)?,
            names: self.table_of_tag(DT_STRTAB)?,
        })
    }

    /// Everything that the module defines.
    pub fn defined_symbols(self) -> impl Iterator<Item = DynamicSymbol> {
        let symbols = self.symbol_tables();
        // Only a hash table says how many symbols there are.
        let count = self.sysv_hash().map(|table| table.links.len() as u32);
        let count = count.or_else(|| self.gnu_hash()?.symbol_count()).unwrap_or(0);
        // SAFETY: the index is below that count.
        (0..count)
            .filter_map(move |index| Some(unsafe { symbols?.symbol_at(index) }))
            .filter(|it| it.is_defined)
    }

    /// What the module defines under that name.
    pub fn find_symbol(self, name: &CStr) -> Option<DynamicSymbol> {
        let (symbols, name) = (self.symbol_tables()?, name.to_bytes());
        // SAFETY: the index comes from a hash table.
        let definition =
            |index| Some(unsafe { symbols.symbol_at(index) }).filter(|it| it.is_defined && it.name == name);
        match self.gnu_hash() {
            Some(table) => table.find_by_name(name, definition),
            None => self.sysv_hash()?.find_by_name(name, definition),
        }
    }

    fn gnu_hash(self) -> Option<GnuHash> {
        let table = self.table_of_tag::<u32>(DT_GNU_HASH)?;
        // SAFETY: a header, a filter, the buckets, then the chains.
        unsafe {
            let [bucket_count, first_hashed, filter_words, _] = table.cast::<[u32; 4]>().read();
            let buckets = table.add(4 + 2 * filter_words as usize);
            let chains = buckets.add(bucket_count as usize);
            Some(GnuHash {
                buckets: slice::from_raw_parts(buckets, bucket_count as usize),
                first_hashed,
                chains,
            })
        }
    }

    fn sysv_hash(self) -> Option<SysvHash> {
        let table = self.table_of_tag::<u32>(DT_HASH)?;
        // SAFETY: two counts, the buckets, then one link for each symbol.
        unsafe {
            let [bucket_count, symbol_count] = table.cast::<[u32; 2]>().read();
            Some(SysvHash {
                buckets: slice::from_raw_parts(table.add(2), bucket_count as usize),
                links: slice::from_raw_parts(table.add(2 + bucket_count as usize), symbol_count as usize),
            })
        }
    }
}

struct GnuHash {
    buckets: &'static [u32],
    first_hashed: u32,
    /// The hash of each symbol from `first_hashed` on. A set low bit ends a chain.
    chains: *const u32,
}

impl GnuHash {
    /// The indexes and hashes of the chain that a bucket begins.
    fn chain_from(&self, first: u32) -> impl Iterator<Item = (u32, u32)> {
        let link = |index: u32| {
            let position = index.checked_sub(self.first_hashed).filter(|_| index != 0)?;
            // SAFETY: the index is a bucket's, or follows one that did not end its chain.
            Some((index, unsafe { self.chains.add(position as usize).read() }))
        };
        core::iter::successors(link(first), move |&(index, hash)| (hash & 1 == 0).then(|| link(index + 1))?)
    }

    fn symbol_count(&self) -> Option<u32> {
        Some(self.chain_from(*self.buckets.iter().max()?).last()?.0 + 1)
    }

    fn find_by_name(
        &self,
        name: &[u8],
        definition: impl Fn(u32) -> Option<DynamicSymbol>,
    ) -> Option<DynamicSymbol> {
        let hash = name.iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let candidates =
            self.chain_from(bucket_for(self.buckets, hash)?).filter(|link| link.1 | 1 == hash | 1);
        candidates.map(|link| link.0).find_map(definition)
    }
}

struct SysvHash {
    buckets: &'static [u32],
    links: &'static [u32],
}

impl SysvHash {
    fn find_by_name(
        &self,
        name: &[u8],
        definition: impl Fn(u32) -> Option<DynamicSymbol>,
    ) -> Option<DynamicSymbol> {
        let hash = name.iter().fold(0u32, |hash, &byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
        });
        core::iter::successors(bucket_for(self.buckets, hash), |&index| {
            self.links.get(index as usize).copied()
        })
        .take_while(|&index| index != 0)
        .find_map(definition)
    }
}

fn bucket_for(buckets: &[u32], hash: u32) -> Option<u32> {
    buckets.get((hash as usize).checked_rem(buckets.len())?).copied()
}
