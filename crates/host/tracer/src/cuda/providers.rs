//! Finding the library that really defines a CUDA function.
//!
//! It is often out of reach of `RTLD_NEXT`, since Python loads its extensions with `RTLD_LOCAL`.

use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leakscan_loader::loaded_objects;
use leakscan_protocol::Text;

use super::functions::Function;
use crate::modules::{self, UNWINDER};
use crate::{arch, real, sys, thread};

const KEY_SHIFT: u32 = arch::ADDRESS_BITS;
const MODULE_BITS: u32 = 12;
const _: () = assert!(Function::ALL.len() <= 1 << (usize::BITS - KEY_SHIFT - MODULE_BITS));

/// Each word holds a function, a calling module and the address that they bind to. These caches
/// hold only addresses of code, so they need no ordering.
static BINDINGS: [AtomicUsize; 127] = [const { AtomicUsize::new(0) }; _];
static QUERIES: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; _];

/// What the shim itself asks the driver.
#[derive(Clone, Copy)]
pub enum Query {
    CurrentContext,
    CurrentDevice,
    PrimaryContextState,
}

/// Call after `dlclose`.
pub fn forget() {
    BINDINGS
        .iter()
        .chain(&QUERIES)
        .filter(|word| word.load(Relaxed) != 0)
        .for_each(|word| word.store(0, Relaxed));
}

fn module_of(address: usize) -> u16 {
    UNWINDER.module_of(address as u64)
}

pub fn is_in_shim(address: usize) -> bool {
    module_of(address) == modules::own()
}

pub fn is_in_program(address: usize) -> bool {
    UNWINDER.module(module_of(address)).is_some_and(|module| module.name.is_empty())
}

/// What the code at `caller` would have been bound to without the shim.
pub fn linked(function: Function, caller: usize) -> Option<usize> {
    let key = (function as usize) << MODULE_BITS | usize::from(module_of(caller));
    let binding = &BINDINGS[key % BINDINGS.len()];
    let word = binding.load(Relaxed);
    if word != 0 && word >> KEY_SHIFT == key {
        return Some(word & ((1 << KEY_SHIFT) - 1));
    }
    let name = function.name();
    let found = quietly(|| {
        let global = Some(real::look_up(libc::RTLD_NEXT, name) as usize).filter(|&address| address != 0);
        // The runtime's symbols carry its version, so it does not take another runtime's callers.
        let file = |address| modules::name(module_of(address)).rsplit(|&byte| byte == b'/').next();
        let unversioned =
            global.filter(|&address| !file(address).is_some_and(|it| it.starts_with(b"libcudart")));
        // After a tail call or through a pointer, `caller` is not the code that named the function.
        unversioned.or_else(|| in_scope_of(caller, name)).or(global).or_else(|| anywhere(name))
    })?;
    binding.store(key << KEY_SHIFT | found, Relaxed);
    Some(found)
}

pub fn query(query: Query) -> Option<usize> {
    let slot = &QUERIES[query as usize];
    if slot.load(Relaxed) == 0 {
        let name = match query {
            Query::CurrentContext => c"cuCtxGetCurrent",
            Query::CurrentDevice => c"cuCtxGetDevice",
            Query::PrimaryContextState => c"cuDevicePrimaryCtxGetState",
        };
        slot.store(quietly(|| in_library(c"libcuda.so.1", name))?, Relaxed);
    }
    Some(slot.load(Relaxed)).filter(|&address| address != 0)
}

/// The definition in the module at `caller` or in its dependencies.
pub fn in_scope_of(caller: usize, name: &CStr) -> Option<usize> {
    in_library(UNWINDER.module(module_of(caller))?.name, name)
}

fn in_library(library: &CStr, name: &CStr) -> Option<usize> {
    let _muted = thread::mute();
    // SAFETY: it only takes a reference to a library that is loaded, and gives it back.
    let found = unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return None;
        }
        let found = real::look_up(handle, name) as usize;
        real::DLCLOSE.get()(handle);
        found
    };
    (found != 0 && !is_in_shim(found)).then_some(found)
}

/// The definition that the earliest library reaches.
fn anywhere(name: &CStr) -> Option<usize> {
    // Each name is copied first, since another thread may unload its library.
    let mut libraries = loaded_objects().filter_map(|object| Some(Text::<1024>::of(&[object.file_name()?])));
    // SAFETY: a `Text` ends in a NUL.
    libraries.find_map(|library| in_library(unsafe { CStr::from_ptr(library.as_ptr()) }, name))
}

/// Uses the loader and leaves no sign of it.
fn quietly<T>(search: impl FnOnce() -> T) -> T {
    real::resolve();
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute());
    let found = search();
    clear_error();
    found
}

pub fn clear_error() {
    let _muted = thread::mute();
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
}
