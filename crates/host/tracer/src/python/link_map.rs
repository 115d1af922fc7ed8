//! The list of modules that the loader keeps for debuggers. Reading it takes no lock.

use core::ffi::c_char;

use crate::dynamic::Dynamic;

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
    next: *const LinkMap,
}

/// The start of `struct r_debug`.
#[repr(C)]
struct Rendezvous {
    version: i32,
    first: *const LinkMap,
}

unsafe extern "C" {
    static _r_debug: Rendezvous;
}

/// Every loaded module, the main program first.
///
/// # Safety
/// No module that the iterator reaches is being loaded or unloaded.
pub unsafe fn modules() -> impl Iterator<Item = Dynamic> {
    // SAFETY: the loader keeps this list, and the caller says that it holds still.
    unsafe {
        let links = core::iter::successors(_r_debug.first.as_ref(), |link| link.next.as_ref());
        links.filter(|link| link.dynamic != 0).map(|link| Dynamic::new(link.bias, link.dynamic))
    }
}

pub fn program() -> Option<Dynamic> {
    // SAFETY: the first module is never unloaded.
    unsafe {
        let program = _r_debug.first.as_ref().filter(|link| link.dynamic != 0)?;
        Some(Dynamic::new(program.bias, program.dynamic))
    }
}
