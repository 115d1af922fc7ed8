//! The loader's list of objects. Reading it takes the loader's lock, so no allocation hook may.

use core::ffi::{c_int, c_void};

use libc::dl_phdr_info;

/// What `read` makes of the object at `position`. Only `read` runs under the lock.
pub fn at<T, Read: Fn(&dl_phdr_info) -> T>(position: usize, read: Read) -> Option<T> {
    struct Search<T, Read> {
        to_skip: usize,
        read: Read,
        found: Option<T>,
    }

    unsafe extern "C" fn visit<T, Read: Fn(&dl_phdr_info) -> T>(
        object: *mut dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes an object, and the search from below.
        let (object, search) = unsafe { (&*object, &mut *search.cast::<Search<T, Read>>()) };
        match search.to_skip.checked_sub(1) {
            Some(fewer) => search.to_skip = fewer,
            None => search.found = Some((search.read)(object)),
        }
        search.found.is_some().into()
    }

    let mut search = Search::<T, Read> { to_skip: position, read, found: None };
    // SAFETY: `visit` expects this type of search.
    unsafe { libc::dl_iterate_phdr(Some(visit::<T, Read>), (&raw mut search).cast()) };
    search.found
}
