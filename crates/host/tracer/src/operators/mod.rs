//! The entry points of jemalloc, tcmalloc and mimalloc that bypass `malloc`: C++'s `new` and
//! `delete`, and the `mallocx` family.
//!
//! Exporting these would change programs that have no such allocator: a plugin's own `operator new`
//! would lose to the shim's, and a test for `mallocx` would succeed. So they are hooked only when
//! the allocator defines them, by pointing its symbols at the hooks. Every reference then binds as
//! it would have, with the hook in the allocator's place.

mod hooks;

use core::sync::atomic::Ordering::Relaxed;

use hooks::{ALLOCATION_HOOKS, Hook, RELEASE_HOOKS};
use leakscan_loader::PinnedObject;
use leakscan_protocol::{Event, NoticeKind};

use crate::modules::{self, UNWINDER};
use crate::{real, session};

/// Called from the shim's constructor, when no other thread is loading libraries.
pub fn hook_allocator() {
    let Some(allocator) = allocator_object() else { return };
    // Releases are hooked first, since a block whose free is missed would look like a leak.
    let hooked = install_hooks(allocator, RELEASE_HOOKS)
        && keep_inner_calls_inside(allocator)
        && install_hooks(allocator, ALLOCATION_HOOKS);
    if !hooked {
        let text =
            b"The allocator's own new, delete and mallocx could not be hooked, so their growth has no line.";
        session::emit_event(&Event::Notice { kind: NoticeKind::Information, text });
    }
}

/// For an attach, which makes the redirections itself: gives `redirect` the name, the function and the hook of each.
pub fn prepare_hooks(mut redirect: impl FnMut(&'static [u8], usize, usize)) {
    let Some(allocator) = allocator_object() else { return };
    for hook in RELEASE_HOOKS.iter().chain(ALLOCATION_HOOKS) {
        // A child that was forked in the middle of a detach may still have the hook there.
        let function = allocator.exported_function(hook.name.as_bytes()).filter(|it| *it != (hook.entry)());
        if let Some(function) = function {
            hook.real.store(function, Relaxed);
            redirect(hook.name.as_bytes(), function, (hook.entry)());
        }
    }
}

fn allocator_object() -> Option<PinnedObject> {
    let allocator = UNWINDER.module(real::foreign_allocator()?)?;
    start_up_objects().find(|object| object.bias == allocator.bias as usize)
}

fn start_up_objects() -> impl Iterator<Item = PinnedObject> {
    // SAFETY: this runs in the shim's constructor or under the loader's lock, so nothing is unloaded.
    unsafe { PinnedObject::all() }
}

fn hook_named<'a>(hooks: &'a [Hook], name: &[u8]) -> Option<&'a Hook> {
    hooks.iter().find(|hook| hook.name.as_bytes() == name)
}

fn install_hooks(allocator: PinnedObject, hooks: &[Hook]) -> bool {
    // Change the allocator's symbols, for references that the loader binds from now on.
    let redefined = allocator.exported_functions().all(|function| {
        hook_named(hooks, function.name).is_none_or(|hook| {
            hook.real.store(function.addresses.start, Relaxed);
            // SAFETY: the hook has the function's type and calls it.
            unsafe { allocator.redefine_symbol(&function, (hook.entry)()) }
        })
    });
    // Change the references that it has bound already.
    redefined
        && start_up_objects().filter(|object| object.bias != allocator.bias).all(|object| {
            object.symbol_references().all(|reference| {
                let hook = hook_named(hooks, reference.name())
                    .filter(|hook| hook.is_for(reference.current_target()));
                // SAFETY: as above.
                hook.is_none_or(|hook| unsafe { object.rebind_reference(&reference, (hook.entry)()) })
            })
        })
}

/// Binds the allocator's calls of its own functions straight to them. Otherwise an `operator new` that
/// calls `malloc` by name would have its block sampled twice.
fn keep_inner_calls_inside(allocator: PinnedObject) -> bool {
    const BUILDING_BLOCKS: [&[u8]; 4] = [b"malloc", b"aligned_alloc", b"memalign", b"posix_memalign"];
    if !allocator.exported_functions().any(|function| hook_named(ALLOCATION_HOOKS, function.name).is_some()) {
        return true;
    }
    let is_entry = |name| BUILDING_BLOCKS.contains(&name) || hook_named(ALLOCATION_HOOKS, name).is_some();
    let shim = UNWINDER.module(modules::shim_index()).map(|module| module.bias as usize);
    allocator.symbol_references().filter(|reference| is_entry(reference.name())).all(|reference| {
        let mut others = start_up_objects().filter(|object| Some(object.bias) != shim);
        let first = others.find_map(|object| {
            Some((object, object.exported_functions().find(|it| it.name == reference.name())?))
        });
        let own = first.filter(|(object, _)| object.bias == allocator.bias);
        // SAFETY: it is what the reference would be bound to without the shim.
        own.is_none_or(|(_, function)| unsafe {
            allocator.rebind_reference(&reference, function.addresses.start)
        })
    })
}
