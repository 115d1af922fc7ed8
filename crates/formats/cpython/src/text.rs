//! The characters of a `str`.

use crate::Layout;
use crate::memory::{is_plausible, read_field};

/// A string as CPython stores it: one, two or four bytes for every character.
#[derive(Clone, Copy, Debug)]
pub struct PyStr<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) width: usize,
}

impl PyStr<'_> {
    /// Longer than any real path or function name. It bounds the time that a hook spends on a string.
    const MAX_CHARACTERS: usize = 4096;
    const EMPTY: Self = Self { bytes: &[], width: 1 };

    /// The characters of that string.
    ///
    /// # Safety
    /// `object` is null, or a `str` of that layout that outlives the result.
    pub unsafe fn from_object(layout: &Layout, object: usize) -> Self {
        // SAFETY: the caller's promise.
        let whole = unsafe { Self::of_any_length(layout, object) };
        Self { bytes: whole.bytes.get(..Self::MAX_CHARACTERS * whole.width).unwrap_or(whole.bytes), ..whole }
    }

    /// All the characters of that string, however many.
    ///
    /// # Safety
    /// As for [`Self::from_object`].
    pub unsafe fn of_any_length(layout: &Layout, object: usize) -> Self {
        if !is_plausible(object) {
            return Self::EMPTY;
        }
        // SAFETY: these are the fields of a `str`, which holds `length` characters at `data`.
        unsafe {
            let state: u32 = read_field(object, layout.text_state);
            let width = (state >> layout.text_kind_bit & 7) as usize;
            let data = match (state >> layout.text_compact_bit & 1, state >> layout.text_ascii_bit & 1) {
                (0, _) => read_field(object, layout.text_data),
                (_, 0) => object + layout.text_data,
                _ => object + layout.text_ascii_data,
            };
            if data == 0 || !matches!(width, 1 | 2 | 4) {
                return Self::EMPTY;
            }
            let length = read_field::<usize>(object, layout.text_length);
            Self { bytes: core::slice::from_raw_parts(data as *const u8, length * width), width }
        }
    }

    /// At most that many characters from its end.
    pub fn last(self, count: usize) -> Self {
        let start = self.bytes.len().saturating_sub(count.saturating_mul(self.width));
        Self { bytes: self.bytes.get(start..).unwrap_or_default(), ..self }
    }

    /// The text, if all of it is ASCII.
    pub fn as_ascii(&self) -> Option<&[u8]> {
        (self.width == 1 && self.bytes.is_ascii()).then_some(self.bytes)
    }

    /// The text as UTF-8. The surrogates by which Python escapes undecodable bytes in a file name
    /// become those bytes again, so the result need not be valid.
    pub fn utf8(self) -> impl Iterator<Item = u8> {
        self.bytes.chunks_exact(self.width.max(1)).flat_map(|unit| {
            let point = unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
            let mut encoded = [point as u8; 4];
            let length = match point {
                0xdc80..=0xdcff => 1,
                _ => {
                    let character = char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
                    character.encode_utf8(&mut encoded).len()
                }
            };
            encoded.into_iter().take(length)
        })
    }
}

impl Layout {
    /// The address of the UTF-8 form that a string which is not ASCII may keep.
    ///
    /// # Safety
    /// `object` is a `str` of this layout.
    pub unsafe fn utf8_buffer(&self, object: usize) -> Option<usize> {
        // SAFETY: such a string has the buffer's length and address where an ASCII one has its text.
        unsafe {
            let is_ascii = read_field::<u32>(object, self.text_state) >> self.text_ascii_bit & 1 != 0;
            (!is_ascii).then(|| read_field(object, self.text_ascii_data + size_of::<usize>()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converts(bytes: &[u8], width: usize, expected: &[u8]) -> bool {
        PyStr { bytes, width }.utf8().eq(expected.iter().copied())
    }

    #[test]
    fn every_width_becomes_utf8() {
        assert!(converts(b"caf\xe9", 1, "café".as_bytes()));
        assert!(converts(b"a\0\x2d\x4e", 2, "a中".as_bytes()));
        assert!(converts(b"a\0\0\0\x0d\xf4\x01\0", 4, "a🐍".as_bytes()));
    }

    #[test]
    fn escapes_become_their_bytes_and_other_surrogates_are_replaced() {
        assert!(converts(b"\xff\xdc", 2, b"\xff"));
        assert!(converts(b"\x00\xd8", 2, "\u{fffd}".as_bytes()));
    }
}
