//! Records the ranges that `mmap` and its family map and unmap.
//!
//! Unlike `malloc`, these may be left by a signal handler's `longjmp`. A half-written event would
//! block the ring for good, so signals wait while one is recorded.

use core::ffi::c_int;

use leakscan_protocol::{Backing, Event, MemoryKind, StackId};
use libc::off_t;

use crate::arch::PAGE;
use crate::real::{self, Pointer};
use crate::stacks::StackWalk;
use crate::sys::{self, syscall};
use crate::thread::{self, HookState};
use crate::{python, session};

/// What the collector needs to know of a mapping besides its range.
#[derive(Clone, Copy)]
struct MappingSource {
    backing: Backing,
    object: u64,
    offset: u64,
    object_resident: u64,
}

impl MappingSource {
    fn with_backing(backing: Backing) -> Self {
        Self { backing, object: 0, offset: 0, object_resident: 0 }
    }

    fn from_mmap_arguments(flags: c_int, fd: c_int, offset: off_t) -> Self {
        match (flags & libc::MAP_SHARED != 0, flags & libc::MAP_ANONYMOUS != 0) {
            (false, true) => return Self::with_backing(Backing::Private),
            (false, false) => return Self::with_backing(Backing::PrivateFile),
            (true, true) => return Self::with_backing(Backing::Shared),
            (true, false) => {}
        }
        // SAFETY: the kernel fills in the status. `F_GET_SEALS` succeeds only for files that live in
        // memory.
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
            libc::S_IFCHR => Self::with_backing(Backing::Shared),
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
            Some(module) == real::foreign_allocator() || python::owns_mapping(module, length)
        });
    match activity {
        _ if anonymous && by_allocator => None,
        // The shim's own mapping is not counted, but the collector must still learn that it replaced
        // whatever was at those addresses.
        HookState::Muted => Some(StackId::NONE),
        _ => Some(walk.intern_stack(MemoryKind::Mapping).0),
    }
}

#[inline(always)]
fn record_map(address: Pointer, length: usize, source: MappingSource) {
    let (source, stack) = match stack_to_blame(length, source.backing == Backing::Private) {
        None => (MappingSource::with_backing(Backing::Allocator), StackId::NONE),
        Some(StackId::NONE) => (MappingSource::with_backing(Backing::File), StackId::NONE),
        Some(stack) => (source, stack),
    };
    let MappingSource { backing, object, offset, object_resident } = source;
    let (address, length) = (address as u64, length as u64);
    session::emit_event(&Event::Map { address, length, backing, stack, object, offset, object_resident });
}

/// Records that a range is about to be unmapped. Returns whether it did.
pub fn record_unmap(at: Pointer, length: usize) -> bool {
    let valid = session::is_tracing() && (at as usize).is_multiple_of(PAGE);
    if valid {
        let _blocked = sys::BlockSignals::new();
        python::before_release();
        session::emit_event(&Event::Unmap { address: at as u64, length: length as u64 });
    }
    valid
}

/// Records that a range which was announced as unmapped is still there.
pub fn record_failed_unmap(at: Pointer) {
    session::emit_event(&Event::UnmapFailed { address: at as u64 });
}

/// Records a successful `mmap`.
#[inline(always)]
pub fn record_mmap(address: Pointer, length: usize, flags: c_int, fd: c_int, offset: off_t) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    record_map(address, length, MappingSource::from_mmap_arguments(flags, fd, offset));
}

/// Records a successful `mremap`.
#[inline(always)]
pub fn record_mremap(from: Pointer, address: Pointer, length: usize) {
    let (_errno, _blocked) = (sys::KeepErrno::new(), sys::BlockSignals::new());
    let stack = stack_to_blame(length, false).unwrap_or_default();
    session::emit_event(&Event::Remapped {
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
        record_map(old as Pointer, new - old, MappingSource::with_backing(Backing::Private));
    } else {
        record_unmap(new as Pointer, old - new);
    }
}
