//! Finds the process's CPython. The first one found is the only one followed.

use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use leakscan_cpython::{Layout, Version};
use leakscan_loader::{DynamicSection, loaded_objects};
use leakscan_protocol::NoticeKind;

use super::api::Api;
use super::emit_notice;

use crate::modules::UNWINDER;
use crate::once::Once;
use crate::sys;

/// A `tp_dealloc`.
pub type Dealloc = unsafe extern "C" fn(usize);

type Predicate = unsafe extern "C" fn() -> c_int;

/// A supported interpreter, which may not have been initialized yet.
pub struct Interpreter {
    pub layout: &'static Layout,
    pub api: Api,
    /// The unwinder's index for the program or library that holds it.
    pub module: u16,
    /// The code of `_PyEval_EvalFrameDefault`.
    pub evaluator: Range<usize>,
    exports: DynamicSection,
    finalizing: Finalizing,
    /// Whether it is safe from `dlclose`. If not, it may be read only while one of its functions is on the
    /// calling thread's stack.
    stays_loaded: AtomicBool,
}

enum Finalizing {
    Function(Predicate),
    /// The address of 3.6's `_Py_Finalizing`.
    Variable(usize),
}

static INTERPRETER: Once<Interpreter> = Once::new();
static SEEN: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn get() -> Option<&'static Interpreter> {
    INTERPRETER.get()
}

/// Makes the module the process's interpreter if it is CPython. It must have been relocated.
pub fn detect_in_module(exports: DynamicSection, stays_loaded: bool) {
    let Some(get_version) = exports.find_symbol(c"Py_GetVersion") else { return };
    // A program that loads Python itself may give that name to a pointer, or to a stub that calls one.
    if !get_version.is_function || exports.find_symbol(c"PyCode_Type").is_none() || SEEN.swap(true, Relaxed) {
        return;
    }
    // SAFETY: it works before initialization, and returns a static string.
    let version = unsafe {
        sys::bytes_of(transmute::<usize, unsafe extern "C" fn() -> *const c_char>(
            get_version.addresses.start,
        )())
    };
    let free_threaded = exports.find_symbol(c"_Py_DecRefShared").is_some();
    let layout = Version::parse(version, free_threaded).and_then(Layout::of);
    match layout.and_then(|layout| Interpreter::from_exports(exports, layout, stays_loaded)) {
        Some(interpreter) => _ = INTERPRETER.set(interpreter),
        None => emit_notice(
            NoticeKind::Information,
            &[
                b"This build of Python ",
                version.split(|byte| *byte == b' ').next().unwrap_or_default(),
                if free_threaded { b" (free-threaded)" } else { b"" },
                b" is not supported, so it has only native stacks, and no small objects or framework epochs.",
            ],
        ),
    }
}

/// If the program refers to a library's variable, the loader copies it into the program, and only that copy
/// is live.
fn find_variable(exports: &DynamicSection, name: &CStr) -> Option<usize> {
    // SAFETY: the first object is the program, which is never unloaded.
    let program = unsafe { loaded_objects().next()?.dynamic_section() }?;
    Some(program.find_symbol(name).or_else(|| exports.find_symbol(name))?.addresses.start)
}

impl Interpreter {
    fn from_exports(exports: DynamicSection, layout: &'static Layout, stays_loaded: bool) -> Option<Self> {
        let function = |name: &CStr| Some(exports.find_symbol(name)?.addresses.start);
        let datum = |name: &CStr| find_variable(&exports, name);
        // SAFETY: the module is a CPython of a supported version.
        let api = unsafe { Api::from_symbols(function, datum) }?;
        let finalizing = match function(c"Py_IsFinalizing").or_else(|| function(c"_Py_IsFinalizing")) {
            // SAFETY: both have this type.
            Some(address) => Finalizing::Function(unsafe { transmute::<usize, Predicate>(address) }),
            None => Finalizing::Variable(datum(c"_Py_Finalizing")?),
        };
        let evaluator = exports.find_symbol(c"_PyEval_EvalFrameDefault")?.addresses;
        // SAFETY: that is the code type.
        unsafe { layout.matches_interpreter(api.code_type) }.then(|| Self {
            layout,
            api,
            module: UNWINDER.module_of(evaluator.start as u64),
            evaluator,
            exports,
            finalizing,
            stays_loaded: AtomicBool::new(stays_loaded),
        })
    }

    /// A function that only some versions have. The interpreter must still be loaded.
    pub fn find_function(&self, name: &CStr) -> Option<usize> {
        Some(self.exports.find_symbol(name)?.addresses.start)
    }

    /// The address of one of its variables. The interpreter must still be loaded.
    pub fn find_variable(&self, name: &CStr) -> Option<usize> {
        find_variable(&self.exports, name)
    }

    #[inline(always)]
    pub fn stays_loaded(&self) -> bool {
        self.stays_loaded.load(Relaxed)
    }

    /// Keeps a library that was loaded late from being unloaded while the shim points into it. It
    /// calls the loader, so it is not for use inside a hook.
    pub fn prevent_unloading(&self) {
        if !self.stays_loaded()
            && let Some(module) = UNWINDER.module(self.module)
        {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            // SAFETY: the name is a string, and nothing new is loaded.
            let handle = unsafe { libc::dlopen(module.name.as_ptr(), flags) };
            self.stays_loaded.store(!handle.is_null(), Relaxed);
        }
    }

    /// Whether finalization has begun. It needs no GIL.
    ///
    /// # Safety
    /// The interpreter is still loaded.
    #[inline(always)]
    pub unsafe fn is_finalizing(&self) -> bool {
        // SAFETY: both only read a word of the interpreter's.
        unsafe {
            match self.finalizing {
                Finalizing::Function(function) => function() != 0,
                Finalizing::Variable(address) => (address as *const usize).read_volatile() != 0,
            }
        }
    }

    /// A type's `tp_dealloc`. Old and new values both stay valid, so any ordering will do for a load.
    ///
    /// # Safety
    /// That is the address of a static type of this interpreter, which is still loaded.
    #[inline(always)]
    pub unsafe fn dealloc_slot(&self, type_object: usize) -> &AtomicUsize {
        // SAFETY: the caller's promise.
        unsafe { AtomicUsize::from_ptr((type_object + self.layout.type_dealloc) as *mut usize) }
    }

    /// # Safety
    /// As for [`Self::dealloc_slot`].
    pub unsafe fn dealloc_of(&self, type_object: usize) -> Dealloc {
        // SAFETY: the caller's promise, and every built-in type has one.
        unsafe { transmute::<usize, Dealloc>(self.dealloc_slot(type_object).load(Relaxed)) }
    }
}
