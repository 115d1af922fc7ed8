//! A loaded module's dynamic section and symbols. Unlike `dlsym` this takes no lock and allocates
//! nothing, so it may run inside `malloc`, and it sees libraries loaded with `RTLD_LOCAL`.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::slice;

use libc::Elf64_Sym;

use crate::headers::ProgramHeaders;
use crate::probe::Probed;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// The dynamic section of a module that stays loaded while this, or anything read through it, is used.
#[derive(Clone, Copy)]
pub struct DynamicSection {
    headers: ProgramHeaders,
    entries: *const [usize; 2],
    /// What must still be added to the addresses in the entries.
    missing_bias: usize,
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
    pub(crate) index: u32,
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
    /// `offset` comes from one of the module's own tables.
    pub unsafe fn name_at(self, offset: u32) -> &'static CStr {
        // SAFETY: the name table holds C strings.
        unsafe { CStr::from_ptr(self.names.add(offset as usize)) }
    }

    /// # Safety
    /// `index` comes from one of the module's own tables, which the loader trusts too.
    pub unsafe fn symbol_at(self, index: u32) -> DynamicSymbol {
        let entry = self.entries.wrapping_add(index as usize);
        // SAFETY: the caller's promise.
        let symbol = unsafe { entry.read() };
        let start = self.bias.wrapping_add(symbol.st_value as usize);
        DynamicSymbol {
            // SAFETY: the offset is the symbol's own.
            name: unsafe { self.name_at(symbol.st_name) }.to_bytes(),
            addresses: start..start.wrapping_add(symbol.st_size as usize),
            entry,
            index,
            is_defined: symbol.st_shndx != 0,
            is_function: symbol.st_info & 0xf == STT_FUNC,
        }
    }
}

/// The addresses of the hash and symbol tables as a dynamic section has them, with or without the bias.
/// Another thread may be unloading it.
pub(crate) fn probed_table_addresses(section: u64) -> impl Iterator<Item = u64> {
    let mut memory = Probed::default();
    let entries = (section..).step_by(size_of::<[u64; 2]>()).map_while(move |entry| {
        Some((memory.read_word(entry).filter(|&tag| tag != 0)? as usize, memory.read_word(entry + 8)?))
    });
    entries.filter(|(tag, _)| [DT_HASH, DT_GNU_HASH, DT_SYMTAB].contains(tag)).map(|(_, address)| address)
}

impl DynamicSection {
    /// # Safety
    /// These are the headers of a module that outlives the result.
    pub(crate) unsafe fn of_object(headers: ProgramHeaders) -> Option<Self> {
        let (section, header) = headers.segments_of(libc::PT_DYNAMIC).next()?;
        // The loader adds the bias in place, unless the section is read-only as the vDSO's is.
        let missing_bias = if header.p_flags & libc::PF_W == 0 { headers.bias as usize } else { 0 };
        Some(Self { headers, entries: section.start as _, missing_bias })
    }

    /// That of the module with this load bias and address of its section.
    ///
    /// # Safety
    /// The module outlives the result.
    pub unsafe fn at(bias: u64, section: u64) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::of_object(ProgramHeaders::find_in_memory(bias, None, section)?) }
    }

    /// The number that goes with a tag.
    pub(crate) fn value_of_tag(self, tag: usize) -> Option<usize> {
        // SAFETY: the section is a list of pairs that a zero tag ends.
        let entries = (0..).map(|index| unsafe { self.entries.add(index).read() });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// The address that goes with a tag, if it lies in the module.
    pub(crate) fn table_of_tag<T>(self, tag: usize) -> Option<*const T> {
        let address = self.value_of_tag(tag)?.wrapping_add(self.missing_bias);
        self.headers.rest_of_segment(address as u64).map(|_| address as *const T)
    }

    /// The same for the lists of versions, to whose addresses the loader never adds the bias.
    pub(crate) fn version_list_of_tag<T>(self, tag: usize) -> Option<*const T> {
        Self { missing_bias: self.bias(), ..self }.table_of_tag(tag)
    }

    fn bias(self) -> usize {
        self.headers.bias as usize
    }

    pub(crate) fn symbol_tables(self) -> Option<SymbolTables> {
        Some(SymbolTables {
            bias: self.bias(),
            entries: self.table_of_tag(DT_SYMTAB)?,
            names: self.table_of_tag(DT_STRTAB)?,
        })
    }

    /// Everything that the module defines or refers to.
    pub(crate) fn symbols(self) -> impl Iterator<Item = DynamicSymbol> {
        let symbols = self.symbol_tables();
        // Only a hash table says how many symbols there are.
        let count = self.sysv_hash().map(|table| table.links.len() as u32);
        let count = count.or_else(|| Some(self.gnu_hash()?.symbol_count())).unwrap_or(0);
        // SAFETY: the index is below that count.
        (0..count).filter_map(move |index| Some(unsafe { symbols?.symbol_at(index) }))
    }

    /// Everything that the module defines.
    pub fn defined_symbols(self) -> impl Iterator<Item = DynamicSymbol> {
        self.symbols().filter(|it| it.is_defined)
    }

    /// What the module refers to. With a GNU hash table those come first, and the rest need not be read.
    pub(crate) fn undefined_symbols(self) -> impl Iterator<Item = DynamicSymbol> {
        let count = self.gnu_hash().map_or(usize::MAX, |table| table.first_hashed as usize);
        self.symbols().take(count).filter(|it| !it.is_defined)
    }

    /// What the module defines under that name.
    pub fn find_symbol(self, name: &CStr) -> Option<DynamicSymbol> {
        self.find_symbol_where(name.to_bytes(), |_| true)
    }

    pub(crate) fn find_symbol_where(
        self,
        name: &[u8],
        mut is_wanted: impl FnMut(&DynamicSymbol) -> bool,
    ) -> Option<DynamicSymbol> {
        let symbols = self.symbol_tables()?;
        let definition = |index| {
            // SAFETY: the index comes from a hash table.
            Some(unsafe { symbols.symbol_at(index) })
                .filter(|it| it.is_defined && it.name == name && is_wanted(it))
        };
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

    fn symbol_count(&self) -> u32 {
        let last = self.buckets.iter().max().and_then(|&first| self.chain_from(first).last());
        last.map_or(self.first_hashed, |(index, _)| index + 1)
    }

    fn find_by_name(
        &self,
        name: &[u8],
        definition: impl FnMut(u32) -> Option<DynamicSymbol>,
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
        definition: impl FnMut(u32) -> Option<DynamicSymbol>,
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
