//! Runs the Python source in `injected/`. Each file becomes a module that `sys.modules` does not
//! list, with a file name that starts with `<leakscan`, by which reports leave its frames out.

use core::ffi::{CStr, c_int};
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use super::api::{Api, PyObject};

/// `Py_file_input`.
const WHOLE_FILE: c_int = 257;

struct Script {
    name: &'static CStr,
    file: &'static CStr,
    source: &'static CStr,
}

macro_rules! scripts {
    ($($name:literal),*) => {
        [$(Script {
            name: to_c_string(concat!($name, "\0")),
            file: to_c_string(concat!("<leakscan ", $name, ">\0")),
            source: to_c_string(concat!(include_str!(concat!("injected/", $name, ".py")), "\0")),
        }),*]
    };
}

static SCRIPTS: &[Script] = &scripts![
    "imports",
    "hooks",
    "lookups",
    "steps",
    "servers",
    "function",
    "loaders",
    "marked_tests",
    "notebooks"
];

const fn to_c_string(text: &str) -> &CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("a script contains a NUL"),
    }
}

/// A reference that is released when dropped. It exists only while the GIL is held.
pub struct OwnedRef<'a> {
    api: &'a Api,
    object: NonNull<PyObject>,
}

impl<'a> OwnedRef<'a> {
    /// None for null, which leaves an exception set.
    ///
    /// # Safety
    /// `object` is null or a new reference, and the caller holds the GIL until the result is gone.
    pub unsafe fn new(api: &'a Api, object: *mut PyObject) -> Option<Self> {
        Some(Self { api, object: NonNull::new(object)? })
    }

    pub fn as_ptr(&self) -> *mut PyObject {
        self.object.as_ptr()
    }

    pub fn into_raw(self) -> *mut PyObject {
        ManuallyDrop::new(self).as_ptr()
    }

    pub fn call_method(&self, name: &CStr, argument: &Self) -> Option<Self> {
        let (api, format) = (self.api, c"(O)".as_ptr());
        // SAFETY: the format takes one object.
        unsafe { Self::new(api, (api.call_method)(self.as_ptr(), name.as_ptr(), format, argument.as_ptr())) }
    }
}

impl Drop for OwnedRef<'_> {
    fn drop(&mut self) {
        // SAFETY: this value owns the reference.
        unsafe { (self.api.release)(self.as_ptr()) }
    }
}

/// Runs the script with that name, and returns its module.
///
/// # Safety
/// The caller holds the GIL until the result is gone.
pub unsafe fn load_script<'a>(api: &'a Api, name: &CStr) -> Option<OwnedRef<'a>> {
    let script = SCRIPTS.iter().find(|script| script.name == name)?;
    // SAFETY: each call gets strings and living objects. The namespace and built-ins are borrowed.
    unsafe {
        let code =
            OwnedRef::new(api, (api.compile)(script.source.as_ptr(), script.file.as_ptr(), WHOLE_FILE))?;
        let module = OwnedRef::new(api, (api.new_module)(script.file.as_ptr()))?;
        let namespace = (api.module_dict)(module.as_ptr());
        if (api.set_item)(namespace, c"__builtins__".as_ptr(), (api.builtins)()) != 0 {
            return None;
        }
        OwnedRef::new(api, (api.evaluate)(code.as_ptr(), namespace, namespace))?;
        Some(module)
    }
}

/// Clears a script's exception, unless it is the host's own, such as a `KeyboardInterrupt` that
/// arrived meanwhile. Returns what a pending call should.
///
/// # Safety
/// The caller holds the GIL, and an exception is set.
pub unsafe fn clear_script_error(api: &Api) -> c_int {
    // SAFETY: the caller's promise, and the variable holds the class.
    unsafe {
        if (api.error_matches)(*(api.exception_class as *const *mut PyObject)) == 0 {
            return -1;
        }
        (api.clear_error)();
    }
    0
}
