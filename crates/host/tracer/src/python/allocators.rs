//! Samples the blocks that CPython's own allocators hand out, which `malloc` never sees.

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::api::{Api, PyAllocator};
use crate::once::Once;
use crate::real::Pointer;
use crate::sampler::{self, Domain::Python};
use crate::{blocks, thread};

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`. The raw domain is `malloc`.
const MEMORY: usize = 1;
const OBJECTS: usize = 2;

static REAL: [Once<PyAllocator>; 3] = [const { Once::new() }; 3];
/// Larger blocks are passed on to `malloc`, whose hook counts them. Set before the wrappers can run.
static LARGEST_OWN: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// # Safety
/// The caller holds the GIL.
pub unsafe fn wrap_allocators(api: &Api) {
    // SAFETY: the caller's promise.
    unsafe {
        wrap_domain::<MEMORY>(api);
        wrap_domain::<OBJECTS>(api);
    }
}

/// # Safety
/// The caller holds the GIL.
pub unsafe fn unwrap_allocators(api: &Api) {
    // SAFETY: the caller's promise.
    unsafe {
        unwrap_domain::<MEMORY>(api);
        unwrap_domain::<OBJECTS>(api);
    }
}

/// # Safety
/// The caller holds the GIL.
unsafe fn wrap_domain<const DOMAIN: usize>(api: &Api) {
    let wrap = |current: PyAllocator| {
        if REAL[DOMAIN].set(current) {
            // SAFETY: the caller's promise.
            LARGEST_OWN[DOMAIN].store(unsafe { largest_own_size(&current) }, Relaxed);
        }
        let is_known = current.malloc as usize == real_allocator::<DOMAIN>().malloc as usize;
        (is_known && LARGEST_OWN[DOMAIN].load(Relaxed) != 0).then_some(PyAllocator {
            context: current.context,
            malloc: malloc::<DOMAIN>,
            calloc: calloc::<DOMAIN>,
            realloc: realloc::<DOMAIN>,
            free: free::<DOMAIN>,
        })
    };
    // SAFETY: the wrappers add no header, so blocks from before may be freed through them.
    unsafe { replace_allocator(api, DOMAIN, wrap) };
}

/// # Safety
/// The caller holds the GIL.
unsafe fn unwrap_domain<const DOMAIN: usize>(api: &Api) {
    let is_wrapper = |current: PyAllocator| current.malloc as usize == malloc::<DOMAIN> as *const () as usize;
    // SAFETY: it is the allocator that the wrappers pass their calls on to.
    unsafe {
        replace_allocator(api, DOMAIN, |current| REAL[DOMAIN].get().copied().filter(|_| is_wrapper(current)))
    };
}

/// # Safety
/// The caller holds the GIL, and the new allocator can free the blocks of the one that it is given.
unsafe fn replace_allocator(
    api: &Api,
    domain: usize,
    new_for: impl FnOnce(PyAllocator) -> Option<PyAllocator>,
) {
    const NOT_TRACING: c_int = -2;
    // SAFETY: the caller's promise.
    unsafe {
        let mut current = MaybeUninit::uninit();
        (api.get_allocator)(domain as c_int, current.as_mut_ptr());
        let current = current.assume_init();
        // While tracemalloc runs, its context points at the allocator that it wraps, and it restores that
        // allocator when it stops. Wrappers around tracemalloc would be lost then, so they are installed
        // beneath it.
        let is_tracemalloc = (api.tracemalloc_untrack)(0, 0) != NOT_TRACING;
        let beneath = if is_tracemalloc { current.context.cast::<PyAllocator>().as_mut() } else { None };
        match (new_for(beneath.as_deref().copied().unwrap_or(current)), beneath) {
            (None, _) => {}
            (Some(new), Some(beneath)) => *beneath = new,
            (Some(new), None) => (api.set_allocator)(domain as c_int, &new),
        }
    }
}

/// The largest size that the allocator serves itself and does not pass to `malloc`, found by trying sizes.
/// It is 512 for pymalloc, less with debug hooks, 0 for `PYTHONMALLOC=malloc`, and unlimited for mimalloc.
///
/// # Safety
/// The caller holds the GIL.
unsafe fn largest_own_size(allocator: &PyAllocator) -> usize {
    const SURELY_UNLIMITED: usize = 4096;
    let PyAllocator { context, malloc, realloc, free, .. } = *allocator;
    // SAFETY: a block goes through the allocator's functions in their proper order.
    let is_own = |size| unsafe {
        let block = malloc(context, size);
        let (resized, reached_libc) = detect_libc_realloc(|| realloc(context, block, size));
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
fn detect_libc_realloc(call: impl FnOnce() -> Pointer) -> (Pointer, bool) {
    let reallocs = &thread::current().reallocs;
    let before = reallocs.get();
    (call(), reallocs.get() != before)
}

#[inline(always)]
fn real_allocator<const DOMAIN: usize>() -> &'static PyAllocator {
    // SAFETY: it is set before this is first called.
    unsafe { REAL[DOMAIN].get_unchecked() }
}

#[inline(always)]
fn skips_allocation<const DOMAIN: usize>(size: usize) -> bool {
    // pymalloc passes a size of zero on as well.
    size.wrapping_sub(1) >= LARGEST_OWN[DOMAIN].load(Relaxed) || sampler::skips_allocation(Python, size)
}

unsafe extern "C" fn malloc<const DOMAIN: usize>(context: *mut c_void, size: usize) -> Pointer {
    #[inline(never)]
    extern "C" fn sampled<const DOMAIN: usize>(context: *mut c_void, size: usize) -> Pointer {
        // SAFETY: the arguments are the interpreter's.
        blocks::allocate_and_record(Python, size, || unsafe {
            (real_allocator::<DOMAIN>().malloc)(context, size)
        })
    }

    if skips_allocation::<DOMAIN>(size) {
        // SAFETY: the arguments are the interpreter's.
        unsafe { (real_allocator::<DOMAIN>().malloc)(context, size) }
    } else {
        core::hint::cold_path();
        sampled::<DOMAIN>(context, size)
    }
}

unsafe extern "C" fn calloc<const DOMAIN: usize>(context: *mut c_void, count: usize, size: usize) -> Pointer {
    #[inline(never)]
    extern "C" fn sampled<const DOMAIN: usize>(context: *mut c_void, count: usize, size: usize) -> Pointer {
        // SAFETY: the arguments are the interpreter's.
        let call = || unsafe { (real_allocator::<DOMAIN>().calloc)(context, count, size) };
        blocks::allocate_and_record(Python, count.wrapping_mul(size), call)
    }

    if skips_allocation::<DOMAIN>(count.wrapping_mul(size)) {
        // SAFETY: the arguments are the interpreter's.
        unsafe { (real_allocator::<DOMAIN>().calloc)(context, count, size) }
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
        blocks::allocate_and_record(Python, size, || block)
    }

    blocks::resize_and_record(block, || {
        // SAFETY: the arguments are the interpreter's.
        let call = || unsafe { (real_allocator::<DOMAIN>().realloc)(context, block, size) };
        // A block that came from `malloc` stays there however much it shrinks, and the `realloc` hook has
        // counted it already.
        let (moved, reached_libc) = detect_libc_realloc(call);
        match moved.is_null() {
            false if !reached_libc && !skips_allocation::<DOMAIN>(size) => (sampled(moved, size), false),
            failed => (moved, failed),
        }
    })
}

unsafe extern "C" fn free<const DOMAIN: usize>(context: *mut c_void, block: Pointer) {
    #[inline(never)]
    unsafe extern "C" fn recorded<const DOMAIN: usize>(context: *mut c_void, block: Pointer) {
        blocks::record_release(block);
        // SAFETY: the arguments are the interpreter's.
        unsafe { (real_allocator::<DOMAIN>().free)(context, block) }
    }

    // SAFETY: the arguments are the interpreter's.
    unsafe {
        if blocks::may_be_recorded(block) {
            core::hint::cold_path();
            recorded::<DOMAIN>(context, block)
        } else {
            (real_allocator::<DOMAIN>().free)(context, block)
        }
    }
}
