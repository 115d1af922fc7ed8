//! Gives each code object an id, and defines it to the collector the first time.
//!
//! The id is a hash of the contents, since `exec` and `eval` reuse addresses all the time. A cache by
//! address saves the hashing, and a code object that is destroyed leaves the cache.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use leakscan_cpython::{CodeObject, PyStr};
use leakscan_protocol::{Event, MAX_TEXT_BYTES, PythonWord};

use super::interpreter::{Dealloc, Interpreter};
use crate::generation::Generation;
use crate::once::Once;
use crate::{session, state, sys};

const CACHE_BITS: u32 = 12;
const DEFINED_SLOTS: usize = 1 << 13;
const NAME_BYTES: usize = 512;
const FILE_BYTES: usize = 4096;

/// Valid when zeroed.
pub struct CodeCache {
    cache: [CacheEntry; 1 << CACHE_BITS],
    /// Fingerprints that the collector knows. One that was pushed out is simply defined again.
    defined: [AtomicU64; DEFINED_SLOTS],
}

/// Threads may write an entry at the same time. The key is stored XORed with the fingerprint, so an entry
/// that is half of one write and half of another matches no key.
struct CacheEntry {
    key_xor_fingerprint: AtomicU64,
    /// Stored with release after the definition, so that whoever acquires it writes after that too.
    fingerprint: AtomicU64,
}

static REAL_DEALLOC: Once<Dealloc> = Once::new();

#[inline(always)]
fn cache_entry(address: usize) -> &'static CacheEntry {
    &state::current().python.codes.cache
        [address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - CACHE_BITS)]
}

/// Has the interpreter report the code objects that it destroys.
///
/// # Safety
/// The caller holds the GIL.
pub unsafe fn hook_code_dealloc(python: &Interpreter) {
    // SAFETY: it is a static type, and the wrapper calls what it replaces.
    unsafe {
        if REAL_DEALLOC.set(python.dealloc_of(python.api.code_type)) {
            python.dealloc_slot(python.api.code_type).store(dealloc as Dealloc as usize, Relaxed);
        }
    }
}

/// # Safety
/// The interpreter is still loaded.
#[inline(always)]
pub unsafe fn is_dealloc_hooked(python: &Interpreter) -> bool {
    // SAFETY: it is a static type.
    unsafe { python.dealloc_slot(python.api.code_type) }.load(Relaxed) == dealloc as Dealloc as usize
}

unsafe extern "C" fn dealloc(code: usize) {
    // Whatever hands this address to another thread also orders the store.
    let key = &cache_entry(code).key_xor_fingerprint;
    if key.load(Relaxed) != 0 {
        key.store(0, Relaxed);
    }
    if let Some(real) = REAL_DEALLOC.get() {
        // SAFETY: the argument is the interpreter's.
        unsafe { real(code) }
    }
}

/// The id for a [`PythonWord`]. `watched` says that destroyed code objects leave the cache, so that the
/// address is enough for a key. Otherwise the key is a hash of the contents.
#[inline(always)]
pub fn code_id(code: CodeObject, minor: u8, watched: bool) -> u64 {
    let generation = Generation::current();
    let key = generation.0 ^ if watched { code.address() as u64 } else { code.quick_fingerprint() };
    let entry = cache_entry(code.address());
    let mut fingerprint = entry.fingerprint.load(Acquire);
    if entry.key_xor_fingerprint.load(Relaxed) != key ^ fingerprint {
        fingerprint = send_definition(code, minor, generation);
        entry.fingerprint.store(fingerprint, Release);
        entry.key_xor_fingerprint.store(key ^ fingerprint, Relaxed);
    }
    id_of(fingerprint)
}

pub fn id_of(fingerprint: u64) -> u64 {
    fingerprint >> (u64::BITS - PythonWord::CODE_BITS)
}

#[cold]
#[inline(never)]
pub fn send_definition(code: CodeObject, minor: u8, generation: Generation) -> u64 {
    let fingerprint = code.fingerprint();
    let defined = &state::current().python.codes.defined[fingerprint as usize % DEFINED_SLOTS];
    // The load pairs with the store, which follows the definition.
    if defined.load(Acquire) != fingerprint ^ generation.0 {
        let (mut name, mut file) = ([0; NAME_BYTES], [0; FILE_BYTES]);
        session::emit_event(&Event::PythonCode {
            id: id_of(fingerprint),
            minor,
            first_line: code.first_line(),
            name: encode_utf8(code.name(), &mut name),
            file: encode_utf8(code.file(), &mut file),
            lines: sys::at_most(code.line_table(), MAX_TEXT_BYTES - NAME_BYTES - FILE_BYTES),
        });
        defined.store(fingerprint ^ generation.0, Release);
    }
    fingerprint
}

fn encode_utf8<'a>(text: PyStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let length = buffer.iter_mut().zip(text.utf8()).map(|(slot, byte)| *slot = byte).count();
    sys::at_most(buffer, length)
}
