//! What a reader accepts. Each is far above real use, and together they bound its memory.

/// Bytes in one chunk, stored or unpacked.
pub const CHUNK_BYTES: usize = 16 << 20;
/// Bytes in one string.
pub const STRING_BYTES: usize = 128 << 10;
/// Frames in one stack, before inlined calls are expanded.
pub const STACK_DEPTH: u16 = 4096;
/// Inlined calls at one location.
pub const INLINE_DEPTH: usize = 256;
/// Items in a command line or any other list of strings.
pub const LIST_ITEMS: usize = 4096;
/// Items in a list of processes, symbols or strings. A longer list is refused before it is decoded.
pub const DECODED_ITEMS: usize = 1 << 17;
/// The size of any byte or block count, so that sums of them cannot overflow.
pub const AMOUNT: u64 = 1 << 50;
/// Memory that the records of one trace may take once loaded.
pub const LOADED_BYTES: u64 = 4 << 30;
/// Loaded bytes for each byte of the file, beyond [`LOADED_ALLOWANCE`]. Stops compression bombs.
pub const EXPANSION: u64 = 1000;
/// Loaded bytes that a file of any size may take.
pub const LOADED_ALLOWANCE: u64 = 64 << 20;
