//! Keeps CPython's free lists empty.
//!
//! CPython puts a dead tuple, list, dict or float on a free list, and the next object of that type takes
//! its block without calling the allocator. A leaked object would then be blamed on the line that first
//! allocated the block. The free lists take only objects whose type is exactly the built-in one. So this
//! wraps each type's `tp_dealloc`, and the wrapper points the dying object's `ob_type` at a copy of the
//! type, which makes the interpreter really free it. `LEAKSCAN_FREE_LISTS=0` turns this off.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};

use leakscan_cpython::Layout;
use leakscan_protocol::NoticeKind;
use leakscan_protocol::variables::{FREE_LISTS, parse_switch};

use super::emit_notice;
use super::interpreter::{Dealloc, Interpreter};
use crate::once::Once;
use crate::{session, sys};

const TUPLE: usize = 0;
const LIST: usize = 1;
const DICT: usize = 2;
const FLOAT: usize = 3;
const TYPE_WORDS: usize = 64;

struct Bypass {
    layout: &'static Layout,
    real_type: usize,
    dealloc: Dealloc,
    /// A copy of the type object. It is atomic only so that the interpreter may write to it.
    copy: [AtomicUsize; TYPE_WORDS],
}

static BYPASSES: [Once<Bypass>; 4] = [const { Once::new() }; 4];
const WRAPPERS: [Dealloc; 4] = [dealloc::<TUPLE>, dealloc::<LIST>, dealloc::<DICT>, dealloc::<FLOAT>];

/// # Safety
/// The caller holds the GIL.
pub unsafe fn bypass_free_lists(python: &Interpreter) {
    if !is_enabled() {
        return;
    }
    let api = &python.api;
    let types = [api.tuple_type, api.list_type, api.dict_type, api.float_type];
    for ((slot, wrapper), real_type) in BYPASSES.iter().zip(WRAPPERS).zip(types) {
        let layout = python.layout;
        let word = |index| match index * size_of::<usize>() {
            // SAFETY: the offset is inside the static type object.
            offset if offset < layout.type_bytes => unsafe { *field_pointer(real_type, offset) },
            _ => 0,
        };
        let copy = core::array::from_fn(|index| AtomicUsize::new(word(index)));
        // SAFETY: these are static types, and the wrapper calls what it replaces. The store follows what the
        // wrapper needs, for threads that run without a GIL.
        unsafe {
            slot.set(Bypass { layout, real_type, dealloc: python.dealloc_of(real_type), copy });
            slot.get().inspect(|bypass| replace_dealloc(python, real_type, bypass.dealloc, wrapper));
        }
    }
    notice_remaining_reuse(python.layout.version.minor);
}

/// # Safety
/// The caller holds the GIL.
pub unsafe fn restore_free_lists(python: &Interpreter) {
    for (bypass, wrapper) in BYPASSES.iter().zip(WRAPPERS).filter_map(|(slot, it)| Some((slot.get()?, it))) {
        // SAFETY: it is a static type, and gets back its own function.
        unsafe { replace_dealloc(python, bypass.real_type, wrapper, bypass.dealloc) };
    }
}

/// Does nothing if another library has put its own function there.
///
/// # Safety
/// That is a static type, and `new` can stand in for `old`.
unsafe fn replace_dealloc(python: &Interpreter, real_type: usize, old: Dealloc, new: Dealloc) {
    // SAFETY: the caller's promise.
    _ = unsafe { python.dealloc_slot(real_type) }.compare_exchange(
        old as usize,
        new as usize,
        Release,
        Relaxed,
    );
}

