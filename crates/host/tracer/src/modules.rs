//! The process's unwinder, and telling the collector of its modules.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU16};

use leakscan_protocol::Event;
use leakscan_unwind::{MAX_MODULES, Unwinder};

use crate::{cuda, python, session, state, sys, torch};

/// A fork child keeps the unwinder, since it has the same modules.
pub(crate) static UNWINDER: Unwinder = Unwinder::new();
static OWN: AtomicU16 = AtomicU16::new(0);

/// Which modules' definitions have been sent to the collector.
pub(crate) struct SentModules([AtomicBool; MAX_MODULES + 1]);

/// The shim's module.
pub(crate) fn shim_index() -> u16 {
    if OWN.load(Relaxed) == 0 {
        OWN.store(UNWINDER.module_of(shim_index as *const () as u64), Relaxed);
    }
    OWN.load(Relaxed)
}

/// The loader's name for a module.
pub(crate) fn file_name(index: u16) -> &'static [u8] {
    UNWINDER.module(index).map_or(&[], |module| module.name.to_bytes())
}

/// Makes sure that a module's definition is in the ring before whatever the caller writes next.
pub(crate) fn send_definition(index: u16) {
    // The load pairs with the store, which follows the definition.
    if let Some(announced) = state::current().announced.0.get(usize::from(index))
        && !announced.load(Acquire)
        && let Some(module) = UNWINDER.module(index)
    {
        let name = module.name.to_bytes();
        session::emit_event(&Event::Module { index, bias: module.bias, build_id: module.build_id, name });
        announced.store(true, Release);
        python::module_seen(&module);
    }
}

/// Call before the real `dlclose`.
pub fn before_dlclose() {
    UNWINDER.before_dlclose();
    crate::waiters::wait_for_looks();
}

/// Call after the real `dlclose`, to forget the addresses of whatever it unloaded.
pub fn after_dlclose() {
    let _errno = sys::KeepErrno::new();
    UNWINDER.after_dlclose();
    cuda::after_dlclose();
    torch::after_dlclose();
}
