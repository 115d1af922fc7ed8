//! The number formats of `.eh_frame`. Reading past the end gives `None`.

const FORMAT_MASK: u8 = 0x0f;
const RELATIVE_MASK: u8 = 0x70;
const PC_RELATIVE: u8 = 0x10;

/// A cursor over bytes that lie at their run-time address.
#[derive(Clone, Copy)]
pub(crate) struct CfiReader(&'static [u8]);

impl CfiReader {
    pub fn new(bytes: &'static [u8]) -> Self {
        Self(bytes)
    }

    pub fn address(self) -> u64 {
        self.0.as_ptr() as u64
    }

    pub fn rest(self) -> &'static [u8] {
        self.0
    }

    pub fn take_bytes(&mut self, len: u64) -> Option<&'static [u8]> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(len as usize)?;
        Some(taken)
    }

    fn read_array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take_bytes(N as u64)?.try_into().ok()
    }

    pub fn read_u8(&mut self) -> Option<u8> {
        self.read_array().map(u8::from_le_bytes)
    }

    pub fn read_u16(&mut self) -> Option<u16> {
        self.read_array().map(u16::from_le_bytes)
    }

    pub fn read_u32(&mut self) -> Option<u32> {
        self.read_array().map(u32::from_le_bytes)
    }

    /// A LEB128 number's bits, and how many there are.
    fn read_leb128(&mut self) -> Option<(u64, u32)> {
        let (mut value, mut bits) = (0, 0);
        loop {
            let byte = self.read_u8()?;
            value |= u64::from(byte & 0x7f).checked_shl(bits)?;
            bits += 7;
            if byte < 0x80 {
                return Some((value, bits));
            }
        }
    }

    pub fn read_uleb128(&mut self) -> Option<u64> {
        Some(self.read_leb128()?.0)
    }

    pub fn read_sleb128(&mut self) -> Option<i64> {
        let (value, bits) = self.read_leb128()?;
        let unused = 64u32.saturating_sub(bits);
        Some((value as i64).wrapping_shl(unused).wrapping_shr(unused))
    }

    /// Bytes that are preceded by their number.
    pub fn read_block(&mut self) -> Option<Self> {
        let len = self.read_uleb128()?;
        self.take_bytes(len).map(Self)
    }

    pub fn read_string(&mut self) -> Option<&'static [u8]> {
        let text = self.take_bytes(self.0.iter().position(|&byte| byte == 0)? as u64)?;
        self.read_u8().map(|_| text)
    }

    /// A number in the format that a `DW_EH_PE` encoding names.
    pub fn read_encoded_number(&mut self, encoding: u8) -> Option<u64> {
        Some(match encoding & FORMAT_MASK {
            0x00 | 0x04 | 0x0c => u64::from_le_bytes(self.read_array()?),
            0x01 => self.read_uleb128()?,
            0x02 => self.read_u16()?.into(),
            0x03 => self.read_u32()?.into(),
            0x09 => self.read_sleb128()? as u64,
            0x0a => self.read_u16()? as i16 as u64,
            0x0b => self.read_u32()? as i32 as u64,
            _ => return None,
        })
    }

    pub fn read_encoded_pointer(&mut self, encoding: u8) -> Option<u64> {
        let base = match encoding & RELATIVE_MASK {
            0 => 0,
            PC_RELATIVE => self.address(),
            _ => return None,
        };
        Some(base.wrapping_add(self.read_encoded_number(encoding)?))
    }
}
