//! What stands in for each of the allocator's functions.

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
macro_rules! releasing {
    ($name:literal) => {
        hook!(
            $name,
            REAL,
            unsafe extern "C" fn entry(block: Pointer, second: usize, third: usize) {
                if blocks::may_be_recorded(block) {
                    release(block);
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
macro_rules! obtaining {
    ($name:literal) => {
        hook!(
            $name,
            REAL,
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                call_then_jump!(REAL, obtained)
            }
        )
    };
}

pub static RELEASING: &[Hook] = &[
    releasing!("_ZdlPv"),
    releasing!("_ZdaPv"),
    releasing!("_ZdlPvm"),
    releasing!("_ZdaPvm"),
    releasing!("_ZdlPvRKSt9nothrow_t"),
    releasing!("_ZdaPvRKSt9nothrow_t"),
    releasing!("_ZdlPvSt11align_val_t"),
    releasing!("_ZdaPvSt11align_val_t"),
    releasing!("_ZdlPvmSt11align_val_t"),
    releasing!("_ZdaPvmSt11align_val_t"),
    releasing!("_ZdlPvSt11align_val_tRKSt9nothrow_t"),
    releasing!("_ZdaPvSt11align_val_tRKSt9nothrow_t"),
    releasing!("dallocx"),
    releasing!("sdallocx"),
    // Their own allocating functions are not followed, but these may be given a block of malloc's.
    releasing!("mi_free"),
    releasing!("tc_free"),
];

pub static OBTAINING: &[Hook] = &[
    obtaining!("_Znwm"),
    obtaining!("_Znam"),
    obtaining!("_ZnwmRKSt9nothrow_t"),
    obtaining!("_ZnamRKSt9nothrow_t"),
    obtaining!("_ZnwmSt11align_val_t"),
    obtaining!("_ZnamSt11align_val_t"),
    obtaining!("_ZnwmSt11align_val_tRKSt9nothrow_t"),
    obtaining!("_ZnamSt11align_val_tRKSt9nothrow_t"),
    obtaining!("mallocx"),
    hook!(
        "rallocx",
        REAL,
        unsafe extern "C" fn entry(block: Pointer, size: usize, flags: usize) -> Pointer {
            type Real = unsafe extern "C" fn(Pointer, usize, usize) -> Pointer;
            blocks::resize(block, || {
                // SAFETY: the arguments are the caller's.
                let moved = unsafe { transmute::<usize, Real>(REAL.load(Relaxed))(block, size, flags) };
                (obtained(moved, size), moved.is_null())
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
                release(block);
                obtained(block, usable.min(size.saturating_add(extra)));
            }
            usable
        }
    ),
];

#[inline(never)]
fn release(block: Pointer) {
    blocks::release(block);
}

extern "C" fn obtained(block: Pointer, size: usize) -> Pointer {
    #[inline(never)]
    extern "C" fn sampled(block: Pointer, size: usize) -> Pointer {
        blocks::allocate(Heap, size, || block)
    }

    if sampler::skips(Heap, size) { block } else { sampled(block, size) }
}
