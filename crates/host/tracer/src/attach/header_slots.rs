//! Connects the calls of `leakscan.h` that found no shim before the attach, and would never look again.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_loader::{PinnedObject, page_size};

use super::{other_objects, shim_object};
use crate::sys::{Descriptor, syscall};

const WORD: usize = size_of::<usize>();
const TAG_BYTES: usize = 32;
/// What a slot's tag begins with. The function's name follows.
const TAG_PREFIX: &[u8] = b"\x7fslot:";

/// A `struct leakscan_slot` is its tag and then one word, which holds the slot's own address if it found no shim.
///
/// # Safety
/// The caller holds the loader's lock.
pub unsafe fn fill_slots() {
    let Some(shim) = shim_object() else { return };
    let uses_dlsym = |object: &PinnedObject| object.imports_symbol(b"dlsym");
    // SAFETY: the caller's promise.
    for data in unsafe { other_objects() }.filter(uses_dlsym).flat_map(PinnedObject::initialized_data) {
        let words = (data.start + TAG_BYTES).next_multiple_of(WORD)..data.end / WORD * WORD;
        for_each_written_part(words, |part| {
            for address in part.step_by(WORD) {
                // SAFETY: the segment is mapped. The header accesses a slot's word only atomically.
                let (slot, word) =
                    (address - TAG_BYTES, unsafe { AtomicUsize::from_ptr(address as *mut usize) });
                if word.load(Relaxed) != slot {
                    continue;
                }
                // SAFETY: this is in the segment too. Other threads may be writing it, but never a slot's tag.
                let tag = unsafe { (slot as *const [u8; TAG_BYTES]).read_volatile() };
                let name = tag.strip_prefix(TAG_PREFIX).and_then(|rest| rest.split(|byte| *byte == 0).next());
                if let Some(function) = name.and_then(|name| shim.exported_function(name)) {
                    // It points at code, so it needs no ordering.
                    word.store(function, Relaxed);
                }
            }
        });
    }
}

/// Leaves out the pages that are still the file's, if the kernel says which. CUDA's libraries have hundreds of
/// megabytes of those, and reading them from disk would stop the job for seconds.
fn for_each_written_part(range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const FILE: u64 = 1 << 61;
    const ENTRIES: usize = 128;
    let (path, flags, page) = (c"/proc/self/pagemap", libc::O_RDONLY | libc::O_CLOEXEC, page_size());
    // SAFETY: the path is a string.
    let pagemap = Descriptor::new(unsafe { syscall!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) });
    for first in (range.start / page..range.end.div_ceil(page)).step_by(ENTRIES) {
        let mut entries = [PRESENT; ENTRIES];
        if let Some(Descriptor(file)) = pagemap.as_ref() {
            let (bytes, offset) = (size_of_val(&entries), first * size_of::<u64>());
            // SAFETY: the kernel writes at most the array.
            unsafe { syscall!(SYS_pread64, *file, entries.as_mut_ptr(), bytes, offset) };
        }
        for (entry, number) in entries.into_iter().zip(first..) {
            if entry & (PRESENT | SWAPPED) != 0 && entry & FILE == 0 {
                visit(range.start.max(number * page)..range.end.min((number + 1) * page));
            }
        }
    }
}
