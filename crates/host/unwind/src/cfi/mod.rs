//! Finding an address's rule in `.eh_frame_hdr` and `.eh_frame`.

mod program;
mod reader;

use reader::CfiReader;

use crate::arch::{DWARF_RETURN_ADDRESS, UnwindRule};

/// Signed 32-bit offsets from the start of `.eh_frame_hdr`: the one table encoding that linkers write.
const TABLE_ENCODING: u8 = 0x3b;

/// A module's unwind tables. They may be used only while it is loaded.
#[derive(Clone, Copy)]
pub(crate) struct UnwindTables {
    /// The address that `index` is relative to.
    base: u64,
    /// Sorted pairs of a function and its description.
    index: &'static [[[u8; 4]; 2]],
    /// From the start of `.eh_frame` to the end of its segment.
    frames: &'static [u8],
}

/// What the descriptions of many functions share: a CIE.
struct Cie {
    code_alignment: u64,
    data_alignment: i64,
    pointer_encoding: u8,
    has_augmentation: bool,
    is_signal_frame: bool,
    instructions: CfiReader,
}

impl UnwindTables {
    pub const EMPTY: Self = Self { base: 0, index: &[], frames: &[] };

    pub fn new(
        header: &'static [u8],
        rest_of_segment: impl Fn(u64) -> Option<&'static [u8]>,
    ) -> Option<Self> {
        let mut header = CfiReader::new(header);
        let base = header.address();
        let &[1, frames_encoding, count_encoding, TABLE_ENCODING] = header.take_bytes(4)? else {
            return None;
        };
        let frames = rest_of_segment(header.read_encoded_pointer(frames_encoding)?)?;
        let count = header.read_encoded_number(count_encoding)?;
        let index = header.rest().as_chunks().0.as_chunks().0.get(..count as usize)?;
        Some(Self { base, index, frames })
    }

    /// Whether both lie at the same addresses. Neither is read.
    pub fn is_at(self, other: Self) -> bool {
        core::ptr::eq(self.index, other.index) && core::ptr::eq(self.frames, other.frames)
    }

    pub fn rule_for(self, address: u64) -> Option<UnwindRule> {
        let absolute = |offset: [u8; 4]| self.base.wrapping_add(i32::from_le_bytes(offset) as u64);
        let after = self.index.partition_point(|&[function, _]| absolute(function) <= address);
        let &[_, description] = self.index.get(after.checked_sub(1)?)?;

        let mut entry = self.entry_at(absolute(description))?;
        let cie = self.parse_cie(entry.address().wrapping_sub(entry.read_u32()?.into()))?;
        let start = entry.read_encoded_pointer(cie.pointer_encoding)?;
        if address.wrapping_sub(start) >= entry.read_encoded_number(cie.pointer_encoding)? {
            return None;
        }
        if cie.is_signal_frame {
            return Some(UnwindRule::SIGNAL);
        }
        if cie.has_augmentation {
            entry.read_block()?;
        }
        program::rule_at(&cie, entry, start, address)
    }

    /// The body of the CIE or FDE at `address`.
    fn entry_at(self, address: u64) -> Option<CfiReader> {
        let offset = address.checked_sub(self.frames.as_ptr() as u64)?;
        let mut reader = CfiReader::new(self.frames.get(offset as usize..)?);
        let len = reader.read_u32()?;
        reader.take_bytes(len.into()).map(CfiReader::new)
    }

    fn parse_cie(self, address: u64) -> Option<Cie> {
        let mut entry = self.entry_at(address)?;
        let (0, version @ (1 | 3)) = (entry.read_u32()?, entry.read_u8()?) else { return None };
        let augmentation = entry.read_string()?;
        let (code_alignment, data_alignment) = (entry.read_uleb128()?, entry.read_sleb128()?);
        let return_address_column =
            if version == 1 { entry.read_u8()?.into() } else { entry.read_uleb128()? };
        if return_address_column != DWARF_RETURN_ADDRESS {
            return None;
        }

        let (mut pointer_encoding, mut is_signal_frame) = (0, false);
        if let Some((&first, letters)) = augmentation.split_first() {
            let mut data = entry.read_block().filter(|_| first == b'z')?;
            for letter in letters {
                match letter {
                    b'R' => pointer_encoding = data.read_u8()?,
                    b'S' => is_signal_frame = true,
                    b'L' => _ = data.read_u8()?,
                    b'P' => _ = data.read_u8().and_then(|encoding| data.read_encoded_number(encoding))?,
                    _ => break,
                }
            }
        }
        let has_augmentation = !augmentation.is_empty();
        Some(Cie {
            code_alignment,
            data_alignment,
            pointer_encoding,
            has_augmentation,
            is_signal_frame,
            instructions: entry,
        })
    }
}
