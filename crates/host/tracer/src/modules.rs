//! The process's unwinder, and telling the collector of its modules.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU16};

use leakscan_protocol::Event;
use leakscan_unwind::{MAX_MODULES, Unwinder};

use crate::state::STATE;
use crate::{python, session};

/// A fork child keeps it: its modules are the same.
pub static UNWINDER: Unwinder = Unwinder::new();
static OWN: AtomicU16 = AtomicU16::new(0);

/// Which modules the collector has heard of.
pub struct Announced([AtomicBool; MAX_MODULES + 1]);

/// The shim's module.
pub fn own() -> u16 {
    if OWN.load(Relaxed) == 0 {
        OWN.store(UNWINDER.module_of(own as *const () as u64), Relaxed);
    }
    OWN.load(Relaxed)
}

/// The loader's name for a module.
pub fn name(index: u16) -> &'static [u8] {
    UNWINDER.module(index).map_or(&[], |module| module.name.to_bytes())
}

/// Makes sure that a module's definition is in the ring before whatever the caller writes next.
pub fn announce(index: u16) {
    // The load pairs with the store, which follows the definition.
    if let Some(announced) = STATE.announced.0.get(usize::from(index))
        && !announced.load(Acquire)
        && let Some(module) = UNWINDER.module(index)
    {
        let name = module.name.to_bytes();
        session::emit(&Event::Module { index, bias: module.bias, build_id: module.build_id, name });
        announced.store(true, Release);
        python::module_seen(&module);
    }
}
