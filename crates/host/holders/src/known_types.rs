//! The types whose fields a scan reads. They are known by address, since any type may have any name.

use core::ffi::CStr;

use crate::PythonRuntime;
use crate::classes::TypeKind::{self, *};
use crate::memory::read_unchecked;
use crate::object::{Object, flag};

const OF_INTERPRETER: [(&CStr, TypeKind); 30] = [
    (c"PyLong_Type", Leaf),
    (c"PyFloat_Type", Leaf),
    (c"PyComplex_Type", Leaf),
    (c"PyBytes_Type", Leaf),
    (c"PyUnicode_Type", Leaf),
    (c"PyDict_Type", Dict),
    (c"PyList_Type", List),
    (c"PyTuple_Type", Tuple),
    (c"PySet_Type", Set),
    (c"PyFrozenSet_Type", Set),
    (c"PyModule_Type", Module),
    (c"PyType_Type", Type),
    (c"PyFunction_Type", Function),
    (c"PyCell_Type", Cell),
    (c"PyFrame_Type", Frame),
    (c"PyGen_Type", Generator),
    (c"PyCoro_Type", Generator),
    (c"PyAsyncGen_Type", Generator),
    (c"PyCode_Type", Plain),
    (c"PyMethod_Type", Plain),
    (c"PyCFunction_Type", Plain),
    (c"PyProperty_Type", Plain),
    (c"PyMethodDescr_Type", Plain),
    (c"PyClassMethodDescr_Type", Plain),
    (c"PyGetSetDescr_Type", Plain),
    (c"PyMemberDescr_Type", Plain),
    (c"PyWrapperDescr_Type", Plain),
    // Weak references point at what they do not keep.
    (c"_PyWeakref_RefType", Plain),
    (c"_PyWeakref_ProxyType", Plain),
    (c"_PyWeakref_CallableProxyType", Plain),
];

/// The module that has each, its name there, and the name that it gives itself.
const OF_MODULES: [(&str, &str, &str, TypeKind); 5] = [
    ("_collections", "deque", "collections.deque", Deque),
    ("_functools", "_lru_cache_wrapper", "functools._lru_cache_wrapper", LruCache),
    ("numpy", "ndarray", "numpy.ndarray", Array),
    ("torch._C", "TensorBase", "torch._C.TensorBase", Tensor),
    ("torch._C", "_TensorBase", "torch._C._TensorBase", Tensor),
];

/// The addresses of those types, or 0 for one that is absent.
#[derive(Clone, Copy)]
pub struct KnownTypes {
    of_interpreter: [usize; OF_INTERPRETER.len()],
    of_modules: [usize; OF_MODULES.len()],
}

impl KnownTypes {
    /// `find_variable` gives the address of one of the interpreter's symbols.
    pub fn of_interpreter(find_variable: impl Fn(&CStr) -> Option<usize>) -> Self {
        let of_interpreter = OF_INTERPRETER.map(|(symbol, _)| find_variable(symbol).unwrap_or(0));
        Self { of_interpreter, of_modules: [0; _] }
    }

    /// Adds the types of the modules that have been imported by now.
    pub(crate) fn with_modules(self, runtime: &PythonRuntime, modules: Object) -> Self {
        let look_up = |dict: Object, name: &str| {
            let is_named = |key: Object| key.as_text().is_some_and(|key| key.utf8().eq(name.bytes()));
            dict.dict_items(runtime).find(|(key, _)| is_named(*key)).map(|(_, value)| value)
        };
        let find = |module, name, full_name: &str| {
            let module = look_up(modules, module)?;
            module.class().base_chain().find(|base| self.kind_of(base.object().address()) == Some(Module))?;
            // SAFETY: a module's first field is its dict.
            let dict = unsafe {
                module.referenced_object(read_unchecked(module.address() + module.layout.object_size))
            }?;
            // The program may have put a class of its own in that place, or a subclass.
            let is_original = |class: &crate::object::Type| {
                class.slots().flags & (flag::HEAP_TYPE | flag::IMMUTABLE) != flag::HEAP_TYPE
                    && class.full_name() == full_name.as_bytes()
            };
            Some(look_up(dict, name)?.as_type()?.base_chain().find(is_original)?.object().address())
        };
        Self {
            of_modules: OF_MODULES.map(|(module, name, full, _)| find(module, name, full).unwrap_or(0)),
            ..self
        }
    }

    pub(crate) fn kind_of(&self, type_address: usize) -> Option<TypeKind> {
        let position = |addresses: &[usize]| addresses.iter().position(|address| *address == type_address);
        position(&self.of_interpreter)
            .map(|index| OF_INTERPRETER[index].1)
            .or_else(|| position(&self.of_modules).map(|index| OF_MODULES[index].3))
    }
}
