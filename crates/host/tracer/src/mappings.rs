//! Records the ranges that `mmap` and its family map and unmap.
//!
//! Unlike `malloc`, these may be left by a signal handler's `longjmp`. A half-written event would
//! block the ring for good, so signals wait while one is recorded.

use core::ffi::c_int;

use leakscan_protocol::{Backing, Event, MemoryKind, StackId};
use libc::off_t;

use crate::arch::PAGE;
use crate::real::{self, Pointer};
use crate::stacks::Walk;
use crate::sys::{self, syscall};
use crate::thread::{self, Activity};
use crate::{python, session};

/// What the collector needs to know of a mapping besides its range.
#[derive(Clone, Copy)]
struct Source {
    backing: Backing,
    object: u64,
    offset: u64,
    object_resident: u64,
}

impl Source {
    fn plain(backing: Backing) -> Self {
        Self { backing, object: 0, offset: 0, object_resident: 0 }
    }

    fn of(flags: c_int, fd: c_int, offset: off_t) -> Self {
        match (flags & libc::MAP_SHARED != 0, flags & libc::MAP_ANONYMOUS != 0) {
            (false, true) => return Self::plain(Backing::Private),
            (false, false) => return Self::plain(Backing::PrivateFile),
            (true, true) => return Self::plain(Backing::Shared),
            (true, false) => {}
        }
        // SAFETY: the kernel fills in the status. Only files in memory know of seals.
        let (status, in_memory) = unsafe {
            let mut status = core::mem::zeroed::<libc::stat>();
            syscall!(SYS_fstat, fd, &raw mut status);
            (status, syscall!(SYS_fcntl, fd, libc::F_GET_SEALS) >= 0)
        };
        match status.st_mode & libc::S_IFMT {
            libc::S_IFREG if in_memory => Self {
                backing: Backing::Shared,
                object: StackId(status.st_dev).extend(status.st_ino.rotate_left(32)).0,
                offset: offset as u64,
                object_resident: status.st_blocks as u64 * 512,
            },
            libc::S_IFCHR => Self::plain(Backing::Shared),
            _ => Self::plain(Backing::File),
        }
    }
}

/// The stack to blame for new address space, or none if an allocator took it for its blocks.
#[inline(always)]
fn owner(length: usize, anonymous: bool) -> Option<StackId> {
    let activity = thread::current().activity();
    let _muted = thread::mute();
    let mut walk = Walk::here();
    let caller = walk.caller();
    let by_allocator = activity == Activity::InAllocator
        || caller.is_some_and(|module| {
            Some(module) == real::foreign_allocator() || python::owns_mapping(module, length)
        });
    match activity {
        _ if anonymous && by_allocator => None,
        // It is left out, but still replaces what was there.
        Activity::Muted => Some(StackId::NONE),
        _ => Some(walk.intern(MemoryKind::Mapping).0),
    }
}

#[inline(always)]
fn record_map(address: Pointer, length: usize, source: Source) {
    let (source, stack) = match owner(length, source.backing == Backing::Private) {
        None => (Source::plain(Backing::Allocator), StackId::NONE),
        Some(StackId::NONE) => (Source::plain(Backing::File), StackId::NONE),
        Some(stack) => (source, stack),
    };
    let Source { backing, object, offset, object_resident } = source;
    let (address, length) = (address as u64, length as u64);
    session::emit(&Event::Map { address, length, backing, stack, object, offset, object_resident });
}

/// Records that a range is about to be unmapped. Returns whether it did.
pub fn announce_unmap(at: Pointer, length: usize) -> bool {
    let valid = session::is_tracing() && (at as usize).is_multiple_of(PAGE);
    if valid {
        let _blocked = sys::BlockSignals::new();
        python::before_release();
        session::emit(&Event::Unmap { address: at as u64, length: length as u64 });
    }
    valid
}

/// Records that a range which was announced as unmapped is still there.
pub fn record_failed_unmap(at: Pointer) {
    session::emit(&Event::UnmapFailed { address: at as u64 });
}

/// Records a successful `mmap`.
#[inline(always)]
pub fn record_mmap(address: Pointer, length: usize, flags: c_int, fd: c_int, offset: off_t) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    record_map(address, length, Source::of(flags, fd, offset));
}

/// Records a successful `mremap`.
#[inline(always)]
pub fn record_mremap(from: Pointer, address: Pointer, length: usize) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    let stack = owner(length, false).unwrap_or_default();
    session::emit(&Event::Remapped {
        from: from as u64,
        address: address as u64,
        length: length as u64,
        stack,
    });
}

/// Records the whole pages that a successful `sbrk` added or gave back.
#[inline(always)]
pub fn record_sbrk(old_end: Pointer, increment: isize) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    let [old, new] =
        [0, increment].map(|change| (old_end as usize).wrapping_add_signed(change).next_multiple_of(PAGE));
    if increment > 0 {
        record_map(old as Pointer, new - old, Source::plain(Backing::Private));
    } else {
        announce_unmap(new as Pointer, old - new);
    }
}
