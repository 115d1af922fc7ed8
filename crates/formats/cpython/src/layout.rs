//! Where one version of CPython keeps things.

use crate::Version;

/// Byte offsets into the structures of one version's 64-bit build, unless a field says otherwise.
/// A field that the version lacks is 0.
#[derive(Debug)]
pub struct Layout {
    /// The version described.
    pub version: Version,

    /// `ob_type`.
    pub object_type: usize,
    /// `ob_size`.
    pub object_size: usize,
    /// The size of a static type object.
    pub type_bytes: usize,
    pub(crate) type_basic_size: usize,
    /// `tp_dealloc`.
    pub type_dealloc: usize,
    pub(crate) bytes_data: usize,
    /// `ma_keys`.
    pub dict_keys: usize,
    /// `ma_values`.
    pub dict_values: usize,
    /// The byte that has a bit for each watcher of a dict.
    pub dict_watchers: usize,

    pub(crate) text_length: usize,
    pub(crate) text_state: usize,
    pub(crate) text_kind_bit: u32,
    pub(crate) text_compact_bit: u32,
    pub(crate) text_ascii_bit: u32,
    pub(crate) text_ascii_data: usize,
    /// Where a compact string that is not ASCII has its characters. Other strings have a pointer to them there.
    pub(crate) text_data: usize,

    /// The innermost frame, or on 3.11 and 3.12 the `_PyCFrame` that points to it.
    pub(crate) thread_frame: usize,
    pub(crate) cframe_frame: usize,
    pub(crate) cframe_previous: usize,

    pub(crate) frame_previous: usize,
    /// A frame's code object. From 3.14 the low bits are a tag.
    pub frame_code: usize,
    /// An index up to 3.10, and a pointer since.
    pub(crate) frame_instruction: usize,
    pub(crate) frame_owner: usize,
    /// A value of the owner field.
    pub(crate) owned_by_generator: u8,
    /// Higher values of the owner field mark the interpreter's entry frames.
    pub(crate) last_python_owner: u8,
    /// Without the GIL, from 3.14, each thread runs its own copy of the bytecode.
    pub(crate) frame_copy_index: usize,
    pub(crate) code_copies: usize,
    pub(crate) copies_entries: usize,

    pub(crate) code_file: usize,
    pub(crate) code_name: usize,
    pub(crate) code_first_line: usize,
    pub(crate) code_line_table: usize,
    pub(crate) code_first_traceable: usize,
    /// The size of a code object's fixed part. From 3.11 the bytecode follows it.
    pub(crate) code_basic_size: usize,

    /// The size of a `PyThreadState`.
    pub thread_bytes: usize,
    /// `func_code`.
    pub function_code: usize,
    /// `co_stacksize`.
    pub code_stack_size: usize,
    /// `f_globals`.
    pub frame_globals: usize,
    /// A frame's variables, which its value stack follows.
    pub frame_variables: usize,
    /// From 3.11, the frame inside a generator or coroutine.
    pub generator_frame: usize,
    /// The tuples that together name a frame's variables.
    pub code_variables: &'static [usize],
    /// `ht_cached_keys`.
    pub type_shared_keys: usize,
}

impl Layout {
    /// The layout of a supported version.
    pub fn of(version: Version) -> Option<&'static Self> {
        crate::layouts::ALL.iter().find(|layout| layout.version == version)
    }

    /// Whether an interpreter was built with this layout. Options such as `Py_TRACE_REFS` move
    /// every field, and that shows in the size it gives for code objects.
    ///
    /// # Safety
    /// `code_type` is the address of the interpreter's `PyCode_Type`.
    pub unsafe fn matches_interpreter(&self, code_type: usize) -> bool {
        // SAFETY: the offset lies inside a type object of any build.
        unsafe { crate::memory::read_field::<usize>(code_type, self.type_basic_size) == self.code_basic_size }
    }
}