/// Reads `LEAKSCAN_FREE_LISTS`, and says in the report if it is off. A value that cannot be read
/// counts as off, since whoever set it was probably trying to protect the job.
fn is_enabled() -> bool {
    let value = session::variable(FREE_LISTS).unwrap_or_default();
    let setting = parse_switch(value, true);
    if setting.is_none() {
        sys::print_warning(&[b"LEAKSCAN_FREE_LISTS=", value, b": set it to 1 or 0; taking it as 0"]);
    }
    let is_on = setting.unwrap_or(false);
    if !is_on {
        let text =
            b"LEAKSCAN_FREE_LISTS was off, so CPython reused dead tuples, lists, dicts and floats. If \
                     those are what leaks, the line shown may be one that made an earlier one.";
        emit_notice(NoticeKind::BlameMayShift, &[text]);
    }
    is_on
}

/// Tells the report which blocks CPython still reuses, because they reach a free list without passing
/// through `tp_dealloc`. From 3.11 the fast arithmetic instructions put floats there directly, and from
/// 3.14 ints too. In every version, a dict that outgrows its first table of keys puts that table there.
fn notice_remaining_reuse(minor: u8) {
    let numbers: &[u8] = match minor {
        ..=10 => b"",
        11..=13 => b"floats and ",
        _ => b"floats, ints and ",
    };
    let rest = b"the tables that small dicts outgrow. If those are what leaks, the line shown may be one \
        that made an earlier one.";
    emit_notice(NoticeKind::BlameMayShift, &[b"CPython recycles ", numbers, rest]);
}

unsafe extern "C" fn dealloc<const KIND: usize>(object: usize) {
    let Some(bypass) = BYPASSES[KIND].get() else { return };
    let layout = bypass.layout;
    // SAFETY: `object` is an instance of this kind with no references left, so nothing else reads it.
    unsafe {
        let its_type = field_pointer::<usize>(object, layout.object_type);
        let can_be_retyped = match KIND {
            // The empty tuple is a singleton.
            TUPLE => *field_pointer::<usize>(object, layout.object_size) != 0,
            // A dict watcher (`PyDict_Watch`) is about to be called with this dict, and must see its real
            // type.
            DICT => layout.dict_watchers == 0 || *field_pointer::<u8>(object, layout.dict_watchers) == 0,
            _ => true,
        };
        if can_be_retyped {
            if KIND == DICT && *field_pointer::<usize>(object, layout.dict_values) == 0 {
                keep_table_off_free_list(layout, *field_pointer(object, layout.dict_keys));
            }
            if *its_type == bypass.real_type {
                *its_type = bypass.copy.as_ptr() as usize;
            }
        }
        (bypass.dealloc)(object);
    }
}

/// The table of keys of a small dict has a free list too, which takes only tables of eight slots. This sets
/// the table's size field to zero, so that it is freed instead. Up to 3.10 the position of the entries
/// depends on that field, so they are moved to where the interpreter will then look.
///
/// # Safety
/// `table` is the `PyDictKeysObject` of a dict that is about to be destroyed.
#[inline(always)]
unsafe fn keep_table_off_free_list(layout: &Layout, table: usize) {
    // The structure is private before 3.10, so these cannot come from the headers.
    const SIZE: usize = 8;
    const SLOTS: usize = 8;
    const OLD_INDICES: usize = 40;
    const OLD_ENTRY_BYTES: usize = 5 * 24;
    // SAFETY: the table begins with its reference count, and this dict holds the only reference.
    unsafe {
        if *field_pointer::<isize>(table, 0) != 1 {
            return;
        }
        if layout.version.minor >= 11 {
            if u32::from(*field_pointer::<u8>(table, SIZE)) == SLOTS.ilog2() {
                *field_pointer::<u8>(table, SIZE) = 0;
            }
        } else if *field_pointer::<usize>(table, SIZE) == SLOTS {
            // Here the entries follow one index byte for each slot.
            *field_pointer::<usize>(table, SIZE) = 0;
            field_pointer::<u8>(table, OLD_INDICES)
                .copy_from(field_pointer(table, OLD_INDICES + SLOTS), OLD_ENTRY_BYTES);
        }
    }
}

fn field_pointer<T>(address: usize, offset: usize) -> *mut T {
    (address + offset) as *mut T
}
