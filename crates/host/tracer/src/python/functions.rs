//! The module `shim`, through which injected scripts call back.

use core::ffi::{CStr, c_int};
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_protocol::{MarkerSource, NoticeKind};

use super::api::{Api, Method, Object};
use super::scripts::{self, Owned};
use super::{injection, interpreter, notice};
use crate::{session, thread};

const NO_ARGUMENTS: c_int = 4;
const ONE_ARGUMENT: c_int = 8;

type Function = unsafe extern "C" fn(*mut Object, *mut Object) -> *mut Object;

const fn method(name: &'static CStr, function: Function, flags: c_int) -> Method {
    Method { name: name.as_ptr(), function: Some(function), flags, doc: null() }
}

static METHODS: &[Method] = &[
    method(c"load", load, ONE_ARGUMENT),
    method(c"follow_objects", follow_objects, NO_ARGUMENTS),
    method(c"mark", mark, ONE_ARGUMENT),
    method(c"notice", give_notice, ONE_ARGUMENT),
    method(c"epoch_function", epoch_function, NO_ARGUMENTS),
    method(c"expect_function", expect_function, NO_ARGUMENTS),
    method(c"found_function", found_function, NO_ARGUMENTS),
    Method { name: null(), function: None, flags: 0, doc: null() },
];

/// The user named a function that has not turned up. It publishes no data.
static FUNCTION_IS_MISSING: AtomicBool = AtomicBool::new(false);

/// # Safety
/// The caller holds the GIL until the result is gone.
pub unsafe fn module(api: &Api) -> Option<Owned<'_>> {
    // SAFETY: the table is static, and ends with an empty entry.
    unsafe {
        let module = Owned::new(api, (api.new_module)(c"<leakscan shim>".as_ptr()))?;
        ((api.add_functions)(module.as_ptr(), METHODS.as_ptr()) == 0).then_some(module)
    }
}

/// Called when it is too late for the function to turn up.
pub fn notice_missing_function() {
    if FUNCTION_IS_MISSING.swap(false, Relaxed)
        && let Some(settings) = session::settings()
    {
        let name = settings.epoch_function.as_bytes();
        let advice = b" was not found in a process of this run, and marked no epochs there. Names look like \
            function, module:function or module:Class.method.";
        notice(NoticeKind::Information, &[b"The Python function ", name, advice]);
    }
}

/// Runs the body of a function that Python called. None means that an exception is set.
fn respond(body: impl FnOnce(&'static Api) -> Option<Owned<'static>>) -> *mut Object {
    let _muted = thread::mute();
    interpreter::get().and_then(|python| body(&python.api)).map_or(null_mut(), Owned::into_raw)
}

/// # Safety
/// The caller holds the GIL, and `object` outlives `'a`.
unsafe fn text<'a>(api: &Api, object: *mut Object) -> Option<&'a CStr> {
    // SAFETY: the result is null, or a string that the object owns.
    unsafe { Some((api.to_utf8)(object)).filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text)) }
}

/// # Safety
/// The caller holds the GIL until the result is gone.
unsafe fn none(api: &Api) -> Option<Owned<'_>> {
    // SAFETY: an empty format builds a new reference to `None`.
    unsafe { Owned::new(api, (api.build)(c"".as_ptr())) }
}

/// `load(name: str) -> module` runs another script.
unsafe extern "C" fn load(_: *mut Object, name: *mut Object) -> *mut Object {
    // SAFETY: Python calls with the GIL and a living argument.
    respond(|api| unsafe { scripts::load(api, text(api, name)?) })
}

/// `follow_objects()` starts to sample small objects.
unsafe extern "C" fn follow_objects(_: *mut Object, _: *mut Object) -> *mut Object {
    // SAFETY: Python calls with the GIL.
    respond(|api| unsafe {
        injection::follow_objects(interpreter::get()?);
        none(api)
    })
}

/// `mark(source: str)` begins an epoch.
unsafe extern "C" fn mark(_: *mut Object, source: *mut Object) -> *mut Object {
    // SAFETY: Python calls with the GIL and a living argument.
    respond(|api| unsafe {
        let source = match text(api, source)?.to_bytes() {
            b"keras" => MarkerSource::Keras,
            b"lightning" => MarkerSource::Lightning,
            b"transformers" => MarkerSource::Transformers,
            b"torch" => MarkerSource::Torch,
            _ => MarkerSource::Function,
        };
        session::marker(source, b"");
        super::holder_scan::look_if_wanted();
        none(api)
    })
}

/// `notice(sentence: str)` adds to the report.
unsafe extern "C" fn give_notice(_: *mut Object, sentence: *mut Object) -> *mut Object {
    // SAFETY: Python calls with the GIL and a living argument.
    respond(|api| unsafe {
        notice(NoticeKind::Information, &[text(api, sentence)?.to_bytes()]);
        none(api)
    })
}

/// `epoch_function() -> str` is the name that the user gave, or empty.
unsafe extern "C" fn epoch_function(_: *mut Object, _: *mut Object) -> *mut Object {
    let name = session::settings().map_or(c"".as_ptr(), |settings| settings.epoch_function.as_ptr());
    // SAFETY: Python calls with the GIL, and the name is a string.
    respond(|api| unsafe { Owned::new(api, (api.from_os_text)(name)) })
}

/// `expect_function()` asks for a notice at the end, unless `found_function()` is called first.
unsafe extern "C" fn expect_function(_: *mut Object, _: *mut Object) -> *mut Object {
    FUNCTION_IS_MISSING.store(true, Relaxed);
    // SAFETY: Python calls with the GIL.
    respond(|api| unsafe { none(api) })
}

unsafe extern "C" fn found_function(_: *mut Object, _: *mut Object) -> *mut Object {
    FUNCTION_IS_MISSING.store(false, Relaxed);
    // SAFETY: Python calls with the GIL.
    respond(|api| unsafe { none(api) })
}
