//! A string with no heap.

/// Up to `N` bytes, followed by a NUL. What does not fit is cut. Valid when zeroed, and safe to
/// read whatever its bytes are.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FixedText<const N: usize> {
    length: usize,
    bytes: [u8; N],
    terminator: [u8; 8],
}

impl<const N: usize> FixedText<N> {
    /// No text.
    pub const EMPTY: Self = Self { length: 0, bytes: [0; N], terminator: [0; 8] };

    /// Joins the parts.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut text = Self::EMPTY;
        parts.iter().for_each(|part| text.push(part));
        text
    }

    /// Appends what fits.
    pub fn push(&mut self, more: &[u8]) {
        for (slot, byte) in self.bytes.iter_mut().skip(self.length).zip(more) {
            *slot = *byte;
            self.length += 1;
        }
    }

    /// Appends sixteen hexadecimal digits.
    pub fn push_hex(&mut self, value: u64) {
        for shift in (0..16).rev() {
            self.push(&[b"0123456789abcdef"[(value >> (4 * shift) & 15) as usize]]);
        }
    }

    /// The text.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    /// The text as a C string.
    pub fn as_ptr(&self) -> *const core::ffi::c_char {
        (&raw const *self).cast::<core::ffi::c_char>().wrapping_add(core::mem::offset_of!(Self, bytes))
    }
}
