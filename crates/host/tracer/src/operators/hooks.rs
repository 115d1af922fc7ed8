//! The hooks that replace the allocator's own functions.

use core::mem::transmute;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arch::call_then_jump;
use crate::blocks;
use crate::real::Pointer;
use crate::sampler::{self, Domain::Heap};

pub struct Hook {
    pub name: &'static str,
    /// Gives the hook's address.
    pub entry: fn() -> usize,
    /// The allocator's function. It is set before anything leads to the hook, and never changes.
    pub real: &'static AtomicUsize,
}

impl Hook {
    pub fn is_for(&self, address: usize) -> bool {
        address != 0 && address == self.real.load(Relaxed)
    }
}

macro_rules! hook {
    ($name:literal, $real:ident, $definition:item) => {{
        static $real: AtomicUsize = AtomicUsize::new(0);
        $definition
        Hook { name: $name, entry: || entry as *const () as usize, real: &$real }
    }};
}

/// For a function whose first argument is a block that it frees.
macro_rules! release_hook {
    ($name:literal) => {
        hook!(
            $name,
            REAL,
            unsafe extern "C" fn entry(block: Pointer, second: usize, third: usize) {
                if blocks::may_be_recorded(block) {
                    record_release(block);
                }
                // SAFETY: the arguments are the caller's. None of these functions takes more.
                unsafe {
                    transmute::<usize, unsafe extern "C" fn(Pointer, usize, usize)>(REAL.load(Relaxed))(
                        block, second, third,
                    )
                }
            }
        )
    };
}

/// For a function whose first argument is the size of the block that it returns.
macro_rules! allocation_hook {
    ($name:literal) => {
        hook!(
            $name,
            REAL,
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                call_then_jump!(REAL, sample_allocated_block)
            }
        )
    };
}

pub static RELEASE_HOOKS: &[Hook] = &[
    release_hook!("_ZdlPv"),
    release_hook!("_ZdaPv"),
    release_hook!("_ZdlPvm"),
    release_hook!("_ZdaPvm"),
    release_hook!("_ZdlPvRKSt9nothrow_t"),
    release_hook!("_ZdaPvRKSt9nothrow_t"),
    release_hook!("_ZdlPvSt11align_val_t"),
    release_hook!("_ZdaPvSt11align_val_t"),
    release_hook!("_ZdlPvmSt11align_val_t"),
    release_hook!("_ZdaPvmSt11align_val_t"),
    release_hook!("_ZdlPvSt11align_val_tRKSt9nothrow_t"),
    release_hook!("_ZdaPvSt11align_val_tRKSt9nothrow_t"),
    release_hook!("dallocx"),
    release_hook!("sdallocx"),
    // `mi_malloc` and `tc_malloc` are not hooked, but these two may be given a block that came from
    // `malloc`.
    release_hook!("mi_free"),
    release_hook!("tc_free"),
];

pub static ALLOCATION_HOOKS: &[Hook] = &[
    allocation_hook!("_Znwm"),
    allocation_hook!("_Znam"),
    allocation_hook!("_ZnwmRKSt9nothrow_t"),
    allocation_hook!("_ZnamRKSt9nothrow_t"),
    allocation_hook!("_ZnwmSt11align_val_t"),
    allocation_hook!("_ZnamSt11align_val_t"),
    allocation_hook!("_ZnwmSt11align_val_tRKSt9nothrow_t"),
    allocation_hook!("_ZnamSt11align_val_tRKSt9nothrow_t"),
    allocation_hook!("mallocx"),
    hook!(
        "rallocx",
        REAL,
        unsafe extern "C" fn entry(block: Pointer, size: usize, flags: usize) -> Pointer {
            type Real = unsafe extern "C" fn(Pointer, usize, usize) -> Pointer;
            blocks::resize_and_record(block, || {
                // SAFETY: the arguments are the caller's.
                let moved = unsafe { transmute::<usize, Real>(REAL.load(Relaxed))(block, size, flags) };
                (sample_allocated_block(moved, size), moved.is_null())
            })
        }
    ),
    hook!(
        "xallocx",
        REAL,
        unsafe extern "C" fn entry(block: Pointer, size: usize, extra: usize, flags: usize) -> usize {
            type Real = unsafe extern "C" fn(Pointer, usize, usize, usize) -> usize;
            // SAFETY: the arguments are the caller's.
            let usable = unsafe { transmute::<usize, Real>(REAL.load(Relaxed))(block, size, extra, flags) };
            // It never moves a block, so no other thread can be given the address meanwhile.
            if usable >= size {
                record_release(block);
                sample_allocated_block(block, usable.min(size.saturating_add(extra)));
            }
            usable
        }
    ),
];

#[inline(never)]
fn record_release(block: Pointer) {
    blocks::record_release(block);
}

extern "C" fn sample_allocated_block(block: Pointer, size: usize) -> Pointer {
    #[inline(never)]
    extern "C" fn sampled(block: Pointer, size: usize) -> Pointer {
        blocks::allocate_and_record(Heap, size, || block)
    }

    if sampler::skips_allocation(Heap, size) { block } else { sampled(block, size) }
}
