//! The real function, where glibc has several of one name.
//!
//! The shim's hook has no version, so it gets the calls of old and new programs alike. And before glibc 2.36,
//! `dlsym(RTLD_NEXT, ...)` finds the oldest version.

use core::ffi::CStr;

use leakscan_loader::DynamicSection;

use crate::modules::UNWINDER;
use crate::{sys, thread};

/// What the code at `caller` would have called without the shim, where `next` is what `dlsym` found.
///
/// # Safety
/// `caller` is a return address on this thread's stack, and `next` is in a library that stays loaded.
pub unsafe fn version_for_caller(name: &CStr, next: usize, caller: usize) -> usize {
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
    let section_at = |address: usize| {
        let module = UNWINDER.module(UNWINDER.module_of(address as u64))?;
        // SAFETY: the caller's promise.
        unsafe { DynamicSection::at(module.bias, module.dynamic) }
    };
    // Another preload's hook has no versions either.
    let Some(provider) = section_at(next).filter(|it| it.has_old_version_of(name)) else { return next };
    let needed = section_at(caller).and_then(|it| it.version_needed(name));
    let definition = needed.and_then(|version| provider.definition_of_version(name, version));
    let function =
        definition.or_else(|| provider.default_definition(name.to_bytes())).filter(|it| it.is_function);
    function.map_or(next, |it| it.addresses.start)
}
