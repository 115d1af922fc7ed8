//! What a code object says about its source.

use crate::memory::{is_plausible, read_field};
use crate::{Layout, PyStr};

/// A code object that a frame of the calling thread keeps alive.
#[derive(Clone, Copy, Debug)]
pub struct CodeObject<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) address: usize,
}

impl<'a> CodeObject<'a> {
    /// Where it is. Another code object may take the address once this one is freed.
    #[inline]
    pub fn address(self) -> usize {
        self.address
    }

    /// `co_name`.
    pub fn name(self) -> PyStr<'a> {
        // SAFETY: a live code object owns this string.
        unsafe { PyStr::from_object(self.layout, read_field(self.address, self.layout.code_name)) }
    }

    /// `co_filename`.
    pub fn file(self) -> PyStr<'a> {
        // SAFETY: a live code object owns this string.
        unsafe { PyStr::from_object(self.layout, read_field(self.address, self.layout.code_file)) }
    }

    /// `co_firstlineno`.
    pub fn first_line(self) -> u32 {
        // SAFETY: a field of a live code object.
        unsafe { read_field::<i32>(self.address, self.layout.code_first_line) }.max(0) as u32
    }

    /// The table that [`line_at`](crate::line_at) decodes.
    pub fn line_table(self) -> &'a [u8] {
        // SAFETY: a live code object owns this `bytes`, which holds `ob_size` of them.
        unsafe {
            let table = read_field(self.address, self.layout.code_line_table);
            if !is_plausible(table) {
                return &[];
            }
            let length = read_field::<isize>(table, self.layout.object_size).max(0) as usize;
            core::slice::from_raw_parts((table + self.layout.bytes_data) as *const u8, length)
        }
    }

    /// A hash of the names, the first line and the line table. It is the same in every process.
    pub fn fingerprint(self) -> u64 {
        self.hash_with(self.line_table())
    }

    /// A cheaper hash, enough to tell this object from earlier ones at its address. Of a long line table it
    /// uses only the first bytes, the length and the address.
    pub fn quick_fingerprint(self) -> u64 {
        let table = self.line_table();
        let place = (table.as_ptr() as u64).rotate_left(16) ^ table.len() as u64;
        self.hash_with(table.get(..256).unwrap_or(table)) ^ mix_bits(place)
    }

    fn hash_with(self, table: &[u8]) -> u64 {
        let (name, file) = (self.name(), self.file());
        let shape = [self.layout.version.minor, name.width as u8, file.width as u8];
        [&shape, name.bytes, file.bytes, table].into_iter().fold(self.first_line().into(), hash_bytes)
    }
}

fn hash_bytes(hash: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<8>();
    let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let words = words.iter().map(|&word| u64::from_le_bytes(word));
    words.chain([last, bytes.len() as u64]).fold(mix_bits(hash), |hash, word| mix_bits(hash ^ word))
}

/// Folds a wide product, so that every bit of the input reaches every bit of the result.
fn mix_bits(word: u64) -> u64 {
    let product = u128::from(word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::hash_bytes;

    #[test]
    fn the_hash_sees_where_a_string_ends() {
        assert_ne!(hash_bytes(hash_bytes(1, b"ab"), b"c"), hash_bytes(hash_bytes(1, b"a"), b"bc"));
        assert_ne!(hash_bytes(1, b"\0"), hash_bytes(1, b"\0\0"));
        assert_ne!(hash_bytes(1, b"\x03bcdefgh"), hash_bytes(2, b"\0bcdefgh"));
    }
}
