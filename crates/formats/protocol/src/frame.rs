//! Stacks as the shim sends them: runs of words, outermost first, named by their hash.

/// The frames in one [`Event::Segment`](crate::Event::Segment). A stack's last segment may have fewer.
pub const SEGMENT_WORDS: usize = 8;

/// The hash of a stack, or of an outer part of one. It has meaning only within one process.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[repr(transparent)]
pub struct StackId(pub u64);

impl StackId {
    /// No stack.
    pub const NONE: Self = Self(0);

    /// The id of this stack with one more word.
    #[inline]
    pub fn extend(self, word: u64) -> Self {
        let product = u128::from(self.0 ^ word ^ 0x2d35_8dcc_aa6c_78a5) * 0x9e37_79b9_7f4a_7c15;
        Self(product as u64 ^ (product >> 64) as u64)
    }
}

/// A word of a native stack, as the unwinder makes it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct NativeFrame(pub u64);

impl NativeFrame {
    /// The index that an [`Event::Module`](crate::Event::Module) defined, or 0.
    #[inline]
    pub fn module(self) -> u16 {
        (self.0 >> 48) as u16
    }

    /// An address inside the call instruction.
    #[inline]
    pub fn address(self) -> u64 {
        self.0 & ((1 << 48) - 1)
    }
}

/// A word of a Python stack.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum PythonWord {
    /// The frames that follow run inside the native frame with this index, counted from the
    /// outermost. Frames before any anchor go outside all native frames.
    Anchor(u32),
    /// A Python frame.
    Frame {
        /// What an [`Event::PythonCode`](crate::Event::PythonCode) defined: [`Self::CODE_BITS`] bits.
        code: u64,
        /// The byte offset of its instruction, when known.
        offset: Option<u32>,
    },
}

impl PythonWord {
    /// The bits of a code id.
    pub const CODE_BITS: u32 = 39;
    const FRAME: u64 = 1 << 63;
    const OFFSET_BITS: u32 = 24;
    const NO_OFFSET: u32 = (1 << Self::OFFSET_BITS) - 1;

    /// Packs it.
    #[inline]
    pub fn encode(self) -> u64 {
        match self {
            Self::Anchor(index) => index.into(),
            Self::Frame { code, offset } => {
                let offset = offset.unwrap_or(Self::NO_OFFSET).min(Self::NO_OFFSET);
                Self::FRAME | code << Self::OFFSET_BITS | u64::from(offset)
            }
        }
    }

    /// Unpacks it.
    #[inline]
    pub fn decode(word: u64) -> Self {
        if word & Self::FRAME == 0 {
            return Self::Anchor(word as u32);
        }
        let offset = Some(word as u32 & Self::NO_OFFSET).filter(|offset| *offset != Self::NO_OFFSET);
        Self::Frame { code: (word & !Self::FRAME) >> Self::OFFSET_BITS, offset }
    }
}
