//! The first word of a record.

/// The bits of a record's tag.
pub const TAG_BITS: u32 = 50;
/// The longest body.
pub const MAX_BODY_WORDS: usize = LENGTH_MASK as usize - 1;

const LENGTH_MASK: u64 = (1 << 13) - 1;
const COMMITTED: u64 = 1 << 63;

/// From the top: the committed bit, the record's length in words with this one, and the tag.
/// Free words are zero, and no header is.
#[derive(Clone, Copy)]
pub struct Header(pub u64);

impl Header {
    #[inline]
    pub fn pending(words: usize) -> Self {
        Self((words as u64) << TAG_BITS)
    }

    #[inline]
    pub fn commit(self, tag: u64) -> Self {
        Self(self.0 | COMMITTED | Self(tag).tag())
    }

    #[inline]
    pub fn is_committed(self) -> bool {
        self.0 & COMMITTED != 0
    }

    #[inline]
    pub fn words(self) -> u64 {
        self.0 >> TAG_BITS & LENGTH_MASK
    }

    #[inline]
    pub fn tag(self) -> u64 {
        self.0 & ((1 << TAG_BITS) - 1)
    }
}
