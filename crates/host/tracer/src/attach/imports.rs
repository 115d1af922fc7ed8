//! Does for a running process what preloading does at start-up: makes its calls reach the hooks.
//!
//! References that the loader has bound already are pointed at the hooks. So is each function's entry in the
//! symbol table of the library that defines it, which covers lazy binding, `dlsym` and libraries that are loaded
//! later.

use core::cell::UnsafeCell;

use leakscan_loader::{DynamicSymbol, PinnedObject};
use leakscan_protocol::{Event, NoticeKind};

use super::{UnderLoaderLock, other_objects, shim_object};
use crate::cuda::{self, CudaFunction};
use crate::modules::UNWINDER;
use crate::session::{self, JoinError, join_error};
use crate::{operators, real, torch};

/// The shim's hooks, those for an allocator, and one for each of CUDA's thunks.
const MAX_REDIRECTIONS: usize = 256;
const API_PREFIX: &[u8] = b"leakscan_";
const HEAP: [&[u8]; 9] = [
    b"malloc",
    b"calloc",
    b"realloc",
    b"free",
    b"aligned_alloc",
    b"memalign",
    b"posix_memalign",
    b"valloc",
    b"pvalloc",
];
/// The real ones of the first three call the functions above through the symbol table. The hooks
/// for spawning only name children, which `leakscan attach` finds by itself.
const NOT_REDIRECTED: [&[u8]; 6] = [
    b"reallocarray",
    b"free_sized",
    b"free_aligned_sized",
    b"posix_spawn",
    b"posix_spawnp",
    b"__asan_default_options",
];

#[derive(Clone, Copy)]
struct Redirection {
    /// It lies in the shim, and so outlives the library that defines the function.
    name: &'static [u8],
    from: usize,
    to: usize,
}

/// The redirections that are in force, by the address that they lead from.
struct Redirections {
    all: [Redirection; MAX_REDIRECTIONS],
    count: usize,
}

static IN_FORCE: UnderLoaderLock<Redirections> = UnderLoaderLock(UnsafeCell::new(Redirections {
    all: [Redirection { name: &[], from: 0, to: 0 }; _],
    count: 0,
}));

impl Redirections {
    fn add(&mut self, name: &'static [u8], from: usize, to: usize) {
        if let Some(slot) = self.all.get_mut(self.count).filter(|_| from != to) {
            (*slot, self.count) = (Redirection { name, from, to }, self.count + 1);
        }
    }

    fn in_use(&mut self) -> &mut [Redirection] {
        self.all.get_mut(..self.count).unwrap_or_default()
    }

    /// Changes every definition and then every reference, so that none is bound to the old address afterwards.
    /// False if some could not be changed.
    ///
    /// # Safety
    /// The caller holds the loader's lock, and each function can stand in for the one that it replaces.
    unsafe fn apply(&mut self) -> bool {
        let sorted = self.in_use();
        sorted.sort_unstable_by_key(|redirection| redirection.from);
        let new_address = |address: usize, name: &dyn Fn() -> &'static [u8]| {
            let candidates = sorted.iter().skip(sorted.partition_point(|it| it.from < address));
            candidates.take_while(|it| it.from == address).find(|it| it.name == name()).map(|it| it.to)
        };
        let allocator = real::foreign_allocator();
        let is_allocators =
            |address: usize| allocator.is_some_and(|it| it == UNWINDER.module_of(address as u64));
        let mut is_done = true;
        // SAFETY: the caller's promise.
        unsafe {
            for object in other_objects() {
                for Redirection { name, .. } in &*sorted {
                    object.for_each_definition(name, |function| {
                        let to = new_address(function.addresses.start, &|| function.name);
                        is_done &= to.is_none_or(|to| object.redefine_symbol(function, to));
                    });
                }
            }
            for object in other_objects() {
                for reference in object.symbol_references() {
                    let target = reference.current_target();
                    let Some(to) = new_address(target, &|| reference.name()) else { continue };
                    // An `operator new` that calls `malloc` by name would have its block sampled twice.
                    let is_inner_call = is_allocators(target) && is_allocators(reference.address());
                    is_done &= is_inner_call || object.rebind_reference(&reference, to);
                }
            }
        }
        is_done
    }
}

