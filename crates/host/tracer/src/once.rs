//! A value that is set once and never waited for.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const EMPTY: u8 = 0;
const TAKEN: u8 = 1;
const SET: u8 = 2;

pub struct Once<T> {
    /// Becomes `SET` with release once `value` is written, and is read with acquire.
    state: AtomicU8,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: one thread writes the value, before any can read it, and it is never dropped.
unsafe impl<T: Sync> Sync for Once<T> {}

impl<T> Once<T> {
    pub const fn new() -> Self {
        Self { state: AtomicU8::new(EMPTY), value: UnsafeCell::new(MaybeUninit::zeroed()) }
    }

    /// Returns whether this was the first call.
    pub fn set(&self, value: T) -> bool {
        let first = self.state.compare_exchange(EMPTY, TAKEN, Relaxed, Relaxed).is_ok();
        if first {
            // SAFETY: only this thread has taken it, and nobody reads it yet.
            unsafe { (*self.value.get()).write(value) };
            self.state.store(SET, Release);
        }
        first
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: it is set.
        (self.state.load(Acquire) == SET).then(|| unsafe { self.get_unchecked() })
    }

    /// # Safety
    /// `set` happened before this call.
    #[inline(always)]
    pub unsafe fn get_unchecked(&self) -> &T {
        // SAFETY: the caller's promise.
        unsafe { (*self.value.get()).assume_init_ref() }
    }
}
