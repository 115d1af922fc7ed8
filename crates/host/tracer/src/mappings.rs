//! Records the ranges that `mmap` and its family map and unmap.
//!
//! Unlike `malloc`, these may be left by a signal handler's `longjmp`. A half-written event would
//! block the ring for good, so signals wait while one is recorded.

use core::ffi::c_int;

use leakscan_protocol::{Backing, Event, MemoryKind, StackId, shared_object_id};
use libc::off_t;

use crate::real::{self, Pointer};
use crate::stacks::StackWalk;
use crate::sys::{page_size, untagged};
use crate::thread::{self, HookState};
use crate::{python, session, shared_files, sys, torch};

/// What the collector needs to know of a mapping besides its range.
#[derive(Clone, Copy)]
struct MappingSource {
    backing: Backing,
    /// The descriptor and status of a file that lives in memory.
    file: Option<(c_int, libc::stat)>,
    offset: u64,
}

impl MappingSource {
    fn with_backing(backing: Backing) -> Self {
        Self { backing, file: None, offset: 0 }
    }

    fn from_mmap_arguments(flags: c_int, fd: c_int, offset: off_t) -> Self {
        match (flags & libc::MAP_SHARED != 0, flags & libc::MAP_ANONYMOUS != 0) {
            (false, true) => return Self::with_backing(Backing::Private),
            (false, false) => return Self::with_backing(Backing::PrivateFile),
            (true, true) => return Self::with_backing(Backing::Shared),
            (true, false) => {}
        }
        match shared_files::status_of(fd) {
            (status, true) => {
                Self { backing: Backing::Shared, file: Some((fd, status)), offset: offset as u64 }
            }
            (status, _) if status.st_mode & libc::S_IFMT == libc::S_IFCHR => {
                Self::with_backing(Backing::Shared)
            }
            _ => Self::with_backing(Backing::File),
        }
    }
}

/// The stack to blame for new address space, or none if an allocator took it for its blocks.
#[inline(always)]
fn stack_to_blame(length: usize, anonymous: bool) -> Option<StackId> {
    let activity = thread::current().activity();
    let _muted = thread::mute_recording();
    let mut walk = StackWalk::from_here();
    let caller = walk.calling_module();
    let by_allocator = activity == HookState::InAllocator
        || caller.is_some_and(|module| {
            Some(module) == real::foreign_allocator()
                || torch::is_allocator(module)
                || python::owns_mapping(module, length)
        });
    match activity {
        _ if anonymous && by_allocator => None,
        // The shim's own mapping is not counted, but the collector must still learn that it replaced
        // whatever was at those addresses.
        HookState::Muted => Some(StackId::NONE),
        _ => Some(walk.intern_stack(MemoryKind::Mapping)),
    }
}

#[inline(always)]
fn record_map(address: Pointer, length: usize, source: MappingSource) {
    let (source, stack) = match stack_to_blame(length, source.backing == Backing::Private) {
        None => (MappingSource::with_backing(Backing::Allocator), StackId::NONE),
        Some(StackId::NONE) => (MappingSource::with_backing(Backing::File), StackId::NONE),
        Some(stack) => (source, stack),
    };
    let MappingSource { backing, file, offset } = source;
    let (object, object_resident) = file.map_or((0, 0), |(fd, status)| {
        shared_files::record_file(fd, &status, stack);
        (shared_object_id(status.st_dev, status.st_ino), (status.st_blocks as u64).wrapping_mul(512))
    });
    let (address, length) = (address as u64, length as u64);
    session::emit_event(&Event::Map { address, length, backing, stack, object, offset, object_resident });
}

/// Records that a range is about to be unmapped. Returns whether it did.
pub fn record_unmap(at: Pointer, length: usize) -> bool {
    let valid = session::is_tracing() && (at as usize).is_multiple_of(page_size());
    if valid {
        let _blocked = sys::BlockSignals::new();
        python::before_release();
        session::emit_event(&Event::Unmap { address: untagged(at as usize) as u64, length: length as u64 });
    }
    valid
}

/// Records that a range which was announced as unmapped is still there.
pub fn record_failed_unmap(at: Pointer) {
    session::emit_event(&Event::UnmapFailed { address: untagged(at as usize) as u64 });
}

/// Records a successful `mmap`.
#[inline(always)]
pub fn record_mmap(address: Pointer, length: usize, flags: c_int, fd: c_int, offset: off_t) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    record_map(address, length, MappingSource::from_mmap_arguments(flags, fd, offset));
}

/// Records a successful `memfd_create`. The file may be filled without ever being mapped.
#[inline(always)]
pub fn record_memfd(fd: c_int) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    if let Some(stack) = stack_to_blame(0, false).filter(|stack| *stack != StackId::NONE) {
        shared_files::record_file(fd, &shared_files::status_of(fd).0, stack);
    }
}

/// Records a successful `shmget` that may have made its segment.
#[inline(always)]
pub fn record_segment(id: c_int) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    if let Some(stack) = stack_to_blame(0, false).filter(|stack| *stack != StackId::NONE) {
        session::emit_event(&Event::SharedSegment { id: id as u64, stack });
    }
}

/// Records a successful `mremap`.
#[inline(always)]
pub fn record_mremap(from: Pointer, address: Pointer, length: usize) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    let stack = stack_to_blame(length, false).unwrap_or_default();
    session::emit_event(&Event::Remapped {
        from: untagged(from as usize) as u64,
        address: address as u64,
        length: length as u64,
        stack,
    });
}

/// Records the whole pages that a successful `sbrk` added or gave back.
#[inline(always)]
pub fn record_sbrk(old_end: Pointer, increment: isize) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    let [old, new] = [0, increment]
        .map(|change| (old_end as usize).wrapping_add_signed(change).next_multiple_of(page_size()));
    if increment > 0 {
        record_map(old as Pointer, new - old, MappingSource::with_backing(Backing::Private));
    } else {
        record_unmap(new as Pointer, old - new);
    }
}
