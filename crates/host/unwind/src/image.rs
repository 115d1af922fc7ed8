//! What a loaded module's ELF headers say.

use core::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::cfi::{Reader, Tables};
use crate::memory::{Probed, holds, is_readable};

const NT_GNU_BUILD_ID: u32 = 3;

/// A word of a module's memory which another module in its place is unlikely to share.
#[derive(Clone, Copy)]
pub(crate) struct Witness {
    address: u64,
    value: u32,
}

impl Witness {
    pub fn is_present(self) -> bool {
        holds(self.address, self.value)
    }
}

/// A module. Its slices last only while it is loaded.
pub(crate) struct Image {
    pub start: u64,
    pub end: u64,
    pub bias: u64,
    pub dynamic: u64,
    pub name: &'static [u8],
    pub build_id: &'static [u8],
    pub tables: Tables,
    pub witness: Witness,
}

impl Image {
    /// Reads the module with this load bias and dynamic section, which probably begins at `start`.
    pub fn read(bias: u64, start: Option<u64>, dynamic: u64, name: u64) -> Option<Self> {
        let address_of = |header: &Elf64_Phdr| bias.wrapping_add(header.p_vaddr);
        let is_this_module = |headers: &&[Elf64_Phdr]| {
            headers.iter().any(|header| header.p_type == libc::PT_DYNAMIC && address_of(header) == dynamic)
        };
        let headers = (start.and_then(headers_of_file_at).filter(is_this_module))
            .or_else(|| headers_of_file_at(bias).filter(is_this_module))
            .or_else(|| headers_of_program().filter(is_this_module))?;
        let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);

        let start = of_type(libc::PT_LOAD).map(address_of).min()?;
        let end =
            of_type(libc::PT_LOAD).map(|header| address_of(header).wrapping_add(header.p_memsz)).max()?;
        let rest_of_segment = |address: u64| {
            of_type(libc::PT_LOAD).filter(|header| header.p_flags & libc::PF_R != 0).find_map(|header| {
                let len = header.p_filesz.checked_sub(address.checked_sub(address_of(header))?)?;
                // SAFETY: the loader mapped this segment readable.
                Some(unsafe { slice::from_raw_parts(address as *const u8, len as usize) })
            })
        };
        let contents =
            |header: &Elf64_Phdr| rest_of_segment(address_of(header))?.get(..header.p_filesz as usize);

        let build_id = of_type(libc::PT_NOTE).find_map(|notes| build_id(contents(notes)?, notes.p_align));
        let index = of_type(libc::PT_GNU_EH_FRAME).find_map(contents);
        let tables = index.and_then(|index| Tables::new(index, rest_of_segment)).unwrap_or(Tables::EMPTY);
        // Failing a build id, the offset of the section headers tells files of different sizes apart.
        let telling = (build_id.filter(|id| id.len() >= 4))
            .or_else(|| rest_of_segment(start)?.get(core::mem::offset_of!(Elf64_Ehdr, e_shoff)..))?;
        let witness = Witness { address: telling.as_ptr() as u64, value: Reader::new(telling).u32()? };
        Some(Self {
            start,
            end,
            bias,
            dynamic,
            name: text(name)?,
            build_id: build_id.unwrap_or_default(),
            tables,
            witness,
        })
    }
}

fn headers_of_file_at(address: u64) -> Option<&'static [Elf64_Phdr]> {
    let file = probed::<Elf64_Ehdr>(address, 1)?.first()?;
    if !file.e_ident.starts_with(b"\x7fELF") {
        return None;
    }
    probed(address.wrapping_add(file.e_phoff), file.e_phnum.into())
}

fn headers_of_program() -> Option<&'static [Elf64_Phdr]> {
    // SAFETY: reads the auxiliary vector. Both entries always exist, so `errno` is left alone.
    let (address, count) = unsafe { (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM)) };
    probed(address, count as usize)
}

/// `T` must be valid for any bits.
fn probed<T>(address: u64, count: usize) -> Option<&'static [T]> {
    let first = address as *const T;
    let len = size_of::<T>().checked_mul(count)? as u64;
    let usable = !first.is_null() && first.is_aligned() && is_readable(address, len);
    // SAFETY: the memory is aligned, and the kernel could read it.
    usable.then(|| unsafe { slice::from_raw_parts(first, count) })
}

/// The C string at `address`, without its terminator.
fn text(address: u64) -> Option<&'static [u8]> {
    let mut memory = Probed::default();
    for len in 0..libc::PATH_MAX as u64 {
        let next = address.wrapping_add(len);
        if !memory.is_readable(next, 1) {
            break;
        }
        // SAFETY: the kernel could read this byte.
        if unsafe { *(next as *const u8) } == 0 {
            return probed(address, len as usize);
        }
    }
    None
}

fn build_id(notes: &'static [u8], alignment: u64) -> Option<&'static [u8]> {
    let alignment = if alignment == 8 { 8 } else { 4 };
    let mut notes = Reader::new(notes);
    loop {
        let (name_len, value_len, kind) = (notes.u32()?, notes.u32()?, notes.u32()?);
        let name = notes.take(name_len.into())?;
        notes.align(alignment)?;
        let value = notes.take(value_len.into())?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return Some(value);
        }
        notes.align(alignment)?;
    }
}
