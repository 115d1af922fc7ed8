//! A program or library, read from the process's memory. Its file may be in a container, or have been replaced by
//! an upgrade since the job began.

use std::ops::Range;

use leakscan_symbols::CallFrames;
use object::read::elf::{Dyn, ProgramHeader, Sym};
use object::{NativeEndian as Native, elf};

use crate::memory::{Area, Memory};

/// Real ones are far shorter. The memory may be anything, and may change while it is read.
const LONGEST_LIST: usize = 4096;

pub struct Module<'a> {
    memory: &'a Memory,
    bias: u64,
    segments: Vec<elf::ProgramHeader64<Native>>,
}

impl<'a> Module<'a> {
    /// The one whose header begins that area.
    pub fn at(memory: &'a Memory, first: &Area) -> Option<Self> {
        let header: elf::FileHeader64<Native> =
            memory.read(first.range.start).filter(|_| first.offset == 0)?;
        if header.e_ident.magic != elf::ELFMAG || header.e_ident.class != elf::ELFCLASS64 {
            return None;
        }
        let table = first.range.start.checked_add(header.e_phoff.get(Native))?;
        let module =
            Self { memory, bias: 0, segments: memory.read_list(table, header.e_phnum.get(Native).into())? };
        let lowest = module.segments_of(elf::PT_LOAD).next()?.0.start;
        let page = rustix::param::page_size() as u64;
        Some(Self { bias: first.range.start.wrapping_sub(lowest / page * page), ..module })
    }

    fn segments_of(&self, kind: elf::ProgramType) -> impl Iterator<Item = (Range<u64>, elf::ProgramFlags)> {
        self.segments.iter().filter(move |segment| segment.p_type(Native) == kind).map(|segment| {
            let start = self.bias.wrapping_add(segment.p_vaddr(Native));
            (start..start.saturating_add(segment.p_memsz(Native)), segment.p_flags(Native))
        })
    }

    /// Whether it names a loader, as a dynamically linked program does.
    pub fn has_interpreter(&self) -> bool {
        self.segments_of(elf::PT_INTERP).next().is_some()
    }

    /// The rest of the last page of each segment of code, which is mapped with it and never used.
    pub fn unused_code_space(&self) -> impl Iterator<Item = Range<u64>> {
        let code = self.segments_of(elf::PT_LOAD).filter(|(_, flags)| flags.contains(elf::PF_X));
        code.map(|(range, _)| range.end..range.end.next_multiple_of(rustix::param::page_size() as u64))
    }

    pub fn call_frames(&self) -> Option<CallFrames> {
        let (index, _) = self.segments_of(elf::PT_GNU_EH_FRAME).next()?;
        let (segment, _) = self.segments_of(elf::PT_LOAD).find(|(range, _)| range.contains(&index.start))?;
        CallFrames::in_memory(&self.memory.as_file()?, index, segment)
    }

    /// Whether one of its notes holds these bytes.
    pub fn has_note(&self, bytes: &[u8]) -> bool {
        let read = |(range, _): (Range<u64>, _)| {
            self.memory.read_list::<u8>(range.start, LONGEST_LIST.min((range.end - range.start) as usize))
        };
        let mut notes = self.segments_of(elf::PT_NOTE).filter_map(read);
        notes.any(|notes| notes.windows(bytes.len()).any(|window| window == bytes))
    }

    /// The addresses of a function or a variable that it defines.
    pub fn find_symbol(&self, name: &str) -> Option<Range<u64>> {
        self.find_versions(name)?.into_iter().next()
    }

    /// The same in each of its versions.
    pub fn find_versions(&self, name: &str) -> Option<Vec<Range<u64>>> {
        let (section, _) = self.segments_of(elf::PT_DYNAMIC).next()?;
        let count = (section.end - section.start) as usize / size_of::<elf::Dyn64<Native>>();
        let entries = self.memory.read_list::<elf::Dyn64<Native>>(section.start, count.min(LONGEST_LIST))?;
        let table = |tag| {
            let address = entries.iter().find(|entry| entry.d_tag(Native) == tag)?.d_val(Native);
            // The loader adds the bias in place, unless the section is read-only.
            Some(if address < self.bias { address + self.bias } else { address })
        };
        let (symbols, names) = (table(elf::DT_SYMTAB)?, table(elf::DT_STRTAB)?);
        let candidates = match table(elf::DT_GNU_HASH) {
            Some(hashes) => self.gnu_chain(hashes, name)?,
            None => self.sysv_chain(table(elf::DT_HASH)?, name)?,
        };
        let definitions = candidates.into_iter().filter_map(|index| {
            let symbol: elf::Sym64<Native> = self.read_item(symbols, index)?;
            let found = self.memory.read_string(names.wrapping_add(symbol.st_name(Native).into()));
            let start = self.bias.wrapping_add(symbol.st_value(Native));
            (found == name && !symbol.is_undefined(Native))
                .then(|| start..start.wrapping_add(symbol.st_size(Native)))
        });
        Some(definitions.collect())
    }

    fn read_item<T: object::Pod>(&self, table: u64, index: u32) -> Option<T> {
        self.memory.read(table.wrapping_add(u64::from(index) * size_of::<T>() as u64))
    }

    /// The indexes of the symbols that share a bucket with that name. The table has a header, a filter, the
    /// buckets, and then a hash for each symbol, whose lowest bit ends a chain.
    fn gnu_chain(&self, table: u64, name: &str) -> Option<Vec<u32>> {
        let [bucket_count, first_hashed, filter_words, _] = self.memory.read::<[u32; 4]>(table)?;
        let word = |index: u32| self.read_item::<u32>(table + 16 + 8 * u64::from(filter_words), index);
        let first =
            word(elf::gnu_hash(name.as_bytes()).checked_rem(bucket_count)?).filter(|first| *first != 0);
        let next = |index: &u32| {
            let hash = word(bucket_count.checked_add(index.checked_sub(first_hashed)?)?)?;
            index.checked_add(1).filter(|_| hash & 1 == 0)
        };
        Some(std::iter::successors(first, next).take(LONGEST_LIST).collect())
    }

    /// The same in the older table, which has two counts, the buckets, and then a link for each symbol.
    fn sysv_chain(&self, table: u64, name: &str) -> Option<Vec<u32>> {
        let bucket_count: u32 = self.memory.read(table)?;
        let link = |index: u32| self.read_item::<u32>(table + 8, index).filter(|next| *next != 0);
        let first = link(elf::hash(name.as_bytes()).checked_rem(bucket_count)?);
        Some(
            std::iter::successors(first, |index| link(bucket_count.checked_add(*index)?))
                .take(LONGEST_LIST)
                .collect(),
        )
    }
}
