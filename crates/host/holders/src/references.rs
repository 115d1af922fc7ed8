//! What an object refers to, and which memory it points at.

use core::ffi::{c_int, c_void};
use core::iter::successors;

use crate::PythonRuntime;
use crate::classes::{Class, TypeKind, selected_words};
use crate::memory::{WORD, is_plausible, read_unchecked};
use crate::object::{Object, flag};
use crate::shape::NumpyArray;

/// Returns whether to go on.
type Visit<'a> = &'a mut dyn FnMut(Object) -> bool;

/// Visits each reference once, also those that the cycle collector has no use for or cannot see.
pub fn each_reference(runtime: &PythonRuntime, object: Object, class: Class, mut visit: Visit) {
    let is_collectable = object.is_collectable();
    if is_collectable {
        call_traverse(object, visit);
    }
    let _finished = match class.kind {
        // A dict whose keys are all strings shows the collector only its values.
        TypeKind::Dict => object
            .dict_items(runtime)
            .map(|(key, _)| key)
            .take_while(|key| key.as_text().is_some())
            .all(visit),
        TypeKind::Array => {
            NumpyArray::new(object, class).is_none_or(|array| array.each_reference(runtime, visit))
        }
        _ if is_collectable => true,
        TypeKind::Type => instance_dict(object, class).is_none_or(visit),
        // Nothing obliges an extension to keep these valid while it makes or destroys the object.
        // SAFETY: the object exists, so no other thread runs Python.
        TypeKind::Other | TypeKind::Tensor => selected_words(object, class.references)
            .filter_map(|word| unsafe { Object::from_untrusted_address(runtime, word) })
            .all(&mut visit),
        // SAFETY: the interpreter declares these words as references.
        _ => selected_words(object, class.references)
            .filter_map(|word| unsafe { object.referenced_object(word) })
            .all(&mut visit),
    };
}

fn call_traverse(object: Object, visit: Visit) {
    unsafe extern "C" fn forward(address: usize, context: *mut c_void) -> c_int {
        // SAFETY: the context is the pair below, and the address one of the object's references.
        unsafe {
            let (object, visit) = &mut *context.cast::<(Object, Visit)>();
            object.referenced_object(address).is_some_and(|child| !visit(child)).into()
        }
    }

    if let Some(traverse) = object.class().slots().traverse {
        let mut context = (object, visit);
        // SAFETY: the object is collectable, and this function may have no side effects.
        unsafe { traverse(object.address(), forward, (&raw mut context).cast()) };
    }
}

/// Its `__dict__`, if that has been made.
pub fn instance_dict(object: Object, class: Class) -> Option<Object> {
    let (slots, version) = (object.class().slots(), object.layout.version);
    // SAFETY: each of these places holds null, a dict, or on 3.12 an odd number.
    unsafe {
        match object.as_type() {
            Some(class) => object.referenced_object(class.slots().dict),
            None if has_managed_dict(object) => {
                object.child_at(if version.free_threaded { WORD } else { 3 * WORD }.wrapping_neg())
            }
            None if slots.dict_offset > 0 && class.kind != TypeKind::Leaf => {
                object.child_at(slots.dict_offset as usize)
            }
            None => None,
        }
    }
}

fn has_managed_dict(object: Object) -> bool {
    object.layout.version.minor >= 11 && object.class().slots().flags & flag::MANAGED_DICT != 0
}

/// From 3.11, where an instance without a `__dict__` keeps the values of its attributes.
pub fn attribute_values(object: Object) -> Option<usize> {
    let slots = object.class().slots();
    // SAFETY: these words come before an instance with a managed dict, or its values follow it.
    let values = unsafe {
        match object.layout.version.minor {
            _ if !has_managed_dict(object) => 0,
            11 => object.read_field((4 * WORD).wrapping_neg()),
            12 => object.read_field::<usize>((3 * WORD).wrapping_neg()).wrapping_add(1),
            _ if slots.flags & flag::INLINE_VALUES != 0
                && object.read_field::<u8>(slots.basic_size + 3) != 0 =>
            {
                object.address() + slots.basic_size + WORD
            }
            _ => 0,
        }
    };
    is_plausible(values).then_some(values)
}

/// Visits the addresses of memory that the object may own.
#[inline(always)]
pub fn each_pointer(object: Object, class: Class, mut visit: impl FnMut(usize)) {
    selected_words(object, class.pointers).for_each(&mut visit);
    match class.kind {
        TypeKind::Deque => deque_blocks(object).for_each(visit),
        TypeKind::Leaf => object.as_text().into_iter().flat_map(|_| text_buffers(object)).for_each(visit),
        _ => attribute_values(object).into_iter().for_each(visit),
    }
}

/// A string that is not ASCII keeps its UTF-8 form apart.
fn text_buffers(text: Object) -> Option<usize> {
    // SAFETY: the caller has seen that it is a `str`.
    unsafe { text.layout.utf8_buffer(text.address()) }
}

fn deque_blocks(deque: Object) -> impl Iterator<Item = usize> {
    const RIGHT_LINK: usize = 65 * WORD;
    // SAFETY: a deque has its leftmost and rightmost block after its length.
    let (first, last) = unsafe { (deque.read_word(1), deque.read_word(2)) };
    // SAFETY: every block but the last links to the next.
    let next = move |&block: &usize| (block != last).then(|| unsafe { read_unchecked(block + RIGHT_LINK) });
    successors(Some(first).filter(|first| *first != 0), next)
}

/// The number of items in a collection of the interpreter's.
pub fn item_count(object: Object, kind: TypeKind) -> Option<u64> {
    // SAFETY: a set counts its used slots in its second word, and the others in their first.
    kind.is_collection().then(|| unsafe { object.read_word((kind == TypeKind::Set).into()) } as u64)
}
