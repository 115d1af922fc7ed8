//! The host's environment: reading it, and adding the run's address for descendants.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use leakscan_protocol::FixedText;
use leakscan_protocol::variables::{RUN, RunAddress};

use crate::modules;
use crate::real::Strings;
use crate::sys::{self, syscall};

pub const PRELOAD: &CStr = c"LD_PRELOAD";

unsafe extern "C" {
    #[link_name = "__environ"]
    static mut environ: Strings;
}

/// The run that this process joined or tried to. Written only while joining.
struct Address {
    value: UnsafeCell<Option<RunAddress>>,
    set: AtomicBool,
}

// SAFETY: `value` is written before `set` is, and only read after.
unsafe impl Sync for Address {}

static ADDRESS: Address = Address { value: UnsafeCell::new(None), set: AtomicBool::new(false) };

pub fn run_address() -> Option<RunAddress> {
    // SAFETY: the load pairs with the store in `set_address`, which is not called while the process is tracing.
    ADDRESS.set.load(Acquire).then(|| unsafe { *ADDRESS.value.get() }).flatten()
}

/// Decides on the run's address, and says whether this process is to start that run.
///
/// # Safety
/// It may be called only once.
pub unsafe fn choose_address() -> (RunAddress, bool) {
    let mut random = sys::now().as_nanos() as u64 ^ u64::from(sys::pid()) << 40;
    // SAFETY: the kernel fills in the name and, from 3.17 on, the eight bytes.
    let system = unsafe {
        let mut system = core::mem::zeroed::<libc::utsname>();
        libc::uname(&mut system);
        syscall!(SYS_getrandom, &raw mut random, 8, libc::GRND_NONBLOCK);
        system
    };
    // SAFETY: the kernel terminates the name.
    let fresh = RunAddress::new(unsafe { sys::bytes_of(system.nodename.as_ptr()) }, variable, random);
    let inherited = variable(RUN).and_then(|inherited| fresh.inherit(inherited));
    let address = inherited.unwrap_or(fresh);
    // SAFETY: nothing reads it until it is set.
    unsafe { set_address(address) };
    (address, inherited.is_none())
}

/// # Safety
/// No other thread is joining or tracing.
pub unsafe fn set_address(address: RunAddress) {
    // SAFETY: the caller's promise.
    unsafe { *ADDRESS.value.get() = Some(address) };
    ADDRESS.set.store(true, Release);
}

pub fn current_entries() -> Strings {
    // SAFETY: a plain read of libc's pointer, as `getenv` makes.
    unsafe { environ }
}

/// False until libc has started.
pub fn is_ready() -> bool {
    !current_entries().is_null()
}

/// # Safety
/// The list must be null, or end in null and outlive the iterator.
pub unsafe fn entries_of(list: Strings) -> impl Iterator<Item = *const c_char> {
    let length = if list.is_null() { 0 } else { usize::MAX };
    // SAFETY: the iteration stops at the null entry.
    (0..length).map(move |index| unsafe { *list.add(index) }).take_while(|entry| !entry.is_null())
}

/// # Safety
/// The entry must be a string that outlives `'a`.
pub unsafe fn value_of<'a>(entry: *const c_char, name: &CStr) -> Option<&'a [u8]> {
    // SAFETY: the caller vouches for it.
    unsafe { sys::bytes_of(entry) }.strip_prefix(name.to_bytes())?.strip_prefix(b"=")
}

/// Not `getenv`, which shells replace with one that allocates.
pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: the same accesses as `getenv` makes.
    unsafe { entries_of(current_entries()).find_map(|entry| value_of(entry, name)) }
}

/// Whether a program with that environment would load the shim and find a run.
///
/// # Safety
/// It must be null or a valid environment.
pub unsafe fn keeps_tracing(environment: Option<Strings>) -> bool {
    // SAFETY: the caller vouches for it.
    let find = |name| unsafe {
        entries_of(environment.unwrap_or_else(current_entries)).find_map(|entry| value_of(entry, name))
    };
    let own =
        modules::file_name(modules::shim_index()).rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    find(RUN).is_some()
        && find(PRELOAD).is_some_and(|list| preloaded_libraries(list).any(|library| library.ends_with(own)))
}

fn preloaded_libraries(preload: &[u8]) -> impl Iterator<Item = &[u8]> {
    preload.split(|byte| b": ".contains(byte)).filter(|library| !library.is_empty())
}

/// What the new environment is made of. Its list of entries follows it.
#[repr(C)]
struct Additions {
    run: FixedText<64>,
    preload: FixedText<8192>,
}

/// Adds the run's address to the environment, and makes the shim's path in it absolute, so that
/// children in other folders are traced too. `setenv` would use the host's heap.
pub fn publish_run() {
    let Some(address) = run_address().filter(|address| variable(RUN) != Some(address.as_bytes())) else {
        return;
    };
    // SAFETY: constructors run before the host's threads could change the environment. The mapping
    // is zeroed, has room for the additions, every entry, one more and the null, and is never unmapped.
    unsafe {
        let bytes = size_of::<Additions>() + (entries_of(current_entries()).count() + 2) * size_of::<usize>();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let memory = syscall!(SYS_mmap, 0, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1i32, 0);
        if memory == -1 {
            return;
        }
        let list = (memory as *mut Additions).add(1).cast::<*const c_char>();
        let additions = &mut *(memory as *mut Additions);
        additions.run = FixedText::of(&[RUN.to_bytes(), b"=", address.as_bytes()]);
        let rewritten = absolute_preload(&mut additions.preload).is_some();
        let is_replaced =
            |entry| value_of(entry, RUN).is_some() || rewritten && value_of(entry, PRELOAD).is_some();
        let kept = || entries_of(current_entries()).filter(|entry| !is_replaced(*entry));
        // Programs that change their title take the first and last entries for the ends of the kernel's block.
        let before_last = kept().count().saturating_sub(1);
        let added = [additions.run.as_ptr()].into_iter().chain(rewritten.then(|| additions.preload.as_ptr()));
        let entries = kept().take(before_last).chain(added).chain(kept().skip(before_last));
        entries.enumerate().for_each(|(index, entry)| *list.add(index) = entry);
        environ = list;
    }
}

/// Writes the preload's entry with the shim's relative path made absolute. None if there is no need.
fn absolute_preload(entry: &mut FixedText<8192>) -> Option<()> {
    let (preload, own) = (variable(PRELOAD)?, modules::file_name(modules::shim_index()));
    let mut folder = [0u8; 2048];
    let folder = sys::working_folder(&mut folder)?;
    if own.starts_with(b"/") || preloaded_libraries(folder).ne([folder]) || preload.len() > 2048 {
        return None;
    }
    entry.push(b"LD_PRELOAD=");
    for (index, library) in preloaded_libraries(preload).enumerate() {
        let prefix: &[&[u8]] = if library == own { &[folder, b"/"] } else { &[] };
        entry.push(if index == 0 { b"" } else { b":" });
        prefix.iter().chain([&library]).for_each(|part| entry.push(part));
    }
    Some(())
}
