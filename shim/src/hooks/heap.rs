//! `malloc` and its family. A fast path is a few instructions and a jump, so each slow path is a
//! function of its own.

use core::ffi::c_int;
use core::ptr::null_mut;

use leakscan_tracer::real::{self, Pointer};
use leakscan_tracer::sampler::{self, Domain::Heap};
use leakscan_tracer::{blocks, thread};

macro_rules! allocators {
    ($(fn $name:ident($($argument:ident),*) = $real:ident, $size:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),*) -> Pointer {
            #[inline(never)]
            extern "C" fn sampled($($argument: usize),*) -> Pointer {
                // SAFETY: the arguments are the caller's.
                blocks::allocate_and_record(Heap, $size, || unsafe { real::$real.get()($($argument),*) })
            }

            if sampler::skips_allocation(Heap, $size) {
                // SAFETY: the arguments are the caller's.
                unsafe { real::$real.get()($($argument),*) }
            } else {
                core::hint::cold_path();
                sampled($($argument),*)
            }
        }
    )*};
}

allocators! {
    fn malloc(size) = MALLOC, size;
    fn calloc(count, size) = CALLOC, count.wrapping_mul(size);
    fn aligned_alloc(alignment, size) = ALIGNED_ALLOC, size;
    fn memalign(alignment, size) = MEMALIGN, size;
    fn valloc(size) = VALLOC, size;
    fn pvalloc(size) = PVALLOC, size;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut Pointer, alignment: usize, size: usize) -> c_int {
    #[inline(never)]
    unsafe extern "C" fn sampled(result: *mut Pointer, alignment: usize, size: usize) -> c_int {
        let mut error = 0;
        // SAFETY: the arguments are the caller's, and on success the result is set.
        blocks::allocate_and_record(Heap, size, || unsafe {
            error = real::POSIX_MEMALIGN.get()(result, alignment, size);
            if error == 0 { *result } else { null_mut() }
        });
        error
    }

    let function = if sampler::skips_allocation(Heap, size) { real::POSIX_MEMALIGN.get() } else { sampled };
    // SAFETY: the arguments are the caller's.
    unsafe { function(result, alignment, size) }
}

/// `realloc` counts as a free and a new allocation: the whole block is sampled anew, and blamed on the new
/// stack.
#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: Pointer, size: usize) -> Pointer {
    #[inline(never)]
    unsafe extern "C" fn recorded(block: Pointer, size: usize, skip: bool) -> Pointer {
        // SAFETY: the arguments are the caller's.
        let call = || unsafe { real::REALLOC.get()(block, size) };
        blocks::resize_and_record(block, || {
            let moved = if skip { call() } else { blocks::allocate_and_record(Heap, size, call) };
            // With size zero, null means that the block was freed.
            (moved, moved.is_null() && size != 0)
        })
    }

    thread::count_realloc();
    let skip = sampler::skips_allocation(Heap, size);
    // SAFETY: the arguments are the caller's.
    unsafe {
        if skip && !blocks::may_be_recorded(block) {
            real::REALLOC.get()(block, size)
        } else {
            recorded(block, size, skip)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: Pointer) {
    // SAFETY: the block is the caller's.
    unsafe {
        if blocks::may_be_recorded(block) {
            core::hint::cold_path();
            free_recorded(block)
        } else {
            real::FREE.get()(block)
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_recorded(block: Pointer) {
    blocks::record_release(block);
    // SAFETY: the block is the caller's.
    unsafe { real::FREE.get()(block) }
}
