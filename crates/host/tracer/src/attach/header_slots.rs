//! Connects the calls of `leakscan.h` that found no shim before the attach, and would never look again.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_loader::PinnedObject;

use super::{other_objects, shim_object};

const TAG_BYTES: usize = 32;
/// What a slot's tag begins with. The function's name follows.
const TAG_PREFIX: &[u8] = b"\x7fslot:";

/// `struct leakscan_slot`.
#[repr(C)]
struct Slot {
    tag: [u8; TAG_BYTES],
    /// It points at code, so it needs no ordering.
    function: AtomicUsize,
}

/// # Safety
/// The caller holds the loader's lock.
pub unsafe fn fill_slots() {
    let Some(shim) = shim_object() else { return };
    let uses_dlsym = |object: &PinnedObject| object.imports_symbol(b"dlsym");
    // SAFETY: the caller's promise.
    for data in unsafe { other_objects() }.filter(uses_dlsym).flat_map(PinnedObject::initialized_data) {
        let starts =
            data.start.next_multiple_of(align_of::<Slot>())..=data.end.saturating_sub(size_of::<Slot>());
        for slot in starts.step_by(align_of::<Slot>()).map(|address| address as *const Slot) {
            // SAFETY: the segment is mapped. Other threads may be writing it, but never a slot's tag.
            let tag = unsafe { (&raw const (*slot).tag).read_volatile() };
            let name = tag.strip_prefix(TAG_PREFIX).and_then(|rest| rest.split(|byte| *byte == 0).next());
            if let Some(function) = name.and_then(|name| shim.exported_function(name)) {
                // SAFETY: this is a slot, whose function the header only accesses atomically.
                unsafe { (*slot).function.store(function, Relaxed) };
            }
        }
    }
}