fn exported_hooks() -> impl Iterator<Item = DynamicSymbol> {
    let exported = shim_object().into_iter().flat_map(PinnedObject::exported_functions);
    exported.filter(|function| !function.name.starts_with(API_PREFIX))
}

/// Leaves only the API to be found by name. A program that asks whether it has CUDA must not find the shim's.
///
/// # Safety
/// The caller holds the loader's lock.
pub unsafe fn hide_hooks() {
    let Some(shim) = shim_object() else { return };
    // SAFETY: nothing has been bound to them.
    exported_hooks().for_each(|hook| _ = unsafe { shim.hide_symbol(&hook) });
}

/// Says whether `malloc` is among the redirected functions.
///
/// # Safety
/// The caller holds the loader's lock, and no redirection is in force.
#[expect(clippy::result_large_err, reason = "there is no heap to put the error in")]
pub unsafe fn redirect_calls() -> Result<bool, JoinError> {
    // SAFETY: the caller's promise.
    let (redirections, program) = unsafe { (&mut *IN_FORCE.0.get(), other_objects().next()) };
    // The program's calls of its own functions cannot be redirected, and a missed `free` would look like a leak.
    let is_programs = |name: &[u8]| program.and_then(|it| it.exported_function(name)).is_some();
    let has_heap = !is_programs(b"malloc") && !is_programs(b"free");
    for DynamicSymbol { name, addresses, .. } in exported_hooks() {
        if let Some(function) = CudaFunction::exported_as(name) {
            // SAFETY: the caller's promise.
            let providers = unsafe { other_objects() }.filter_map(|object| object.exported_function(name));
            providers.for_each(|real| redirections.add(name, real, cuda::thunk_for(function, real)));
        } else if torch::is_hook(name) {
            let real = torch::function_to_redirect(name);
            real.into_iter().for_each(|real| redirections.add(name, real, addresses.start));
        } else if !NOT_REDIRECTED.contains(&name) && !is_programs(name) && (has_heap || !HEAP.contains(&name))
        {
            // SAFETY: the caller's promise.
            let real = unsafe { first_definition(name) };
            real.into_iter().for_each(|real| redirections.add(name, real, addresses.start));
        }
    }
    if has_heap {
        operators::prepare_hooks(|name, real, hook| redirections.add(name, real, hook));
    }
    // SAFETY: each hook has the type of its function, and calls it.
    match unsafe { redirections.apply() } {
        true => Ok(has_heap),
        false => Err(join_error("the kernel does not let it change its own tables of imported functions")),
    }
}

/// Says whether any redirection was in force.
///
/// # Safety
/// The caller holds the loader's lock.
pub unsafe fn restore_calls() -> bool {
    // SAFETY: the caller's promise, and each function is the one that was there before.
    unsafe {
        let redirections = &mut *IN_FORCE.0.get();
        let was_redirected = redirections.count > 0;
        if was_redirected {
            redirections.in_use().iter_mut().for_each(|it| (it.from, it.to) = (it.to, it.from));
            redirections.apply();
            redirections.count = 0;
        }
        was_redirected
    }
}

/// The function that the process's calls of that name reach without the shim.
///
/// # Safety
/// The caller holds the loader's lock, and no redirection is in force.
pub unsafe fn first_definition(name: &[u8]) -> Option<usize> {
    // SAFETY: the caller's promise.
    unsafe { other_objects() }.find_map(|object| object.exported_function(name))
}

pub fn notice_own_allocator() {
    let text =
        b"The program has malloc linked into it, where leakscan cannot redirect it, so heap growth has no \
        line. Link the allocator as a shared library.";
    session::emit_event(&Event::Notice { kind: NoticeKind::Information, text });
}
