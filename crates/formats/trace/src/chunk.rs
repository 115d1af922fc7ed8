//! The framing of a file: its header, and the header of each chunk.

/// The first bytes of every trace. The last four show damage by a text-mode transfer.
pub const MAGIC: [u8; 12] = *b"LEAKSCAN\r\n\x1a\n";

/// The format version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// What precedes a chunk's compressed records. It has a checksum of its own, so that a damaged
/// length is not mistaken for a file that was cut.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ChunkHeader {
    pub stored_bytes: u32,
    pub unpacked_bytes: u32,
    pub checksum: u32,
}

impl ChunkHeader {
    pub const BYTES: usize = 16;

    pub fn encode(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[0..4].copy_from_slice(&self.stored_bytes.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.unpacked_bytes.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.checksum.to_le_bytes());
        let own_checksum = crc32fast::hash(&bytes[..12]);
        bytes[12..].copy_from_slice(&own_checksum.to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let &[stored, unpacked, checksum, own_checksum] = bytes.as_chunks::<4>().0 else { return None };
        (crc32fast::hash(&bytes[..12]) == u32::from_le_bytes(own_checksum)).then_some(Self {
            stored_bytes: u32::from_le_bytes(stored),
            unpacked_bytes: u32::from_le_bytes(unpacked),
            checksum: u32::from_le_bytes(checksum),
        })
    }
}
