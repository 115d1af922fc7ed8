//! The dynamic loader's list of objects, read without taking its locks.
//!
//! `dl_iterate_phdr` will not do: a child of `fork` can inherit its lock in the locked state.

use core::ffi::{c_char, c_int, c_void};
use core::iter::successors;
use core::mem::offset_of;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::dynamic::DynamicSection;
use crate::headers::ProgramHeaders;
use crate::probe::{Probed, probed_string};

/// Bounds an iteration, in case another thread's change makes the links form a cycle.
const MAX_LINKS: usize = 1 << 16;
/// A search can miss its object if another thread frees the current link just then, so it is tried this
/// many times.
const LIST_SEARCHES: usize = 4;

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: u64,
    dynamic: u64,
    next: u64,
}

/// The start of `struct r_debug`.
#[repr(C)]
struct LoaderDebug {
    version: c_int,
    first: u64,
}

/// `struct dl_find_object`.
#[repr(C)]
#[derive(Default)]
struct FoundObject {
    flags: u64,
    start: u64,
    end: u64,
    link_map: u64,
    eh_frame: u64,
    reserved: [u64; 7],
}

type FindObject = unsafe extern "C" fn(u64, *mut FoundObject) -> c_int;

#[link(name = "dl")]
unsafe extern "C" {
    static mut _r_debug: LoaderDebug;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
}

/// Finds the object that holds an address. Valid when zeroed.
#[derive(Default)]
pub struct ObjectFinder {
    /// `_dl_find_object`, or zero. It guards no data, so any ordering will do.
    find_object: AtomicUsize,
}

impl ObjectFinder {
    /// A finder that searches the list, until [`Self::init`] is called.
    pub const fn new() -> Self {
        Self { find_object: AtomicUsize::new(0) }
    }

    /// Looks for `_dl_find_object`, which glibc has from 2.35. This locks and may allocate.
    pub fn init(&self) {
        // SAFETY: both strings are terminated.
        let function =
            unsafe { dlvsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr(), c"GLIBC_2.35".as_ptr()) };
        if function.is_null() {
            // SAFETY: takes the message that the host would otherwise find.
            unsafe { libc::dlerror() };
        }
        self.find_object.store(function as usize, Relaxed);
    }

    /// What `_dl_find_object` finds, if glibc has that function.
    fn ask_loader(&self, address: u64) -> Option<Option<FoundObject>> {
        // SAFETY: the value is null or `_dl_find_object`, which has this type.
        let find_object =
            unsafe { core::mem::transmute::<usize, Option<FindObject>>(self.find_object.load(Relaxed)) }?;
        let mut found = FoundObject::default();
        // SAFETY: `found` is as large as the function expects. The address is only compared.
        Some((unsafe { find_object(address, &mut found) } == 0).then_some(found))
    }

    /// True if it can tell at once that no object holds `address`.
    pub fn rules_out(&self, address: u64) -> bool {
        matches!(self.ask_loader(address), Some(None))
    }

    /// What `read` makes of the object that holds `address`. Without `_dl_find_object` it is given the
    /// objects on either side, so it must return none for one that does not hold the address.
    pub fn find_object<T>(&self, address: u64, read: impl Fn(LoadedObject) -> Option<T>) -> Option<T> {
        let Some(answer) = self.ask_loader(address) else {
            // The bias does not say where an object is, but its dynamic section lies inside it.
            let above = || loaded_objects().min_by_key(|object| object.dynamic.wrapping_sub(address));
            let below = || loaded_objects().min_by_key(|object| address.wrapping_sub(object.dynamic));
            return (0..LIST_SEARCHES).find_map(|_| above().and_then(&read).or_else(|| read(below()?)));
        };
        let found = answer?;
        let object = LoadedObject::read_link(found.link_map, &mut Probed::default())?;
        read(LoadedObject { start: Some(found.start), ..object })
    }
}

/// The program or one of its libraries. What is read through it lasts only while it stays loaded.
#[derive(Clone, Copy)]
pub struct LoadedObject {
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    /// The address of its dynamic section, or zero.
    pub dynamic: u64,
    /// The address of its ELF header, if the loader has said.
    pub(crate) start: Option<u64>,
    name: u64,
    next_link: u64,
}

impl LoadedObject {
    fn read_link(link: u64, memory: &mut Probed) -> Option<Self> {
        if link == 0 {
            return None;
        }
        let mut field = |offset: usize| memory.read_word(link.wrapping_add(offset as u64));
        Some(Self {
            bias: field(offset_of!(LinkMap, bias))?,
            dynamic: field(offset_of!(LinkMap, dynamic))?,
            start: None,
            name: field(offset_of!(LinkMap, name))?,
            next_link: field(offset_of!(LinkMap, next))?,
        })
    }

    /// The loader's name for it: a path as given to `dlopen`, or empty for the main program.
    pub fn file_name(self) -> Option<&'static [u8]> {
        probed_string(self.name)
    }

    /// None if they are not mapped where the ELF header says.
    pub fn program_headers(self) -> Option<ProgramHeaders> {
        ProgramHeaders::find_in_memory(self.bias, self.start, self.dynamic)
    }

    /// # Safety
    /// The object stays loaded while the result is in use.
    pub unsafe fn dynamic_section(self) -> Option<DynamicSection> {
        // SAFETY: the caller's promise.
        unsafe { DynamicSection::of_object(self.program_headers()?) }
    }
}

/// Every loaded object in the order that the loader searches them, the main program first.
///
/// This is the list that the loader keeps for debuggers. Another thread may be changing it, so each
/// link is probed before it is read, and the iteration may then end early.
pub fn loaded_objects() -> impl Iterator<Item = LoadedObject> {
    let mut memory = Probed::default();
    let head = memory.read_word(&raw const _r_debug as u64 + offset_of!(LoaderDebug, first) as u64);
    let first = head.and_then(|link| LoadedObject::read_link(link, &mut memory));
    successors(first, move |object| LoadedObject::read_link(object.next_link, &mut memory)).take(MAX_LINKS)
}
