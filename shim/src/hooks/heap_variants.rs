//! The variants of `realloc` and `free` that most allocators leave to the C library.
//!
//! As glibc's do, they call the process's first definition. That is not the shim's in a program with an
//! allocator of its own, whose blocks the real function would not know.

use core::mem::transmute;

use leakscan_tracer::real::Pointer;
use leakscan_tracer::sys;

use crate::arch::first_definition;

#[unsafe(no_mangle)]
unsafe extern "C" fn reallocarray(block: Pointer, count: usize, size: usize) -> Pointer {
    type Realloc = unsafe extern "C" fn(Pointer, usize) -> Pointer;
    let Some(size) = count.checked_mul(size) else {
        sys::set_errno(libc::ENOMEM);
        return core::ptr::null_mut();
    };
    // SAFETY: the loader bound the address of a `realloc`, and the block is the caller's.
    unsafe { transmute::<usize, Realloc>(first_definition!("realloc"))(block, size) }
}

/// C23's sizes are only a hint.
#[unsafe(no_mangle)]
unsafe extern "C" fn free_sized(block: Pointer, _size: usize) {
    // SAFETY: the block is the caller's.
    unsafe { free(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_aligned_sized(block: Pointer, _alignment: usize, _size: usize) {
    // SAFETY: the block is the caller's.
    unsafe { free(block) }
}

#[inline(always)]
unsafe fn free(block: Pointer) {
    // SAFETY: the loader bound the address of a `free`, and the block is the caller's.
    unsafe { transmute::<usize, unsafe extern "C" fn(Pointer)>(first_definition!("free"))(block) }
}
