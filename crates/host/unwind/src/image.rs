//! What the unwinder needs to know of a loaded module.

use core::mem::offset_of;
use core::ops::Range;

use leakscan_loader::{LoadedObject, ObjectFinder, holds_value};

use crate::cfi::UnwindTables;

/// A word of a module's memory, usually the start of its build id, that another module at the same address
/// is unlikely to have. While it reads the same, the module is still loaded.
#[derive(Clone, Copy)]
pub(crate) struct Fingerprint {
    address: u64,
    value: u32,
}

impl Fingerprint {
    pub fn is_present(self) -> bool {
        holds_value(self.address, self.value)
    }
}

/// A module. Its slices last only while it is loaded.
pub(crate) struct ModuleImage {
    pub start: u64,
    pub end: u64,
    pub bias: u64,
    pub dynamic: u64,
    pub name: &'static [u8],
    pub build_id: &'static [u8],
    pub tables: UnwindTables,
    pub fingerprint: Fingerprint,
}

impl ModuleImage {
    /// The module that holds `address`.
    pub fn containing_address(address: u64, finder: &ObjectFinder) -> Option<Self> {
        let holds_address = |image: &Self| (image.start..image.end).contains(&address);
        finder.find_object(address, |object| Self::from_object(object).filter(holds_address))
    }

    fn from_object(object: LoadedObject) -> Option<Self> {
        let headers = object.program_headers()?;
        let (Range { start, end }, build_id) = (headers.address_range()?, headers.build_id());
        let index = headers.contents_of(libc::PT_GNU_EH_FRAME).next();
        let tables = index.and_then(|(index, _)| UnwindTables::new(index, |at| headers.rest_of_segment(at)));
        // Failing a build id, the offset of the section headers tells files of different sizes apart.
        let distinctive = (build_id.filter(|id| id.len() >= 4))
            .or_else(|| headers.rest_of_segment(start)?.get(offset_of!(libc::Elf64_Ehdr, e_shoff)..))?;
        let value = u32::from_le_bytes(*distinctive.first_chunk()?);
        Some(Self {
            start,
            end,
            bias: object.bias,
            dynamic: object.dynamic,
            name: object.file_name()?,
            build_id: build_id.unwrap_or_default(),
            tables: tables.unwrap_or(UnwindTables::EMPTY),
            fingerprint: Fingerprint { address: distinctive.as_ptr() as u64, value },
        })
    }
}
