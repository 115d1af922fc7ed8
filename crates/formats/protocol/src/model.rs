//! Atomics that loom can follow, and that are valid when zeroed, as the shared pages must be.
//!
//! loom's own have to be made before the threads that use them. So a model begins with a pool of them, and each
//! atomic here takes the next one at its first use, and stores its number.

extern crate std;

use core::cell::{Cell, RefCell};
use core::sync::atomic::Ordering;
use std::rc::Rc;
use std::vec::Vec;

use loom::sync::atomic::AtomicU64 as Followed;

std::thread_local! {
    // loom runs all of a model's threads on one of the system's.
    static POOL: RefCell<Vec<Rc<Followed>>> = const { RefCell::new(Vec::new()) };
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

/// Begins one execution of a model that uses at most that many atomics.
pub fn begin(atomics: usize) {
    POOL.set((0..atomics).map(|_| Rc::new(Followed::new(0))).collect());
    TAKEN.set(0);
}

macro_rules! atomics {
    ($($name:ident: $value:ty,)*) => {$(
        /// As the standard one.
        #[repr(transparent)]
        pub struct $name(Cell<$value>);

        // SAFETY: only one of the system's threads uses it.
        unsafe impl Sync for $name {}

        #[allow(missing_docs, clippy::missing_safety_doc, clippy::useless_conversion, clippy::unnecessary_cast)]
        impl $name {
            fn followed(&self) -> Rc<Followed> {
                if self.0.get() == 0 {
                    TAKEN.set(TAKEN.get() + 1);
                    self.0.set(TAKEN.get().try_into().expect("the number fits"));
                }
                POOL.with_borrow(|pool| pool[self.0.get() as usize - 1].clone())
            }

            pub unsafe fn from_ptr<'a>(pointer: *mut $value) -> &'a Self {
                // SAFETY: the caller's promise, and the types have one layout.
                unsafe { &*pointer.cast() }
            }

            pub fn as_ptr(&self) -> *mut $value {
                self.0.as_ptr()
            }

            pub fn load(&self, order: Ordering) -> $value {
                self.followed().load(order) as $value
            }

            pub fn store(&self, value: $value, order: Ordering) {
                self.followed().store(value.into(), order);
            }

            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                self.followed().swap(value.into(), order) as $value
            }

            pub fn fetch_add(&self, value: $value, order: Ordering) -> $value {
                self.followed().fetch_add(value.into(), order) as $value
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let result = self.followed().compare_exchange(old.into(), new.into(), success, failure);
                result.map(|it| it as $value).map_err(|it| it as $value)
            }
        }
    )*};
}

atomics! {
    AtomicU8: u8,
    AtomicU32: u32,
    AtomicU64: u64,
}
