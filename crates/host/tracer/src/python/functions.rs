//! The module `shim`, through which injected scripts call back.

use core::ffi::{CStr, c_int};
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_protocol::{EpochSource, NoticeKind};

use super::api::{Api, PyMethodDef, PyObject};
use super::scripts::{self, OwnedRef};
use super::{emit_notice, injection, interpreter};
use crate::{session, sys, thread};

const ARGUMENT_TUPLE: c_int = 1;
const NO_ARGUMENTS: c_int = 4;
const ONE_ARGUMENT: c_int = 8;

type PyCFunction = unsafe extern "C" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;

const fn method_def(name: &'static CStr, function: PyCFunction, flags: c_int) -> PyMethodDef {
    PyMethodDef { name: name.as_ptr(), function: Some(function), flags, doc: null() }
}

static METHODS: &[PyMethodDef] = &[
    method_def(c"load", load_script, ONE_ARGUMENT),
    method_def(c"follow_objects", follow_objects, NO_ARGUMENTS),
    method_def(c"mark", mark_epoch, ONE_ARGUMENT),
    method_def(c"step", count_work, ONE_ARGUMENT),
    method_def(c"step_and_wait", count_work_and_wait, ONE_ARGUMENT),
    method_def(c"count_for_hook", count_work_for_hook, ARGUMENT_TUPLE),
    method_def(c"mark_collective", mark_collective, NO_ARGUMENTS),
    method_def(c"describe_cell", describe_cell, ARGUMENT_TUPLE),
    method_def(c"trace_path", trace_path, NO_ARGUMENTS),
    method_def(c"notice", give_notice, ONE_ARGUMENT),
    method_def(c"epoch_function", epoch_function, NO_ARGUMENTS),
    method_def(c"expect_function", expect_function, NO_ARGUMENTS),
    method_def(c"found_function", found_function, NO_ARGUMENTS),
    PyMethodDef { name: null(), function: None, flags: 0, doc: null() },
];

/// Set while the function that the user named for epochs has not been found. It guards no data.
static FUNCTION_IS_MISSING: AtomicBool = AtomicBool::new(false);

/// # Safety
/// The caller holds the GIL until the result is gone.
pub unsafe fn create_module(api: &Api) -> Option<OwnedRef<'_>> {
    // SAFETY: the table is static, and ends with an empty entry.
    unsafe {
        let module = OwnedRef::new(api, (api.new_module)(c"<leakscan shim>".as_ptr()))?;
        ((api.add_functions)(module.as_ptr(), METHODS.as_ptr()) == 0).then_some(module)
    }
}

/// Says in the report if the function for epochs was never found. Called when Python finalizes.
pub fn notice_missing_function() {
    if FUNCTION_IS_MISSING.swap(false, Relaxed)
        && let Some(settings) = session::settings()
    {
        let name = settings.epoch_function.as_bytes();
        let advice = b" was not found in a process of this run, and marked no epochs there. Names look like \
            function, module:function or module:Class.method.";
        emit_notice(NoticeKind::Information, &[b"The Python function ", name, advice]);
    }
}

/// Runs the body of a function that Python called. None means that an exception is set.
fn run_callback(body: impl FnOnce(&'static Api) -> Option<OwnedRef<'static>>) -> *mut PyObject {
    let _muted = thread::mute_recording();
    interpreter::get().and_then(|python| body(&python.api)).map_or(null_mut(), OwnedRef::into_raw)
}

/// # Safety
/// The caller holds the GIL, and `object` outlives `'a`.
unsafe fn utf8_of<'a>(api: &Api, object: *mut PyObject) -> Option<&'a CStr> {
    // SAFETY: the result is null, or a string that the object owns.
    unsafe { Some((api.to_utf8)(object)).filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text)) }
}

/// # Safety
/// The caller holds the GIL until the result is gone.
unsafe fn new_none(api: &Api) -> Option<OwnedRef<'_>> {
    // SAFETY: an empty format builds a new reference to `None`.
    unsafe { OwnedRef::new(api, (api.build)(c"".as_ptr())) }
}

/// `load(name: str) -> module` runs another script.
unsafe extern "C" fn load_script(_: *mut PyObject, name: *mut PyObject) -> *mut PyObject {
    // SAFETY: Python calls with the GIL and a living argument.
    run_callback(|api| unsafe { scripts::load_script(api, utf8_of(api, name)?) })
}

/// `follow_objects()` starts to sample small objects.
unsafe extern "C" fn follow_objects(_: *mut PyObject, _: *mut PyObject) -> *mut PyObject {
    // SAFETY: Python calls with the GIL.
    run_callback(|api| unsafe {
        injection::start_sampling_objects(interpreter::get()?);
        new_none(api)
    })
}

/// `mark(source: str)` begins an epoch.
unsafe extern "C" fn mark_epoch(_: *mut PyObject, source: *mut PyObject) -> *mut PyObject {
    // SAFETY: Python calls with the GIL and a living argument.
    run_callback(|api| unsafe {
        let source = match utf8_of(api, source)?.to_bytes() {
            b"keras" => EpochSource::Keras,
            b"lightning" => EpochSource::Lightning,
            b"transformers" => EpochSource::Transformers,
            b"torch" => EpochSource::Torch,
            _ => EpochSource::Function,
        };
        session::emit_marker(source, b"");
        super::copy_if_wanted();
        new_none(api)
    })
}

