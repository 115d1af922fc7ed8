// Prints the fields of `Layout` for the CPython whose headers it is compiled against.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#endif

#ifdef Py_GIL_DISABLED
#define FREE_THREADED 1
#else
#define FREE_THREADED 0
#endif

#define VALUE(name, value) printf("    %s: %zu,\n", #name, (size_t)(value))
#define OFFSET(name, type, field) VALUE(name, offsetof(type, field))
#define ABSENT(name) VALUE(name, 0)

// Bit-fields have no offset, so set one and see which bit changes.
#define STATE_BIT(name, field)                    \
    do {                                          \
        PyASCIIObject text = {0};                 \
        unsigned state;                           \
        text.state.field = 1;                     \
        memcpy(&state, &text.state, sizeof state); \
        VALUE(name, __builtin_ctz(state));        \
    } while (0)

static void objects(void) {
    OFFSET(object_type, PyObject, ob_type);
    OFFSET(object_size, PyVarObject, ob_size);
    VALUE(type_bytes, sizeof(PyTypeObject));
    OFFSET(type_basic_size, PyTypeObject, tp_basicsize);
    OFFSET(type_dealloc, PyTypeObject, tp_dealloc);
    OFFSET(bytes_data, PyBytesObject, ob_sval);
    OFFSET(dict_keys, PyDictObject, ma_keys);
    OFFSET(dict_values, PyDictObject, ma_values);
#if MINOR >= 14
    OFFSET(dict_watchers, PyDictObject, _ma_watcher_tag);
#elif MINOR >= 12
    OFFSET(dict_watchers, PyDictObject, ma_version_tag);
#else
    ABSENT(dict_watchers);
#endif
    OFFSET(text_length, PyASCIIObject, length);
    OFFSET(text_state, PyASCIIObject, state);
    STATE_BIT(text_kind_bit, kind);
    STATE_BIT(text_compact_bit, compact);
    STATE_BIT(text_ascii_bit, ascii);
    VALUE(text_ascii_data, sizeof(PyASCIIObject));
    VALUE(text_data, sizeof(PyCompactUnicodeObject));
}

static void threads(void) {
#if MINOR >= 13
    OFFSET(thread_frame, PyThreadState, current_frame);
#elif MINOR >= 11
    OFFSET(thread_frame, PyThreadState, cframe);
#else
    OFFSET(thread_frame, PyThreadState, frame);
#endif
#if MINOR == 11 || MINOR == 12
    OFFSET(cframe_frame, _PyCFrame, current_frame);
    OFFSET(cframe_previous, _PyCFrame, previous);
#else
    ABSENT(cframe_frame);
    ABSENT(cframe_previous);
#endif
}

static void frames(void) {
#if MINOR >= 11
    OFFSET(frame_previous, _PyInterpreterFrame, previous);
#if MINOR >= 13
    OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
#else
    OFFSET(frame_code, _PyInterpreterFrame, f_code);
    OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
    OFFSET(frame_owner, _PyInterpreterFrame, owner);
    VALUE(owned_by_generator, FRAME_OWNED_BY_GENERATOR);
    VALUE(last_python_owner, FRAME_OWNED_BY_FRAME_OBJECT);
#else
    OFFSET(frame_previous, PyFrameObject, f_back);
    OFFSET(frame_code, PyFrameObject, f_code);
    OFFSET(frame_instruction, PyFrameObject, f_lasti);
    ABSENT(frame_owner);
    ABSENT(owned_by_generator);
    ABSENT(last_python_owner);
#endif
#if MINOR >= 14 && FREE_THREADED
    OFFSET(frame_copy_index, _PyInterpreterFrame, tlbc_index);
    OFFSET(code_copies, PyCodeObject, co_tlbc);
    OFFSET(copies_entries, _PyCodeArray, entries);
#else
    ABSENT(frame_copy_index);
    ABSENT(code_copies);
    ABSENT(copies_entries);
#endif
}

static void code(void) {
    OFFSET(code_file, PyCodeObject, co_filename);
    OFFSET(code_name, PyCodeObject, co_name);
    OFFSET(code_first_line, PyCodeObject, co_firstlineno);
#if MINOR >= 10
    OFFSET(code_line_table, PyCodeObject, co_linetable);
#else
    OFFSET(code_line_table, PyCodeObject, co_lnotab);
#endif
#if MINOR >= 11
    OFFSET(code_first_traceable, PyCodeObject, _co_firsttraceable);
    OFFSET(code_basic_size, PyCodeObject, co_code_adaptive);
#else
    ABSENT(code_first_traceable);
    VALUE(code_basic_size, sizeof(PyCodeObject));
#endif
}

// Where variables and attributes keep their values and names.
static void variables(void) {
    VALUE(thread_bytes, sizeof(PyThreadState));
    OFFSET(function_code, PyFunctionObject, func_code);
    OFFSET(code_stack_size, PyCodeObject, co_stacksize);
#if MINOR >= 11
    OFFSET(frame_globals, _PyInterpreterFrame, f_globals);
    OFFSET(frame_variables, _PyInterpreterFrame, localsplus);
    OFFSET(generator_frame, PyGenObject, gi_iframe);
    printf("    code_variables: &[%zu],\n", offsetof(PyCodeObject, co_localsplusnames));
#else
    OFFSET(frame_globals, PyFrameObject, f_globals);
    OFFSET(frame_variables, PyFrameObject, f_localsplus);
    ABSENT(generator_frame);
    printf("    code_variables: &[%zu, %zu, %zu],\n", offsetof(PyCodeObject, co_varnames),
           offsetof(PyCodeObject, co_cellvars), offsetof(PyCodeObject, co_freevars));
#endif
    OFFSET(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
}

int main(void) {
    printf("    version: Version { minor: %d, free_threaded: %s },\n", MINOR, FREE_THREADED ? "true" : "false");
    objects();
    threads();
    frames();
    code();
    variables();
}
