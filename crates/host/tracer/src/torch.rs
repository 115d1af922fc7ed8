//! Tensors, where PyTorch has an allocator of its own.
//!
//! Its wheels for aarch64 have mimalloc inside `libc10`, so tensors never reach `malloc`. But each goes through
//! `c10::alloc_cpu` and `c10::free_cpu`, which are called by name, so the shim can stand in for them.

use core::ffi::CStr;
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};

use leakscan_loader::{LoadedObject, loaded_objects};
use leakscan_protocol::BlockHome;

use crate::arch::{SavedCall, call_then_jump};
use crate::modules::{self, UNWINDER};
use crate::real::{self, Pointer};
use crate::sampler::{self, Domain::Heap};
use crate::{attach, blocks};

const ALLOCATE_NAME: &CStr = c"_ZN3c109alloc_cpuEm";
const FREE_NAME: &CStr = c"_ZN3c108free_cpuEPv";

/// Set with release after the three below, and read with acquire before them.
static IS_FOUND: AtomicBool = AtomicBool::new(false);
static ALLOCATE: AtomicUsize = AtomicUsize::new(0);
static FREE: AtomicUsize = AtomicUsize::new(0);
/// The module with both, or zero if they pass their blocks on to the C library, whose hooks count them.
static ALLOCATOR: AtomicU16 = AtomicU16::new(0);

/// Whether that module's anonymous mappings are the regions in which tensors are counted one by one.
pub(crate) fn is_allocator(module: u16) -> bool {
    module != 0 && module == ALLOCATOR.load(Relaxed)
}

pub(crate) fn is_hook(name: &[u8]) -> bool {
    [ALLOCATE_NAME, FREE_NAME].map(CStr::to_bytes).contains(&name)
}

/// The real function for one of the two hooks, if PyTorch is loaded and has an allocator of its own. No redirection
/// may be in force.
pub(crate) fn function_to_redirect(name: &[u8]) -> Option<usize> {
    let function = if name == ALLOCATE_NAME.to_bytes() { &ALLOCATE } else { &FREE };
    (search_libraries() && ALLOCATOR.load(Relaxed) != 0).then(|| function.load(Relaxed))
}

/// The library may be gone, and may come back elsewhere. After an attach only the one that was redirected calls the
/// hooks, and a new search would find the hooks in its symbol table.
pub(crate) fn after_dlclose() {
    if IS_FOUND.load(Relaxed) && !attach::is_loaded_late() {
        IS_FOUND.store(false, Relaxed);
    }
}

/// False in a process without PyTorch.
#[inline(always)]
fn find_functions() -> bool {
    IS_FOUND.load(Acquire) || search_libraries()
}

/// All callers get the same library's functions, so a block goes back to the allocator that it came from. The
/// loader is not asked: Python loads PyTorch with `RTLD_LOCAL`, and its constructors may be running.
#[cold]
fn search_libraries() -> bool {
    real::resolve_functions();
    let is_c10 = |object: &LoadedObject| {
        let file = object.file_name().and_then(|path| path.rsplit(|byte| *byte == b'/').next());
        file.is_some_and(|file| file.starts_with(b"libc10"))
    };
    let found = loaded_objects().filter(is_c10).chain(loaded_objects()).find_map(|object| {
        // SAFETY: PyTorch is running, so `libc10` stays loaded. Others are read only if it was linked into
        // another library, and then as the loader would read them for `dlsym`.
        let exports = unsafe { object.dynamic_section() }?;
        let [allocate, free] = [ALLOCATE_NAME, FREE_NAME].map(|name| exports.find_symbol(name));
        let (allocate, free) = (allocate?.addresses.start, free?.addresses.start);
        let module = Some(UNWINDER.module_of(allocate as u64)).filter(|it| *it != modules::shim_index())?;
        let uses_libc = exports.version_needed(c"posix_memalign").is_some();
        Some((allocate, free, if uses_libc { 0 } else { module }))
    });
    let Some((allocate, free, allocator)) = found else { return false };
    ALLOCATE.store(allocate, Relaxed);
    FREE.store(free, Relaxed);
    ALLOCATOR.store(allocator, Relaxed);
    IS_FOUND.store(true, Release);
    true
}

/// Returns the address of the function that is to answer a call of `c10::alloc_cpu`.
pub extern "C" fn route_allocation(call: &mut SavedCall) -> usize {
    #[unsafe(naked)]
    unsafe extern "C" fn allocate_and_sample() {
        call_then_jump!(ALLOCATE, sample_block)
    }

    match (find_functions(), ALLOCATOR.load(Relaxed)) {
        (false, _) => call.answer_with(0),
        (true, 0) => ALLOCATE.load(Relaxed),
        (true, _) => allocate_and_sample as *const () as usize,
    }
}

extern "C" fn sample_block(block: Pointer, size: usize) -> Pointer {
    if sampler::skips_allocation(Heap, size) {
        return block;
    }
    blocks::allocate_with_home(Heap, size, || block, |_| BlockHome::Region)
}

/// Does what `c10::free_cpu` does.
///
/// # Safety
/// The block is null or came from `c10::alloc_cpu`.
pub unsafe fn free_block(block: Pointer) {
    if !find_functions() {
        return;
    }
    if ALLOCATOR.load(Relaxed) != 0 && blocks::may_be_recorded(block) {
        blocks::record_release(block);
    }
    // SAFETY: it is the real function, and the block is the caller's.
    unsafe { transmute::<usize, unsafe extern "C" fn(Pointer)>(FREE.load(Relaxed))(block) }
}
