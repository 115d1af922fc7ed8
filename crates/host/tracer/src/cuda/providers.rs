//! Finding the library that really defines a CUDA function.
//!
//! It is often out of reach of `RTLD_NEXT`, since Python loads its extensions with `RTLD_LOCAL`.

use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leakscan_loader::{ADDRESS_BITS, CODE_ALIGNMENT_BITS, loaded_objects};
use leakscan_protocol::FixedText;

use super::functions::CudaFunction;
use crate::modules::{self, UNWINDER};
use crate::{real, sys, thread};

const KEY_SHIFT: u32 = ADDRESS_BITS - CODE_ALIGNMENT_BITS;
const MODULE_BITS: u32 = 12;
const _: () = assert!(CudaFunction::ALL.len() <= 1 << (usize::BITS - KEY_SHIFT - MODULE_BITS));

/// A cache. Each word packs a function, a calling module and the address that the call binds to. This and
/// `QUERIES` hold only addresses of code, so they need no ordering.
static BINDINGS: [AtomicUsize; 127] = [const { AtomicUsize::new(0) }; _];
static QUERIES: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; _];

/// What the shim itself asks the driver.
#[derive(Clone, Copy)]
pub enum DriverQuery {
    CurrentContext,
    CurrentDevice,
    PrimaryContextState,
}

/// Call after `dlclose`.
pub fn forget_addresses() {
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
    module_of(address) == modules::shim_index()
}

pub fn is_in_program(address: usize) -> bool {
    UNWINDER.module(module_of(address)).is_some_and(|module| module.name.is_empty())
}

/// What the code at `caller` would have been bound to without the shim.
pub fn linked_address(function: CudaFunction, caller: usize) -> Option<usize> {
    let key = (function as usize) << MODULE_BITS | usize::from(module_of(caller));
    let binding = &BINDINGS[key % BINDINGS.len()];
    let word = binding.load(Relaxed);
    if word != 0 && word >> KEY_SHIFT == key {
        return Some((word & ((1 << KEY_SHIFT) - 1)) << CODE_ALIGNMENT_BITS);
    }
    let name = function.name();
    let found = search_without_side_effects(|| {
        let global = Some(real::look_up(libc::RTLD_NEXT, name) as usize).filter(|&address| address != 0);
        // libcudart's symbols are versioned, so the loader would not bind a caller of one runtime to
        // another. For that library, the caller's own dependencies come before the global definition.
        let file = |address| modules::file_name(module_of(address)).rsplit(|&byte| byte == b'/').next();
        let unversioned =
            global.filter(|&address| !file(address).is_some_and(|it| it.starts_with(b"libcudart")));
        // After a tail call or through a pointer, `caller` is not the code that named the function.
        unversioned.or_else(|| in_scope_of(caller, name)).or(global).or_else(|| in_any_library(name))
    })?;
    binding.store(key << KEY_SHIFT | found >> CODE_ALIGNMENT_BITS, Relaxed);
    Some(found)
}

pub fn query_address(query: DriverQuery) -> Option<usize> {
    let slot = &QUERIES[query as usize];
    if slot.load(Relaxed) == 0 {
        let name = match query {
            DriverQuery::CurrentContext => c"cuCtxGetCurrent",
            DriverQuery::CurrentDevice => c"cuCtxGetDevice",
            DriverQuery::PrimaryContextState => c"cuDevicePrimaryCtxGetState",
        };
        slot.store(search_without_side_effects(|| in_library(c"libcuda.so.1", name))?, Relaxed);
    }
    Some(slot.load(Relaxed)).filter(|&address| address != 0)
}

/// The definition in the module at `caller` or in its dependencies.
pub fn in_scope_of(caller: usize, name: &CStr) -> Option<usize> {
    in_library(UNWINDER.module(module_of(caller))?.name, name)
}

fn in_library(library: &CStr, name: &CStr) -> Option<usize> {
    let _muted = thread::mute_recording();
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

/// The definition in the first loaded library that has one, itself or through its dependencies.
fn in_any_library(name: &CStr) -> Option<usize> {
    // Each name is copied first, since another thread may unload its library.
    let mut libraries =
        loaded_objects().filter_map(|object| Some(FixedText::<1024>::of(&[object.file_name()?])));
    // SAFETY: a `FixedText` ends in a NUL.
    libraries.find_map(|library| in_library(unsafe { CStr::from_ptr(library.as_ptr()) }, name))
}

/// Runs a search through the loader, and leaves no trace of it in `errno`, `dlerror` or the recording.
fn search_without_side_effects<T>(search: impl FnOnce() -> T) -> T {
    real::resolve_functions();
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
    let found = search();
    clear_error();
    found
}

pub fn clear_error() {
    let _muted = thread::mute_recording();
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
}
