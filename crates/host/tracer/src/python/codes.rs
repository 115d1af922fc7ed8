//! Gives each code object an id, and defines it to the collector the first time.
//!
//! The id is a hash of the contents, since `exec` and `eval` reuse addresses all the time. A cache by
//! address saves the hashing, and a code object that is destroyed leaves the cache.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use leakscan_cpython::{CodeObject, PyStr};
use leakscan_protocol::{Event, MAX_TEXT_BYTES, PythonWord, StackId};

use super::interpreter::{Dealloc, Interpreter};
use crate::generation::Generation;
use crate::once::Once;
use crate::{session, state, sys};

const SET_BITS: u32 = 11;
const NAME_BYTES: usize = 512;
const FILE_BYTES: usize = 4096;

/// Valid when zeroed.
pub struct CodeCache {
    /// Two to a set, or two functions of one stack could push each other out at every allocation.
    sets: [[CacheEntry; 2]; 1 << SET_BITS],
    replaces_second: AtomicBool,
}

/// Threads may write an entry at the same time. The key is stored XORed with the fingerprint, so an entry
/// that is half of one write and half of another matches no key.
struct CacheEntry {
    key_xor_fingerprint: AtomicU64,
    /// Stored with release after the definition, so that whoever acquires it writes after that too.
    fingerprint: AtomicU64,
}

static REAL_DEALLOC: Once<Dealloc> = Once::new();
static DESTROYED: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
fn cache_set(address: usize) -> &'static [CacheEntry; 2] {
    &state::current().python.codes.sets
        [address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SET_BITS)]
}

/// Has the interpreter report the code objects that it destroys.
///
/// # Safety
/// The caller holds the GIL.
pub unsafe fn hook_code_dealloc(python: &Interpreter) {
    // SAFETY: it is a static type, and the wrapper calls what it replaces. The store follows what the wrapper
    // needs, for threads that run without a GIL.
    unsafe {
        if REAL_DEALLOC.set(python.dealloc_of(python.api.code_type)) {
            python.dealloc_slot(python.api.code_type).store(dealloc as Dealloc as usize, Release);
        }
    }
}

/// How many code objects have been destroyed, if the interpreter reports them. While that stays the same, an
/// address stands for the same code.
///
/// # Safety
/// The interpreter is still loaded.
#[inline(always)]
pub unsafe fn count_destroyed(python: &Interpreter) -> Option<u64> {
    // SAFETY: it is a static type.
    let slot = unsafe { python.dealloc_slot(python.api.code_type) };
    (slot.load(Relaxed) == dealloc as Dealloc as usize).then(|| DESTROYED.load(Relaxed))
}

unsafe extern "C" fn dealloc(code: usize) {
    // Whatever hands this address to another thread also orders these writes.
    DESTROYED.fetch_add(1, Relaxed);
    for CacheEntry { key_xor_fingerprint: key, .. } in cache_set(code) {
        if key.load(Relaxed) != 0 {
            key.store(0, Relaxed);
        }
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
    let cached = cache_set(code.address()).iter().find_map(|entry| {
        let fingerprint = entry.fingerprint.load(Acquire);
        (entry.key_xor_fingerprint.load(Relaxed) == key ^ fingerprint).then_some(fingerprint)
    });
    id_of(cached.unwrap_or_else(|| add_to_cache(code, key, send_definition(code, minor, generation))))
}

#[cold]
fn add_to_cache(code: CodeObject, key: u64, fingerprint: u64) -> u64 {
    let [first, second] = cache_set(code.address());
    let entry = if state::current().python.codes.replaces_second.fetch_not(Relaxed) { second } else { first };
    entry.fingerprint.store(fingerprint, Release);
    entry.key_xor_fingerprint.store(key ^ fingerprint, Relaxed);
    fingerprint
}

pub fn id_of(fingerprint: u64) -> u64 {
    fingerprint >> (u64::BITS - PythonWord::CODE_BITS)
}

/// What code is to an import. It is kept in the top bits of the code's id.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum CodeKind {
    /// Perhaps the user's.
    Other,
    /// Installed, or made up at run time.
    Library,
    /// The function that imports one module.
    Import,
}

impl CodeKind {
    const BITS: u32 = 2;

    #[inline(always)]
    pub fn of_id(id: u64) -> Self {
        match id >> (PythonWord::CODE_BITS - Self::BITS) {
            1 => Self::Library,
            2 => Self::Import,
            _ => Self::Other,
        }
    }

    fn of_code(code: CodeObject) -> Self {
        let (name, file) = (code.name(), code.file());
        let file = file.as_ascii().unwrap_or_default();
        let has = |part: &[u8]| file.windows(part.len()).any(|window| window == part);
        if file == b"<frozen importlib._bootstrap>" && name.as_ascii() == Some(b"_find_and_load") {
            Self::Import
        } else if file.starts_with(b"<")
            || has(b"-packages/")
            || has(b"/lib/python3")
            || has(b"/lib64/python3")
        {
            Self::Library
        } else {
            Self::Other
        }
    }
}

#[cold]
#[inline(never)]
pub fn send_definition(code: CodeObject, minor: u8, generation: Generation) -> u64 {
    let fingerprint = (CodeKind::of_code(code) as u64) << (u64::BITS - CodeKind::BITS)
        | code.fingerprint() >> CodeKind::BITS;
    let hash = StackId::NONE.extend(fingerprint);
    if !generation.is_defined(hash) {
        let (mut name, mut file) = ([0; NAME_BYTES], [0; FILE_BYTES]);
        session::emit_event(&Event::PythonCode {
            id: id_of(fingerprint),
            minor,
            first_line: code.first_line(),
            name: encode_utf8(code.name(), &mut name),
            file: encode_utf8(code.file(), &mut file),
            lines: sys::at_most(code.line_table(), MAX_TEXT_BYTES - NAME_BYTES - FILE_BYTES),
        });
        generation.mark_defined(hash);
    }
    fingerprint
}

fn encode_utf8<'a>(text: PyStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let length = buffer.iter_mut().zip(text.utf8()).map(|(slot, byte)| *slot = byte).count();
    sys::at_most(buffer, length)
}