/// `step(unit: str)` counts a unit of work that is done. It never waits.
unsafe extern "C" fn count_work(_: *mut PyObject, unit: *mut PyObject) -> *mut PyObject {
    // SAFETY: Python calls with the GIL and a living argument.
    run_callback(|api| unsafe {
        session::count_work(utf8_of(api, unit)?.to_bytes());
        new_none(api)
    })
}

/// `step_and_wait(unit: str)` counts a unit, and waits until the trace holds a slice with the kernel's
/// figures for this moment. The wait is bounded as a marker's is, so a flood of calls only counts.
unsafe extern "C" fn count_work_and_wait(_: *mut PyObject, unit: *mut PyObject) -> *mut PyObject {
    // SAFETY: Python calls with the GIL and a living argument.
    run_callback(|api| unsafe {
        session::count_work_and_wait(utf8_of(api, unit)?.to_bytes());
        super::copy_if_wanted();
        new_none(api)
    })
}

/// `count_for_hook(unit: str, amount: int)` counts units unless the program counts that unit itself.
unsafe extern "C" fn count_work_for_hook(_: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject {
    let (mut unit, mut amount) = (null(), 0u64);
    // SAFETY: Python calls with the GIL and a living tuple, which owns the string. The format matches the
    // two variables.
    run_callback(|api| unsafe {
        if (api.parse_tuple)(arguments, c"sK".as_ptr(), &raw mut unit, &raw mut amount) == 0 {
            return None;
        }
        session::count_work_for_hook(sys::bytes_of(unit), amount);
        new_none(api)
    })
}

/// `mark_collective()` says that this process is one of several ranks that do each step together.
unsafe extern "C" fn mark_collective(_: *mut PyObject, _: *mut PyObject) -> *mut PyObject {
    session::mark_collective();
    // SAFETY: Python calls with the GIL.
    run_callback(|api| unsafe { new_none(api) })
}

/// `describe_cell(file: str, number: int, id: str, source: str)` records a notebook's cell before it runs.
/// A source of over 64 KiB is cut at a line. Text with a NUL or a lone surrogate raises `ValueError`.
unsafe extern "C" fn describe_cell(_: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject {
    let (mut file, mut number, mut id, mut source) = (null(), 0u64, null(), null());
    // SAFETY: Python calls with the GIL and a living tuple, which owns the strings. The format matches the
    // four variables.
    run_callback(|api| unsafe {
        let format = c"sKss".as_ptr();
        if (api.parse_tuple)(arguments, format, &raw mut file, &raw mut number, &raw mut id, &raw mut source)
            == 0
        {
            return None;
        }
        session::describe_cell(sys::bytes_of(file), number, sys::bytes_of(id), sys::bytes_of(source));
        new_none(api)
    })
}

/// `trace_path() -> str` is the trace's absolute path, or empty once tracing has stopped.
unsafe extern "C" fn trace_path(_: *mut PyObject, _: *mut PyObject) -> *mut PyObject {
    let path = session::settings().map_or(c"".as_ptr(), |settings| settings.trace_path.as_ptr());
    // SAFETY: Python calls with the GIL, and the path is a string.
    run_callback(|api| unsafe { OwnedRef::new(api, (api.from_os_text)(path)) })
}

/// `notice(sentence: str)` adds to the report.
unsafe extern "C" fn give_notice(_: *mut PyObject, sentence: *mut PyObject) -> *mut PyObject {
    // SAFETY: Python calls with the GIL and a living argument.
    run_callback(|api| unsafe {
        emit_notice(NoticeKind::Information, &[utf8_of(api, sentence)?.to_bytes()]);
        new_none(api)
    })
}

/// `epoch_function() -> str` is the name that the user gave, or empty.
unsafe extern "C" fn epoch_function(_: *mut PyObject, _: *mut PyObject) -> *mut PyObject {
    let name = session::settings().map_or(c"".as_ptr(), |settings| settings.epoch_function.as_ptr());
    // SAFETY: Python calls with the GIL, and the name is a string.
    run_callback(|api| unsafe { OwnedRef::new(api, (api.from_os_text)(name)) })
}

/// `expect_function()` asks for a notice at the end, unless `found_function()` is called first.
unsafe extern "C" fn expect_function(_: *mut PyObject, _: *mut PyObject) -> *mut PyObject {
    FUNCTION_IS_MISSING.store(true, Relaxed);
    // SAFETY: Python calls with the GIL.
    run_callback(|api| unsafe { new_none(api) })
}

unsafe extern "C" fn found_function(_: *mut PyObject, _: *mut PyObject) -> *mut PyObject {
    FUNCTION_IS_MISSING.store(false, Relaxed);
    // SAFETY: Python calls with the GIL.
    run_callback(|api| unsafe { new_none(api) })
}
