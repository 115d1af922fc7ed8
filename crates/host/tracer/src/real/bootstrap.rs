//! Fallbacks for the real functions, used while `dlsym` looks those up. `dlsym` may itself allocate, and is
//! served from a small static arena.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::{MALLOC, Pointer};
use crate::sys::{set_errno, syscall};

const ARENA_BYTES: usize = 8 << 10;
/// Each block follows its size, and keeps `malloc`'s alignment.
const HEADER: usize = 16;

#[repr(align(16))]
struct Arena(UnsafeCell<[u8; ARENA_BYTES]>);

// SAFETY: `USED` hands each range to one caller.
unsafe impl Sync for Arena {}

static ARENA: Arena = Arena(UnsafeCell::new([0; _]));
static USED: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static NEXT_FREE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static NEXT_REALLOC: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

type Free = unsafe extern "C" fn(Pointer);
type Realloc = unsafe extern "C" fn(Pointer, usize) -> Pointer;

/// If blocks of the arena are still in use, puts a check for them in front of the real functions.
/// Recent glibc leaves none, and then pays nothing.
pub fn guard_arena_blocks(real_free: &AtomicPtr<c_void>, real_realloc: &AtomicPtr<c_void>) {
    if LIVE.load(Relaxed) > 0 {
        NEXT_FREE.store(real_free.swap(free as Pointer, Relaxed), Relaxed);
        NEXT_REALLOC.store(real_realloc.swap(realloc as Pointer, Relaxed), Relaxed);
    }
}

fn is_in_arena(block: Pointer) -> bool {
    (block as usize).wrapping_sub(ARENA.0.get() as usize) < ARENA_BYTES
}

pub extern "C" fn malloc(size: usize) -> Pointer {
    let span = HEADER + size.clamp(1, ARENA_BYTES).next_multiple_of(HEADER);
    let start = USED.fetch_add(span, Relaxed);
    if start + span > ARENA_BYTES {
        return null();
    }
    LIVE.fetch_add(1, Relaxed);
    // SAFETY: the span is inside the arena, aligned, and this caller's alone.
    unsafe {
        let header = ARENA.0.get().cast::<u8>().add(start);
        header.cast::<usize>().write(size);
        header.add(HEADER).cast()
    }
}

/// The arena is never reused, so it is still zero.
pub extern "C" fn calloc(count: usize, size: usize) -> Pointer {
    malloc(count.saturating_mul(size))
}

pub unsafe extern "C" fn free(block: Pointer) {
    // SAFETY: it is null or the real `free`.
    let next: Option<Free> = unsafe { core::mem::transmute(NEXT_FREE.load(Relaxed)) };
    if is_in_arena(block) {
        LIVE.fetch_sub(1, Relaxed);
    } else if let Some(next) = next {
        // SAFETY: the caller's contract is that of `free`.
        unsafe { next(block) }
    }
}

pub unsafe extern "C" fn realloc(block: Pointer, size: usize) -> Pointer {
    // SAFETY: `next` is null or the real `realloc`, and a block of the arena follows its size.
    unsafe {
        let next: Option<Realloc> = core::mem::transmute(NEXT_REALLOC.load(Relaxed));
        if !is_in_arena(block) {
            return match next {
                Some(next) => next(block, size),
                None if block.is_null() => malloc(size),
                None => null(),
            };
        }
        let moved = MALLOC.get()(size);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(block, size.min(block.sub(HEADER).cast::<usize>().read()));
            free(block);
        }
        moved
    }
}

pub extern "C" fn null() -> Pointer {
    set_errno(libc::ENOMEM);
    null_mut()
}

pub extern "C" fn out_of_memory() -> c_int {
    libc::ENOMEM
}

pub extern "C" fn failure() -> isize {
    set_errno(libc::ENOMEM);
    -1
}

pub unsafe extern "C" fn mmap(
    at: Pointer,
    length: usize,
    access: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> Pointer {
    // SAFETY: the caller's contract is that of `mmap`.
    unsafe { syscall!(SYS_mmap, at, length, access, flags, fd, offset) as Pointer }
}

pub unsafe extern "C" fn munmap(at: Pointer, length: usize) -> c_int {
    // SAFETY: the caller's contract is that of `munmap`.
    unsafe { syscall!(SYS_munmap, at, length) as c_int }
}

/// It stays in place before glibc 2.27, which has no such function.
pub unsafe extern "C" fn memfd_create(name: *const core::ffi::c_char, flags: u32) -> c_int {
    // SAFETY: the caller's contract is that of `memfd_create`.
    unsafe { syscall!(SYS_memfd_create, name, flags) as c_int }
}

pub extern "C" fn exit(code: c_int) {
    // SAFETY: it ends the process, as the caller asked.
    unsafe { syscall!(SYS_exit_group, code) };
}
