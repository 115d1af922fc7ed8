//! Asking the dynamic loader which module holds an address, without taking its locks.
//!
//! `dl_iterate_phdr` will not do: a child of `fork` can inherit its lock in the locked state.

use core::ffi::{c_char, c_int, c_void};
use core::mem::offset_of;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::image::Image;
use crate::memory::{Memory, Probed};

/// Ends the search of a list that changes under it.
const MAX_LINKS: usize = 1 << 16;
/// A search goes astray if the link that it stands on is freed just then, so a miss is not final.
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
struct Rendezvous {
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
    static mut _r_debug: Rendezvous;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
}

pub(crate) struct Loader {
    /// `_dl_find_object`, or zero. It publishes no data, so any ordering will do.
    find_object: AtomicUsize,
}

impl Loader {
    pub const fn new() -> Self {
        Self { find_object: AtomicUsize::new(0) }
    }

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

    pub fn find(&self, address: u64) -> Option<Image> {
        // SAFETY: the value is null or `_dl_find_object`, which has this type.
        let find_object =
            unsafe { core::mem::transmute::<usize, Option<FindObject>>(self.find_object.load(Relaxed)) };
        let Some(find_object) = find_object else {
            return (0..LIST_SEARCHES).find_map(|_| search_list(address));
        };
        let mut found = FoundObject::default();
        // SAFETY: `found` is as large as the function expects. The address is only compared.
        if unsafe { find_object(address, &mut found) } != 0 {
            return None;
        }
        image_of(found.link_map, Some(found.start), address)
    }
}

/// Searches the list that the loader keeps for debuggers. Another thread may be changing it.
fn search_list(address: u64) -> Option<Image> {
    let mut memory = Probed::default();
    let mut link = memory.read(&raw const _r_debug as u64 + offset_of!(Rendezvous, first) as u64)?;
    let mut nearest_below = None;
    for _ in 0..MAX_LINKS {
        if link == 0 {
            break;
        }
        let mut field = |offset: usize| memory.read(link.wrapping_add(offset as u64));
        let (Some(bias), Some(next)) = (field(offset_of!(LinkMap, bias)), field(offset_of!(LinkMap, next)))
        else {
            break;
        };
        if bias <= address && nearest_below.is_none_or(|(best, _)| bias > best) {
            nearest_below = Some((bias, link));
        }
        link = next;
    }
    image_of(nearest_below?.1, None, address)
}

fn image_of(link: u64, start: Option<u64>, address: u64) -> Option<Image> {
    let mut memory = Probed::default();
    let mut field = |offset: usize| memory.read(link.wrapping_add(offset as u64));
    let bias = field(offset_of!(LinkMap, bias))?;
    let name = field(offset_of!(LinkMap, name))?;
    let dynamic = field(offset_of!(LinkMap, dynamic))?;
    Image::read(bias, start, dynamic, name).filter(|image| (image.start..image.end).contains(&address))
}
