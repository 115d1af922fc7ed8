//! Reading addresses that may hold anything, or nothing.

use core::ffi::CStr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use leakscan_loader::{ADDRESS_BITS, untagged};

use crate::table::MappedVec;

pub const WORD: usize = size_of::<usize>();

/// Memory that is private and readable. Shared memory is left out: it may be a device's, and holds no objects.
#[derive(Clone, Copy)]
struct Area {
    start: usize,
    end: usize,
    /// Whether it is writable and no file's, as an allocator's memory is.
    may_be_heap: bool,
}

/// By address. Not null only during [`with_areas`], in a process with one thread.
static AREAS: AtomicPtr<MappedVec<Area>> = AtomicPtr::new(core::ptr::null_mut());

/// Calls `scan`, in which the areas that this `maps` file lists can be read. None if the file cannot.
pub fn with_areas<T>(maps: &CStr, scan: impl FnOnce() -> T) -> Option<T> {
    let mut areas = read_areas(maps)?;
    AREAS.store(&raw mut areas, Relaxed);
    let result = scan();
    AREAS.store(core::ptr::null_mut(), Relaxed);
    Some(result)
}

fn read_areas(maps: &CStr) -> Option<MappedVec<Area>> {
    let (mut areas, mut buffer, mut line, mut length) = (MappedVec::new(1 << 24)?, [0; 4096], [0; 96], 0);
    // SAFETY: the name is a string, and the kernel writes at most the buffer's length.
    unsafe {
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD as isize, maps.as_ptr(), 0usize);
        while let count @ 1.. = libc::syscall(libc::SYS_read, file, buffer.as_mut_ptr(), buffer.len()) {
            for &byte in buffer.iter().take(count as usize) {
                if byte == b'\n' {
                    parse_area(&line[..length]).map(|area| areas.push(area));
                    length = 0;
                } else if let Some(slot) = line.get_mut(length) {
                    (*slot, length) = (byte, length + 1);
                }
            }
        }
        libc::syscall(libc::SYS_close, file);
    }
    (!areas.is_empty()).then_some(areas)
}

fn parse_area(line: &[u8]) -> Option<Area> {
    let mut fields = line.split(|byte| b"- ".contains(byte));
    let mut address = || {
        let digit = |value: usize, byte: &u8| Some(value << 4 | char::from(*byte).to_digit(16)? as usize);
        fields.next()?.iter().try_fold(0, digit)
    };
    let (start, end) = (address()?, address()?);
    let mut fields = line.split(|byte| *byte == b' ');
    let (access, inode) = (fields.nth(1)?, fields.nth(2)?);
    // Some of the pages that the kernel keeps its clocks in cannot be read.
    let is_clocks = fields.any(|name| name.starts_with(b"[vvar"));
    (matches!(access, [b'r', _, _, b'p']) && !is_clocks).then(|| Area {
        start,
        end,
        may_be_heap: access.starts_with(b"rw") && inode == b"0",
    })
}

/// The area with that address, and all above it.
fn areas_from(address: usize) -> &'static [Area] {
    // SAFETY: the table outlives the scan.
    let areas = unsafe { AREAS.load(Relaxed).as_ref() }.map_or(&[][..], |areas| areas);
    let rest = &areas[areas.partition_point(|area| area.end <= address)..];
    if rest.first().is_some_and(|area| area.start <= address) { rest } else { &[] }
}

/// Whether a word could be the address of an object or a block.
#[inline(always)]
pub fn is_plausible(address: usize) -> bool {
    address.is_multiple_of(WORD) && (1 << 16..1 << ADDRESS_BITS).contains(&untagged(address))
}

/// Whether an allocator could have handed the address out.
pub fn may_be_heap(address: usize) -> bool {
    areas_from(untagged(address)).first().is_some_and(|area| area.may_be_heap)
}

/// As many of so many bytes as are readable.
pub fn bytes_at(address: usize, count: usize) -> &'static [u8] {
    let address = untagged(address);
    let (mut end, wanted) = (address, address.saturating_add(count));
    for area in areas_from(address) {
        if area.start > end || end >= wanted {
            break;
        }
        end = area.end;
    }
    match end.min(wanted) - address {
        0 => &[],
        // SAFETY: they are mapped, and no other thread is left to change them.
        length => unsafe { core::slice::from_raw_parts(address as *const u8, length) },
    }
}

/// As many of so many words as are readable.
pub fn words_at(address: usize, count: usize) -> &'static [usize] {
    let bytes = if is_plausible(address) { bytes_at(address, count * WORD) } else { &[] };
    // SAFETY: any bytes are a word.
    unsafe { bytes.align_to().1 }
}

pub fn try_read_word(address: usize) -> Option<usize> {
    words_at(address, 1).first().copied()
}

/// # Safety
/// A `T` is readable at that address.
#[inline(always)]
pub unsafe fn read_unchecked<T: Copy>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read_unaligned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_stops_where_the_mapping_ends() {
        let (flags, page) = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, leakscan_loader::page_size());
        // SAFETY: a new mapping, of which the second page is closed.
        let end = unsafe {
            let pages = libc::mmap(core::ptr::null_mut(), 2 * page, libc::PROT_READ, flags, -1, 0);
            libc::mprotect(pages.add(page), page, libc::PROT_NONE);
            pages as usize + page
        };
        let read = with_areas(c"/proc/self/maps", || (words_at(end - 2 * WORD, 8), try_read_word(end)));
        assert_eq!(read, Some((&[0, 0][..], None)));
    }

    #[test]
    fn the_kernels_clocks_are_not_read() {
        assert!(parse_area(b"7f00-7f20 r--p 00000000 00:00 0          [vvar]").is_none());
        assert!(parse_area(b"7f20-7f40 r-xp 00000000 00:00 0          [vdso]").is_some());
    }
}
