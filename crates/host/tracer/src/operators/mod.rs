//! The entry points of jemalloc, tcmalloc and mimalloc that bypass `malloc`: C++'s `new` and
//! `delete`, and the `mallocx` family.
//!
//! Exporting these would change programs that have no such allocator: a plugin's own `operator new`
//! would lose to the shim's, and a test for `mallocx` would succeed. So they are hooked only when
//! the allocator defines them, by pointing its symbols at the hooks. Every reference then binds as
//! it would have, with the hook in the allocator's place.

mod hooks;

use core::sync::atomic::Ordering::Relaxed;

use hooks::{Hook, OBTAINING, RELEASING};
use leakscan_loader::PinnedObject;
use leakscan_protocol::{Event, NoticeKind};

use crate::modules::{self, UNWINDER};
use crate::{real, session};

/// Called from the shim's constructor, when no other thread is loading libraries.
pub fn start() {
    let Some(allocator) = real::foreign_allocator().and_then(|index| UNWINDER.module(index)) else { return };
    let Some(allocator) = start_up_objects().find(|object| object.bias == allocator.bias as usize) else {
        return;
    };
    // Releases come first: a block whose death is missed would look like a leak.
    let hooked =
        install(allocator, RELEASING) && keep_inner_calls_inside(allocator) && install(allocator, OBTAINING);
    if !hooked {
        let text =
            b"The allocator's own new, delete and mallocx could not be hooked, so their growth has no line.";
        session::emit(&Event::Notice { kind: NoticeKind::Information, text });
    }
}

fn start_up_objects() -> impl Iterator<Item = PinnedObject> {
    // SAFETY: this runs in the shim's constructor, before the program can unload anything.
    unsafe { PinnedObject::all() }
}

fn named<'a>(hooks: &'a [Hook], name: &[u8]) -> Option<&'a Hook> {
    hooks.iter().find(|hook| hook.name.as_bytes() == name)
}

fn install(allocator: PinnedObject, hooks: &[Hook]) -> bool {
    // What is bound from now on.
    let redefined = allocator.functions().all(|function| {
        named(hooks, function.name).is_none_or(|hook| {
            hook.real.store(function.addresses.start, Relaxed);
            // SAFETY: the hook has the function's type and calls it.
            unsafe { allocator.redefine(&function, (hook.entry)()) }
        })
    });
    // What is bound already.
    redefined
        && start_up_objects().filter(|object| object.bias != allocator.bias).all(|object| {
            object.references().all(|reference| {
                let hook = named(hooks, reference.name).filter(|hook| hook.is_for(reference.target()));
                // SAFETY: as above.
                hook.is_none_or(|hook| unsafe { object.rebind(&reference, (hook.entry)()) })
            })
        })
}

/// An `operator new` that calls `malloc` by name would otherwise have its block sampled twice.
fn keep_inner_calls_inside(allocator: PinnedObject) -> bool {
    const BUILDING_BLOCKS: [&[u8]; 4] = [b"malloc", b"aligned_alloc", b"memalign", b"posix_memalign"];
    if !allocator.functions().any(|function| named(OBTAINING, function.name).is_some()) {
        return true;
    }
    let is_entry = |name| BUILDING_BLOCKS.contains(&name) || named(OBTAINING, name).is_some();
    let shim = UNWINDER.module(modules::own()).map(|module| module.bias as usize);
    allocator.references().filter(|reference| is_entry(reference.name)).all(|reference| {
        let mut others = start_up_objects().filter(|object| Some(object.bias) != shim);
        let first = others
            .find_map(|object| Some((object, object.functions().find(|it| it.name == reference.name)?)));
        let own = first.filter(|(object, _)| object.bias == allocator.bias);
        // SAFETY: it is what the reference would be bound to without the shim.
        own.is_none_or(|(_, function)| unsafe { allocator.rebind(&reference, function.addresses.start) })
    })
}
