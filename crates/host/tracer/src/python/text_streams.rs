//! Sees what Python prints at the moment that it does, however long its buffers hold it back.
//!
//! The C function behind `io.TextIOWrapper.write` is wrapped. So the streams stay the objects that they
//! were, no traceback gains a frame, and a new wrapper around the same buffer is covered too.

use core::ffi::{CStr, c_int, c_ulong};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_cpython::PyStr;

use super::api::{PyMethodDef, PyObject};
use super::interpreter::{self, Interpreter};
use super::scripts::OwnedRef;
use crate::once::Once;
use crate::output::{Stream, observe_python_text};

const WORD: usize = size_of::<usize>();
/// `METH_O`.
const ONE_ARGUMENT: c_int = 8;
/// `Py_TPFLAGS_UNICODE_SUBCLASS`.
const IS_STR: c_ulong = 1 << 28;
/// Every version has a wrapper's buffer among its first words, and more words than this.
const SEARCHED_WORDS: usize = 12;
const STREAMS: [(Stream, &CStr); 2] = [(Stream::Output, c"__stdout__"), (Stream::Error, c"__stderr__")];

struct WrappedWrite {
    real: unsafe extern "C" fn(*mut PyObject, *mut PyObject) -> *mut PyObject,
    /// The method's definition, with [`write`] in the place of `real`.
    definition: PyMethodDef,
    /// Which word of a wrapper points at its buffer.
    buffer_word: usize,
}

static WRAPPED: Once<WrappedWrite> = Once::new();
/// The address of each stream's buffer. They are only compared, and so need no ordering. Owning the
/// buffers would keep them from being flushed when the host drops them.
static BUFFERS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Follows each standard stream that is as Python made it.
///
/// # Safety
/// The caller holds the GIL, and no exception is set.
pub unsafe fn follow_standard_streams(python: &Interpreter) {
    for (stream, name) in STREAMS {
        // SAFETY: the caller's promise. Only a missing attribute sets an exception.
        unsafe {
            match wrap_write_method(python, (python.api.sys_attribute)(name.as_ptr())) {
                Some(buffer) => BUFFERS[stream as usize].store(buffer, Relaxed),
                None => (python.api.clear_error)(),
            }
        }
    }
}

/// Returns the address of the wrapper's buffer.
///
/// # Safety
/// The caller holds the GIL, and `wrapper` is null or a living object.
unsafe fn wrap_write_method(python: &Interpreter, wrapper: *mut PyObject) -> Option<usize> {
    // A type's name follows its size. A descriptor has its class and two names before its definition.
    let (name_word, definition_word) =
        (python.layout.object_size / WORD + 1, python.layout.object_size / WORD + 3);
    // SAFETY: each object's type is checked before its fields are read. The descriptor is on the heap, and
    // both of its definitions stay valid for ever.
    unsafe {
        let attribute = |object, name: &CStr| {
            OwnedRef::new(&python.api, (python.api.get_attribute)(object, name.as_ptr()))
        };
        let is_a = |object, name| CStr::from_ptr(word_of(type_of(python, object), name_word) as _) == name;
        if wrapper.is_null() || !is_a(wrapper, c"_io.TextIOWrapper") {
            return None;
        }
        let buffer = attribute(wrapper, c"buffer")?.as_ptr() as usize;
        let buffer_word = (0..SEARCHED_WORDS).find(|&word| word_of(wrapper, word) == buffer)?;
        let method = attribute(type_of(python, wrapper), c"write")?;
        if !is_a(method.as_ptr(), c"method_descriptor") {
            return None;
        }
        let slot = method.as_ptr().cast::<*const PyMethodDef>().add(definition_word);
        let found = (*slot).as_ref().filter(|found| found.flags == ONE_ARGUMENT)?;
        let definition = PyMethodDef { function: Some(write), ..*found };
        WRAPPED.set(WrappedWrite { real: found.function?, definition, buffer_word });
        *slot = &WRAPPED.get()?.definition;
        Some(buffer)
    }
}

unsafe extern "C" fn write(wrapper: *mut PyObject, text: *mut PyObject) -> *mut PyObject {
    // SAFETY: this is reached through the definition in `WRAPPED`, so that is set. Python calls with the
    // GIL, a `TextIOWrapper` and a living argument.
    unsafe {
        let wrapped = WRAPPED.get_unchecked();
        let buffer = word_of(wrapper, wrapped.buffer_word);
        if let Some((stream, _)) =
            STREAMS.into_iter().find(|(it, _)| BUFFERS[*it as usize].load(Relaxed) == buffer)
            && buffer != 0
            && let Some(python) = interpreter::get()
            && (python.api.type_flags)(type_of(python, text)) & IS_STR != 0
        {
            observe_python_text(stream, PyStr::of_any_length(python.layout, text as usize));
        }
        (wrapped.real)(wrapper, text)
    }
}

/// # Safety
/// The object is alive, and has that word.
unsafe fn word_of(object: *mut PyObject, index: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { object.cast::<usize>().add(index).read() }
}

/// # Safety
/// The object is alive.
unsafe fn type_of(python: &Interpreter, object: *mut PyObject) -> *mut PyObject {
    // SAFETY: every object has a type.
    unsafe { word_of(object, python.layout.object_type / WORD) as _ }
}
