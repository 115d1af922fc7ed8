//! The real functions that the hooks call: for each name, the next definition after the shim's.

mod bootstrap;
mod versions;

use core::ffi::{CStr, c_char, c_int, c_void};

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicUsize};

use leakscan_protocol::{Event, FixedText, NoticeKind};
use libc::{off_t, pthread_attr_t, pthread_t};
pub use versions::version_for_caller;

use crate::modules::{self, UNWINDER};
use crate::{arch, session, sys, thread};

/// A `void *`.
pub type Pointer = *mut c_void;
/// A list of C strings that ends with null, such as an environment.
pub type Strings = *const *const c_char;

/// Declares the real functions, each with what stands in for it while `dlsym` is looking.
macro_rules! real {
    ($($name:ident = $symbol:literal: fn($($argument:ty),*) $(-> $result:ty)?, $stand_in:path;)*) => {
        /// The address of each function. It is never null, and as it points at code it needs no ordering.
        mod slots {
            use super::*;
            $(pub static $name: AtomicPtr<c_void> = AtomicPtr::new($stand_in as *mut c_void);)*
        }

        $(
            /// The real function of this name. Each has a type of its own, so that a hook loads its
            /// address with one instruction.
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            pub struct $name;

            impl $name {
                /// The function.
                #[inline(always)]
                pub fn get(self) -> unsafe extern "C" fn($($argument),*) $(-> $result)? {
                    // SAFETY: the slot is an `AtomicPtr`, and only ever holds a function of this type.
                    unsafe { core::mem::transmute(arch::load_static_word!(slots::$name)) }
                }

                /// Its address.
                pub fn address(self) -> usize {
                    self.get() as usize
                }
            }
        )*

        /// Stores the addresses only once all are known, since `dlsym` may allocate with one function and
        /// free with another.
        fn look_up_all() {
            let found = [$(look_up_next($symbol)),*];
            for (slot, function) in [$(&slots::$name),*].into_iter().zip(found) {
                if !function.is_null() {
                    slot.store(function, Relaxed);
                }
            }
        }
    };
}

real! {
    FREE = c"free": fn(Pointer), bootstrap::free;
    REALLOC = c"realloc": fn(Pointer, usize) -> Pointer, bootstrap::realloc;
    MALLOC = c"malloc": fn(usize) -> Pointer, bootstrap::malloc;
    CALLOC = c"calloc": fn(usize, usize) -> Pointer, bootstrap::calloc;
    POSIX_MEMALIGN = c"posix_memalign": fn(*mut Pointer, usize, usize) -> c_int, bootstrap::out_of_memory;
    ALIGNED_ALLOC = c"aligned_alloc": fn(usize, usize) -> Pointer, bootstrap::null;
    MEMALIGN = c"memalign": fn(usize, usize) -> Pointer, bootstrap::null;
    VALLOC = c"valloc": fn(usize) -> Pointer, bootstrap::null;
    PVALLOC = c"pvalloc": fn(usize) -> Pointer, bootstrap::null;
    MMAP = c"mmap": fn(Pointer, usize, c_int, c_int, c_int, off_t) -> Pointer, bootstrap::mmap;
    MUNMAP = c"munmap": fn(Pointer, usize) -> c_int, bootstrap::munmap;
    MREMAP = c"mremap": fn(Pointer, usize, usize, c_int, Pointer) -> Pointer, bootstrap::failure;
    SBRK = c"sbrk": fn(isize) -> Pointer, bootstrap::failure;
    // Old releases of glibc lack some of these, and the look-ups that follow clear the error.
    THRD_CREATE = c"thrd_create": fn(*mut pthread_t, usize, usize) -> c_int, bootstrap::out_of_memory;
    THRD_JOIN = c"thrd_join": fn(), bootstrap::out_of_memory;
    THRD_DETACH = c"thrd_detach": fn(), bootstrap::out_of_memory;
    PTHREAD_CLOCKJOIN = c"pthread_clockjoin_np": fn(), bootstrap::out_of_memory;
    PTHREAD_TIMEDJOIN = c"pthread_timedjoin_np": fn(), bootstrap::out_of_memory;
    PTHREAD_TRYJOIN = c"pthread_tryjoin_np": fn(), bootstrap::out_of_memory;
    PTHREAD_JOIN = c"pthread_join": fn(), bootstrap::out_of_memory;
    PTHREAD_DETACH = c"pthread_detach": fn(), bootstrap::out_of_memory;
    MEMFD_CREATE = c"memfd_create": fn(*const c_char, u32) -> c_int, bootstrap::memfd_create;
    SHMGET = c"shmget": fn(libc::key_t, usize, c_int) -> c_int, bootstrap::failure;
    DLCLOSE = c"dlclose": fn(Pointer) -> c_int, bootstrap::failure;
    PTHREAD_CREATE = c"pthread_create": fn(*mut pthread_t, *const pthread_attr_t, usize, usize) -> c_int,
        bootstrap::out_of_memory;
    // The hooks only ask for the addresses of these.
    POSIX_SPAWN = c"posix_spawn": fn(), bootstrap::out_of_memory;
    POSIX_SPAWNP = c"posix_spawnp": fn(), bootstrap::out_of_memory;
    EXECVE = c"execve": fn(), bootstrap::failure;
    EXECV = c"execv": fn(), bootstrap::failure;
    EXECVP = c"execvp": fn(), bootstrap::failure;
    EXECVPE = c"execvpe": fn(), bootstrap::failure;
    EXECL = c"execl": fn(), bootstrap::failure;
    EXECLP = c"execlp": fn(), bootstrap::failure;
    EXIT = c"_exit": fn(c_int), bootstrap::exit;
}

