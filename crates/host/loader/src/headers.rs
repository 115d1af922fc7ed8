//! The program headers of a loaded object, and the segments and notes that they describe.

use core::ops::Range;
use core::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::arch::page_size;
use crate::dynamic::probed_table_addresses;
use crate::probe::probed_slice;

const NT_GNU_BUILD_ID: u32 = 3;

/// An object's program headers. They, and every slice that they give, last only while it is loaded.
#[derive(Clone, Copy)]
pub struct ProgramHeaders {
    pub(crate) bias: u64,
    headers: &'static [Elf64_Phdr],
}

impl ProgramHeaders {
    /// The loader's list does not say where they are. So this tries each likely place, and takes the
    /// first whose headers agree with the list on the address of the dynamic section.
    pub(crate) fn find_in_memory(bias: u64, start: Option<u64>, dynamic: u64) -> Option<Self> {
        let checked = |headers| {
            let found = Self { bias, headers };
            found.segments_of(libc::PT_DYNAMIC).any(|(range, _)| range.start == dynamic).then_some(found)
        };
        let at = |address| headers_of_file_at(address).and_then(checked);
        // An object that was linked for an address of its own, as some vDSOs are, does not start at its
        // bias. But linkers put its first table on the page of its header.
        let page_of = |address: u64| address & !(page_size() as u64 - 1);
        let beside_table = |table: u64| at(page_of(table)).or_else(|| at(page_of(table.wrapping_add(bias))));
        (start.and_then(at).or_else(|| at(bias)))
            .or_else(|| headers_of_program().and_then(checked))
            .or_else(|| probed_table_addresses(dynamic).find_map(beside_table))
    }

    /// The addresses and the header of each segment of one `PT_` type.
    pub fn segments_of(self, kind: u32) -> impl Iterator<Item = (Range<u64>, &'static Elf64_Phdr)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
            let start = self.bias.wrapping_add(header.p_vaddr);
            (start..start.wrapping_add(header.p_memsz), header)
        })
    }

    /// From the start of the first loaded segment to the end of the last.
    pub fn address_range(self) -> Option<Range<u64>> {
        let loaded = || self.segments_of(libc::PT_LOAD).map(|(range, _)| range);
        Some(loaded().map(|range| range.start).min()?..loaded().map(|range| range.end).max()?)
    }

    /// The bytes from `address` to the end of what the file has for that segment, if it is readable.
    pub fn rest_of_segment(self, address: u64) -> Option<&'static [u8]> {
        let mut readable = self.segments_of(libc::PT_LOAD).filter(|(_, it)| it.p_flags & libc::PF_R != 0);
        readable.find_map(|(range, header)| {
            let len = header.p_filesz.checked_sub(address.checked_sub(range.start)?)?;
            // SAFETY: the loader mapped this segment readable.
            Some(unsafe { slice::from_raw_parts(address as *const u8, len as usize) })
        })
    }

    /// The bytes and the alignment of each segment of one `PT_` type.
    pub fn contents_of(self, kind: u32) -> impl Iterator<Item = (&'static [u8], u64)> {
        self.segments_of(kind).filter_map(move |(range, header)| {
            Some((self.rest_of_segment(range.start)?.get(..header.p_filesz as usize)?, header.p_align))
        })
    }

    /// The GNU build id, if the object has one.
    pub fn build_id(self) -> Option<&'static [u8]> {
        self.contents_of(libc::PT_NOTE).find_map(|(notes, alignment)| find_build_id(notes, alignment))
    }
}

fn headers_of_file_at(address: u64) -> Option<&'static [Elf64_Phdr]> {
    let file = probed_slice::<Elf64_Ehdr>(address, 1)?.first()?;
    if !file.e_ident.starts_with(b"\x7fELF") {
        return None;
    }
    probed_slice(address.wrapping_add(file.e_phoff), file.e_phnum.into())
}

fn headers_of_program() -> Option<&'static [Elf64_Phdr]> {
    // SAFETY: reads the auxiliary vector. Both entries always exist, so `errno` is left alone.
    let (address, count) = unsafe { (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM)) };
    probed_slice(address, count as usize)
}

/// Each note is three 32-bit numbers, a name and a value. The last two are padded to the alignment.
fn find_build_id(mut notes: &'static [u8], alignment: u64) -> Option<&'static [u8]> {
    const NOTE_HEADER: usize = 12;
    let alignment = if alignment == 8 { 8 } else { 4 };
    loop {
        let [name_len, value_len, kind] = notes.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
        let name_end = NOTE_HEADER + name_len as usize;
        let value_start = name_end.next_multiple_of(alignment);
        let value_end = value_start + value_len as usize;
        if kind == NT_GNU_BUILD_ID && notes.get(NOTE_HEADER..name_end)? == b"GNU\0" {
            return notes.get(value_start..value_end);
        }
        notes = notes.get(value_end.next_multiple_of(alignment)..)?;
    }
}
