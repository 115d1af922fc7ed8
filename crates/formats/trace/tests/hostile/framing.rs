//! The framing of version 1, written out again, so that any bytes can be put behind sound checksums.

const FILE_HEADER: &[u8; 16] = b"LEAKSCAN\r\n\x1a\n\x01\0\0\0";

/// A file whose one chunk has that header.
pub fn file_with(stored_bytes: usize, unpacked_bytes: usize, stored: &[u8]) -> Vec<u8> {
    let fields = [stored_bytes as u32, unpacked_bytes as u32, crc32fast::hash(stored)];
    let header = fields.map(u32::to_le_bytes).concat();
    [FILE_HEADER, &header[..], &crc32fast::hash(&header).to_le_bytes(), stored].concat()
}

/// A file with those bytes as its records.
pub fn file_of(records: &[u8]) -> Vec<u8> {
    let stored = zstd::bulk::compress(records, 1).unwrap();
    file_with(stored.len(), records.len(), &stored)
}

/// The stored bytes of each whole chunk.
pub fn chunks(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = file.get(FILE_HEADER.len()..).unwrap_or_default();
    std::iter::from_fn(move || {
        let stored_bytes = u32::from_le_bytes(*rest.split_off(..16)?.first_chunk()?);
        rest.split_off(..stored_bytes as usize)
    })
}

/// The records of the chunks that can be unpacked.
pub fn records_of(file: &[u8]) -> Vec<u8> {
    chunks(file).flat_map(|chunk| zstd::bulk::decompress(chunk, 1 << 16).unwrap_or_default()).collect()
}
