//! Samples the blocks that CPython's own allocators hand out, which `malloc` never sees.

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::api::{Allocator, Api};
use crate::once::Once;
use crate::real::Pointer;
use crate::sampler::{self, Domain::Python};
use crate::{blocks, thread};

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`. The raw domain is `malloc`.
const MEMORY: usize = 1;
const OBJECTS: usize = 2;

static REAL: [Once<Allocator>; 3] = [const { Once::new() }; 3];
/// Larger blocks are passed on to `malloc`, whose hook counts them. Set before the wrappers can run.
static LARGEST_OWN: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// # Safety
/// The caller holds the GIL.
pub unsafe fn wrap(api: &Api) {
    // SAFETY: the caller's promise.
    unsafe {
        wrap_domain::<MEMORY>(api);
        wrap_domain::<OBJECTS>(api);
    }
}

/// # Safety
/// The caller holds the GIL.
unsafe fn wrap_domain<const DOMAIN: usize>(api: &Api) {
    const NOT_TRACING: c_int = -2;
    // SAFETY: the wrappers add no header, so blocks from before may be freed through them.
    unsafe {
        let mut current = MaybeUninit::uninit();
        (api.get_allocator)(DOMAIN as c_int, current.as_mut_ptr());
        let current = current.assume_init();
        // tracemalloc's context is the allocator that it calls, and puts back when it stops. Wrappers
        // around tracemalloc would vanish then, so they go beneath it.
        let is_tracemalloc = (api.tracemalloc_untrack)(0, 0) != NOT_TRACING;
        let beneath = if is_tracemalloc { current.context.cast::<Allocator>().as_mut() } else { None };
        let real = beneath.as_deref().copied().unwrap_or(current);
        if !REAL[DOMAIN].set(real) {
            return;
        }
        let largest_own = largest_own_size(&real);
        LARGEST_OWN[DOMAIN].store(largest_own, Relaxed);
        let wrapper = Allocator {
            context: real.context,
            malloc: malloc::<DOMAIN>,
            calloc: calloc::<DOMAIN>,
            realloc: realloc::<DOMAIN>,
            free: free::<DOMAIN>,
        };
        match beneath {
            _ if largest_own == 0 => {}
            Some(beneath) => *beneath = wrapper,
            None => (api.set_allocator)(DOMAIN as c_int, &wrapper),
        }
    }
}

/// Finds out by trying: 512 for pymalloc, less with debug hooks, 0 for `PYTHONMALLOC=malloc`, and
/// no limit for mimalloc.
///
/// # Safety
/// The caller holds the GIL.
unsafe fn largest_own_size(allocator: &Allocator) -> usize {
    const SURELY_UNLIMITED: usize = 4096;
    let Allocator { context, malloc, realloc, free, .. } = *allocator;
    // SAFETY: a block goes through the allocator's functions in their proper order.
    let is_own = |size| unsafe {
        let block = malloc(context, size);
        let (resized, reached_libc) = watching_libc(|| realloc(context, block, size));
        free(context, if resized.is_null() { block } else { resized });
        !reached_libc
    };
    if is_own(SURELY_UNLIMITED) {
        return usize::MAX;
    }
    let bits = (0..SURELY_UNLIMITED.ilog2()).rev();
    bits.fold(0, |size, bit| if is_own(size | 1 << bit) { size | 1 << bit } else { size })
}

/// The result of a call, and whether it went on to libc's `realloc`.
#[inline(always)]
fn watching_libc(call: impl FnOnce() -> Pointer) -> (Pointer, bool) {
    let reallocs = &thread::current().reallocs;
    let before = reallocs.get();
    (call(), reallocs.get() != before)
}

#[inline(always)]
fn real<const DOMAIN: usize>() -> &'static Allocator {
    // SAFETY: only the wrappers call this, and they are installed after it is set.
    unsafe { REAL[DOMAIN].get_unchecked() }
}

#[inline(always)]
fn skips<const DOMAIN: usize>(size: usize) -> bool {
    // pymalloc passes a size of zero on as well.
    size.wrapping_sub(1) >= LARGEST_OWN[DOMAIN].load(Relaxed) || sampler::skips(Python, size)
}

unsafe extern "C" fn malloc<const DOMAIN: usize>(context: *mut c_void, size: usize) -> Pointer {
    #[inline(never)]
    extern "C" fn sampled<const DOMAIN: usize>(context: *mut c_void, size: usize) -> Pointer {
        // SAFETY: the arguments are the interpreter's.
        blocks::allocate(Python, size, || unsafe { (real::<DOMAIN>().malloc)(context, size) })
    }

    if skips::<DOMAIN>(size) {
        // SAFETY: the arguments are the interpreter's.
        unsafe { (real::<DOMAIN>().malloc)(context, size) }
    } else {
        core::hint::cold_path();
        sampled::<DOMAIN>(context, size)
    }
}

unsafe extern "C" fn calloc<const DOMAIN: usize>(context: *mut c_void, count: usize, size: usize) -> Pointer {
    #[inline(never)]
    extern "C" fn sampled<const DOMAIN: usize>(context: *mut c_void, count: usize, size: usize) -> Pointer {
        // SAFETY: the arguments are the interpreter's.
        let call = || unsafe { (real::<DOMAIN>().calloc)(context, count, size) };
        blocks::allocate(Python, count.wrapping_mul(size), call)
    }

    if skips::<DOMAIN>(count.wrapping_mul(size)) {
        // SAFETY: the arguments are the interpreter's.
        unsafe { (real::<DOMAIN>().calloc)(context, count, size) }
    } else {
        core::hint::cold_path();
        sampled::<DOMAIN>(context, count, size)
    }
}

unsafe extern "C" fn realloc<const DOMAIN: usize>(
    context: *mut c_void,
    block: Pointer,
    size: usize,
) -> Pointer {
    #[inline(never)]
    extern "C" fn sampled(block: Pointer, size: usize) -> Pointer {
        blocks::allocate(Python, size, || block)
    }

    blocks::resize(block, || {
        // SAFETY: the arguments are the interpreter's.
        let call = || unsafe { (real::<DOMAIN>().realloc)(context, block, size) };
        // A block of libc's stays libc's however small it gets, and that hook has counted it.
        let (moved, reached_libc) = watching_libc(call);
        match moved.is_null() {
            false if !reached_libc && !skips::<DOMAIN>(size) => (sampled(moved, size), false),
            failed => (moved, failed),
        }
    })
}

unsafe extern "C" fn free<const DOMAIN: usize>(context: *mut c_void, block: Pointer) {
    #[inline(never)]
    unsafe extern "C" fn recorded<const DOMAIN: usize>(context: *mut c_void, block: Pointer) {
        blocks::release(block);
        // SAFETY: the arguments are the interpreter's.
        unsafe { (real::<DOMAIN>().free)(context, block) }
    }

    // SAFETY: the arguments are the interpreter's.
    unsafe {
        if blocks::may_be_recorded(block) {
            core::hint::cold_path();
            recorded::<DOMAIN>(context, block)
        } else {
            (real::<DOMAIN>().free)(context, block)
        }
    }
}
