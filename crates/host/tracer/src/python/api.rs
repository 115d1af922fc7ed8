//! The part of the C API that the shim calls. Every supported version exports all of it.

use core::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use core::mem::transmute;

/// A `PyObject`.
#[repr(C)]
pub struct PyObject([u8; 0]);

/// `PyMethodDef`.
#[repr(C)]
pub struct PyMethodDef {
    pub name: *const c_char,
    pub function: Option<unsafe extern "C" fn(*mut PyObject, *mut PyObject) -> *mut PyObject>,
    pub flags: c_int,
    pub doc: *const c_char,
}

// SAFETY: its pointers lead to constants.
unsafe impl Sync for PyMethodDef {}

/// `PyMemAllocatorEx`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PyAllocator {
    pub context: *mut c_void,
    pub malloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    pub calloc: unsafe extern "C" fn(*mut c_void, usize, usize) -> *mut c_void,
    pub realloc: unsafe extern "C" fn(*mut c_void, *mut c_void, usize) -> *mut c_void,
    pub free: unsafe extern "C" fn(*mut c_void, *mut c_void),
}

// SAFETY: the context is only handed back to these functions, which the interpreter shares among threads.
unsafe impl Sync for PyAllocator {}

macro_rules! api {
    (
        functions { $($function:ident = $function_name:literal $(| $older_name:literal)?: $type:ty,)* }
        data { $($datum:ident = $datum_name:literal,)* }
    ) => {
        /// Functions, and the addresses of variables. To use another, add its line below.
        pub struct Api {
            $(pub $function: $type,)*
            $(pub $datum: usize,)*
        }

        impl Api {
            /// # Safety
            /// Both closures give the addresses of a supported CPython's symbols.
            pub unsafe fn from_symbols(
                function: impl Fn(&CStr) -> Option<usize>,
                datum: impl Fn(&CStr) -> Option<usize>,
            ) -> Option<Self> {
                Some(Self {
                    $($function: {
                        let address = function($function_name)$(.or_else(|| function($older_name)))??;
                        // SAFETY: the C API gives the function this type.
                        unsafe { transmute::<usize, $type>(address) }
                    },)*
                    $($datum: datum($datum_name)?,)*
                })
            }
        }
    };
}

api! {
    functions {
        // These three need no GIL.
        this_thread = c"PyGILState_GetThisThreadState": unsafe extern "C" fn() -> usize,
        is_initialized = c"Py_IsInitialized": unsafe extern "C" fn() -> c_int,
        add_pending_call = c"Py_AddPendingCall":
            unsafe extern "C" fn(extern "C" fn(*mut c_void) -> c_int, *mut c_void) -> c_int,

        get_allocator = c"PyMem_GetAllocator": unsafe extern "C" fn(c_int, *mut PyAllocator),
        set_allocator = c"PyMem_SetAllocator": unsafe extern "C" fn(c_int, *const PyAllocator),
        tracemalloc_untrack = c"PyTraceMalloc_Untrack" | c"_PyTraceMalloc_Untrack":
            unsafe extern "C" fn(u32, usize) -> c_int,

        release = c"Py_DecRef": unsafe extern "C" fn(*mut PyObject),
        build = c"Py_BuildValue": unsafe extern "C" fn(*const c_char, ...) -> *mut PyObject,
        parse_tuple = c"PyArg_ParseTuple": unsafe extern "C" fn(*mut PyObject, *const c_char, ...) -> c_int,
        call_method = c"PyObject_CallMethod":
            unsafe extern "C" fn(*mut PyObject, *const c_char, *const c_char, ...) -> *mut PyObject,
        to_utf8 = c"PyUnicode_AsUTF8": unsafe extern "C" fn(*mut PyObject) -> *const c_char,
        from_os_text = c"PyUnicode_DecodeFSDefault": unsafe extern "C" fn(*const c_char) -> *mut PyObject,
        set_item = c"PyDict_SetItemString":
            unsafe extern "C" fn(*mut PyObject, *const c_char, *mut PyObject) -> c_int,
        get_attribute = c"PyObject_GetAttrString": unsafe extern "C" fn(*mut PyObject, *const c_char) -> *mut PyObject,
        type_flags = c"PyType_GetFlags": unsafe extern "C" fn(*mut PyObject) -> c_ulong,
        sys_attribute = c"PySys_GetObject": unsafe extern "C" fn(*const c_char) -> *mut PyObject,
        builtins = c"PyEval_GetBuiltins": unsafe extern "C" fn() -> *mut PyObject,
        new_module = c"PyModule_New": unsafe extern "C" fn(*const c_char) -> *mut PyObject,
        module_dict = c"PyModule_GetDict": unsafe extern "C" fn(*mut PyObject) -> *mut PyObject,
        add_functions = c"PyModule_AddFunctions": unsafe extern "C" fn(*mut PyObject, *const PyMethodDef) -> c_int,
        compile = c"Py_CompileString":
            unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> *mut PyObject,
        evaluate = c"PyEval_EvalCode":
            unsafe extern "C" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject,
        error_matches = c"PyErr_ExceptionMatches": unsafe extern "C" fn(*mut PyObject) -> c_int,
        clear_error = c"PyErr_Clear": unsafe extern "C" fn(),

        holds_gil = c"PyGILState_Check": unsafe extern "C" fn() -> c_int,
        take_gil = c"PyGILState_Ensure": unsafe extern "C" fn() -> c_int,
        restore_gil = c"PyGILState_Release": unsafe extern "C" fn(c_int),
        modules = c"PyImport_GetModuleDict": unsafe extern "C" fn() -> usize,
        first_interpreter = c"PyInterpreterState_Head": unsafe extern "C" fn() -> usize,
        next_interpreter = c"PyInterpreterState_Next": unsafe extern "C" fn(usize) -> usize,
        first_thread = c"PyInterpreterState_ThreadHead": unsafe extern "C" fn(usize) -> usize,
        next_thread = c"PyThreadState_Next": unsafe extern "C" fn(usize) -> usize,
        dict_next = c"PyDict_Next": unsafe extern "C" fn(usize, *mut isize, *mut usize, *mut usize) -> c_int,
    }
    data {
        type_type = c"PyType_Type",
        code_type = c"PyCode_Type",
        tuple_type = c"PyTuple_Type",
        list_type = c"PyList_Type",
        dict_type = c"PyDict_Type",
        float_type = c"PyFloat_Type",
        exception_class = c"PyExc_Exception",
    }
}