static RESOLVED: AtomicBool = AtomicBool::new(false);
static DLSYM: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static ALLOCATOR_MODULE: AtomicU16 = AtomicU16::new(0);
static ALLOCATOR_IS_GLIBC: AtomicBool = AtomicBool::new(false);

/// Finds the real functions, unless this thread is doing so already. Every hook calls this first. The fast
/// paths need not, since a thread's first allocation always takes the slow path.
#[inline(always)]
pub fn resolve_functions() {
    // Pairs with the store in `resolve_now`.
    if !RESOLVED.load(Acquire) {
        resolve_now();
    }
}

#[cold]
#[inline(never)]
fn resolve_now() {
    if thread::current().activity() != thread::HookState::Outside {
        return;
    }
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
    UNWINDER.init();
    arch::learn_thread_layout();
    let in_glibc = look_up(libc::RTLD_NEXT, c"gnu_get_libc_version");
    look_up_all();
    bootstrap::guard_arena_blocks(&slots::FREE, &slots::REALLOC);
    let allocator = UNWINDER.module_of(MALLOC.address() as u64);
    ALLOCATOR_MODULE.store(allocator, Relaxed);
    ALLOCATOR_IS_GLIBC.store(allocator == UNWINDER.module_of(in_glibc as u64), Relaxed);
    RESOLVED.store(true, Release);
}

/// The address of the real `dlsym`.
pub(crate) fn dlsym_address() -> usize {
    if DLSYM.load(Relaxed).is_null() {
        // SAFETY: the names are strings.
        DLSYM.store(
            unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), arch::DLSYM_VERSION.as_ptr()) },
            Relaxed,
        );
    }
    DLSYM.load(Relaxed) as usize
}

/// The real `dlsym`. It takes the loader's lock and may allocate, and a miss sets `dlerror`.
#[inline(never)]
pub(crate) fn look_up(handle: Pointer, name: &CStr) -> Pointer {
    // SAFETY: the address is that of `dlsym`.
    let dlsym: unsafe extern "C" fn(Pointer, *const c_char) -> Pointer =
        unsafe { core::mem::transmute(dlsym_address()) };
    // SAFETY: the name is a string. Not a tail call, since `RTLD_NEXT` is relative to the caller.
    core::hint::black_box(unsafe { dlsym(handle, name.as_ptr()) })
}

/// The function that a hook of that name passes its calls on to. A shim that was loaded late comes after all of
/// them, and looks each up before it is first attached.
pub(crate) fn look_up_next(name: &CStr) -> Pointer {
    if !crate::attach::is_loaded_late() {
        return look_up(libc::RTLD_NEXT, name);
    }
    // SAFETY: that happens under the loader's lock.
    unsafe { crate::attach::first_definition(name.to_bytes()) }.unwrap_or(0) as Pointer
}

#[inline(always)]
pub(crate) fn allocator_is_glibc() -> bool {
    ALLOCATOR_IS_GLIBC.load(Relaxed)
}

/// The module that provides `malloc`, unless that is glibc.
pub(crate) fn foreign_allocator() -> Option<u16> {
    Some(ALLOCATOR_MODULE.load(Relaxed)).filter(|module| *module != 0 && !allocator_is_glibc())
}

/// Says so in the report when a `malloc` comes before the shim's, which then sees no heap.
pub(crate) fn notice_earlier_malloc() {
    const SYMBOL_ENTRY: c_int = 1;
    let first = look_up(libc::RTLD_DEFAULT, c"malloc");
    if UNWINDER.module_of(first as u64) == modules::shim_index() {
        return;
    }
    // SAFETY: `dladdr1` fills both in, and the symbol lives in a module that is never unloaded.
    let (defined, provider) = unsafe {
        let (mut info, mut symbol) = (core::mem::zeroed::<libc::Dl_info>(), null_mut());
        libc::dladdr1(first, &mut info, &mut symbol, SYMBOL_ENTRY);
        // A non-PIE program that takes the address has an undefined symbol there.
        let symbol = symbol.cast::<libc::Elf64_Sym>().as_ref();
        (symbol.is_some_and(|symbol| symbol.st_shndx != 0), sys::bytes_of(info.dli_fname))
    };
    if defined {
        let text = FixedText::<512>::of(&[
            b"malloc comes from ",
            sys::at_most(provider, 300),
            b", which is ahead of the shim, so heap growth has no line. Put the shim first in LD_PRELOAD, \
              or link the allocator as a shared library.",
        ]);
        session::emit_event(&Event::Notice { kind: NoticeKind::Information, text: text.as_bytes() });
    }
}

/// The address of the real function `name`, which must end in a NUL. It is looked up once and kept in
/// `slot`, and as it points at code it needs no ordering.
#[inline(always)]
pub fn cached_address(slot: &AtomicUsize, name: &str) -> usize {
    #[cold]
    fn find(slot: &AtomicUsize, name: &str) {
        resolve_functions();
        let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
        let name = CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default();
        slot.store(look_up_next(name) as usize, Relaxed);
    }

    if slot.load(Relaxed) == 0 {
        find(slot, name);
    }
    slot.load(Relaxed)
}
