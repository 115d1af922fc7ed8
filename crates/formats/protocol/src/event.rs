//! What a host tells the collector. A release is written before the real call and an allocation
//! after it, so that the ring's order is right even when another thread reuses the address.

use leakscan_ring::{Full, RingSet, Written};

use crate::field::{Field, field_enum};
use crate::{CudaChange, EpochSource, MemoryKind, NoticeKind, RingEvent, StackId};

/// The most that the byte strings of one event may hold together.
pub const MAX_TEXT_BYTES: usize = 60 << 10;
/// The most of a marker's label that is recorded.
pub const LABEL_BYTES: usize = 4096;

/// The id of a shared-memory file in [`Event::Map`].
pub fn shared_object_id(device: u64, inode: u64) -> u64 {
    StackId(device).extend(inode.rotate_left(32)).0
}

field_enum! {
    /// What kind of memory a mapping is.
    Backing {
        /// Anonymous private pages.
        Private,
        /// A file, whose pages are copied when written. Only the copies count.
        PrivateFile,
        /// Shared memory.
        Shared,
        /// A file, whose pages the kernel can drop.
        File,
        /// A region that the allocator or CPython carves blocks from.
        Allocator,
    }
}

macro_rules! events {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {
        /// Any record of a ring but a [`BlockEvent`](crate::BlockEvent).
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Event<'a> {
            $($(#[$doc])* $name { $($(#[$field_doc])* $field: $type,)* },)*
        }

        enum Tag { $($name,)* }

        impl RingEvent for Event<'_> {
            #[inline(never)]
            fn write(&self, rings: RingSet) -> Result<Written, Full> {
                match self {
                    $(Self::$name { $($field),* } => {
                        let words = 0 $(+ $field.words())*;
                        rings.try_write(self.order(), Tag::$name as u64, words, |body| { $($field.write(body);)* })
                    })*
                }
            }
        }

        impl<'a> Event<'a> {
            /// Decodes a record. None if no host would write it as an event of this type.
            pub fn read(tag: u64, mut body: &'a [u64]) -> Option<Self> {
                $(if tag == Tag::$name as u64 {
                    let event = Self::$name { $($field: Field::read(&mut body)?,)* };
                    return body.is_empty().then_some(event);
                })*
                None
            }
        }
    };
}

events! {
    /// The first event: memory that is leakscan's and not the host's.
    Joined {
        /// The address and length of each of the shim's tables.
        own_memory: &'a [u64],
        /// Where the channel is mapped.
        channel: u64,
        /// The shim's own module, whose frames are left out.
        own_module: u16,
    }
    /// Defines a module's index.
    Module {
        /// The index.
        index: u16,
        /// What the loader added to its addresses.
        bias: u64,
        /// Its GNU build id.
        build_id: &'a [u8],
        /// The loader's name for it. Empty for the main program.
        name: &'a [u8],
    }
    /// Defines a Python code object.
    PythonCode {
        /// Its id in [`PythonWord`](crate::PythonWord)s.
        id: u64,
        /// The interpreter's minor version.
        minor: u8,
        /// `co_firstlineno`.
        first_line: u32,
        /// Its name, in UTF-8.
        name: &'a [u8],
        /// Its file, in UTF-8.
        file: &'a [u8],
        /// Its line table.
        lines: &'a [u8],
    }
    /// Defines a native or Python stack as an earlier one plus some inner frames. It may be sent again.
    Segment {
        /// The new stack.
        id: StackId,
        /// Its outer part.
        outer: StackId,
        /// The words, outermost first.
        words: &'a [u64],
    }
    /// Defines the stack id that allocations carry. It may be sent again.
    Stack {
        /// The new id.
        id: StackId,
        /// What its blocks are.
        memory: MemoryKind,
        /// Its native frames: a segment.
        native: StackId,
        /// Its Python frames: a segment.
        python: StackId,
        /// The [`Event::Stack`] that started the thread. None for the main thread.
        creator: StackId,
        /// The thread's name.
        thread: &'a [u8],
    }
    /// Defines an id that an [`Event::Stack`] of a pool's thread has in place of its creator. It may be sent again.
    Waiter {
        /// The new id.
        id: StackId,
        /// The [`Event::Stack`] that started the pool's thread.
        creator: StackId,
        /// The native frames of the thread that waits for it, outermost first.
        native: &'a [u64],
        /// Its Python frames.
        python: &'a [u64],
    }
    /// A thread whose stack was mapped has ended.
    ThreadEnded {
        /// Its `pthread_t`.
        thread: u64,
        /// Where its stack is.
        address: u64,
        /// The stack's length.
        length: u64,
        /// How much of the stack's top it keeps until it is joined or detached. Zero if it began detached.
        kept: u64,
    }
    /// A thread is about to be joined or detached.
    ThreadReleased {
        /// Its `pthread_t`.
        thread: u64,
    }
    /// `realloc` is about to release a block, but may fail.
    Resize {
        /// Its address.
        address: u64,
    }
    /// That `realloc` failed, and its block is still there.
    ResizeFailed {
        /// Its address.
        address: u64,
    }
    /// A range was mapped, replacing whatever was there.
    Map {
        /// Its address.
        address: u64,
        /// The length asked for.
        length: u64,
        /// What kind of memory it is.
        backing: Backing,
        /// The stack that made the call.
        stack: StackId,
        /// An id of the shared-memory file that is the same in every process, or 0.
        object: u64,
        /// The offset in that file.
        offset: u64,
        /// The bytes that the file had in memory.
        object_resident: u64,
    }
    /// A range is about to be unmapped or remapped.
    Unmap {
        /// Its address.
        address: u64,
        /// Its length.
        length: u64,
    }
    /// That call failed, and its range is still there.
    UnmapFailed {
        /// Its address.
        address: u64,
    }
    /// `mremap` moved or resized a range.
    Remapped {
        /// Where it was.
        from: u64,
        /// Where it is.
        address: u64,
        /// Its new length.
        length: u64,
        /// The stack that made the call.
        stack: StackId,
    }
    /// A file that lives in memory was made or mapped.
    SharedFile {
        /// Its device.
        device: u64,
        /// Its inode.
        inode: u64,
        /// The host's descriptor for it.
        descriptor: u32,
        /// Its length.
        length: u64,
        /// When it was last changed, since 1970.
        changed_ns: u64,
        /// The stack that made the call.
        stack: StackId,
        /// Its path, or empty.
        name: &'a [u8],
    }
    /// A System V segment may have been made.
    SharedSegment {
        /// Its id.
        id: u64,
        /// The stack that made the call.
        stack: StackId,
    }
    /// A CUDA call succeeded. Even a release is written after its call.
    Cuda {
        /// The order of the calls. A release applies only to blocks with a lower number.
        serial: u64,
        /// What it did.
        change: CudaChange,
    }
    /// An epoch begins.
    Marker {
        /// Where the marker comes from.
        source: EpochSource,
        /// The number for the collector to acknowledge, or 0 if the host does not wait.
        ticket: u32,
        /// The caller's label.
        label: &'a [u8],
    }
    /// The host waits until all before this is in the file.
    Flush {
        /// The number for the collector to acknowledge.
        ticket: u32,
    }
    /// Python is about to finalize.
    Teardown {
        /// The number for the collector to acknowledge, or 0 if the host does not wait.
        ticket: u32,
    }
    /// The process is exiting.
    Exiting {
        /// Its exit code.
        code: u8,
        /// The number for the collector to acknowledge, or 0 if the host does not wait.
        ticket: u32,
    }
    /// This process or a child of it runs a program, which the shim may be unable to follow.
    Executing {
        /// The process that runs it, as the host numbers it.
        pid: u32,
        /// Whether its environment still has the preload and the run's address.
        environment_kept: bool,
        /// The program's file.
        path: &'a [u8],
    }
    /// The host has copied itself, as its [`HolderRequest`](crate::HolderRequest) asked.
    Snapshot {
        /// The copy's number.
        number: u32,
        /// The copy's pid, as the host numbers it.
        pid: u32,
        /// The `errno` of a copy that could not be made, or 0.
        error: u32,
        /// How long the host stood still.
        pause_ns: u64,
        /// Whether the host has a Python interpreter.
        has_python: bool,
        /// The calling thread's instruction pointer, stack pointer and callee-saved registers.
        registers: &'a [u64],
    }
    /// Something for the report to say.
    Notice {
        /// What it means for the figures.
        kind: NoticeKind,
        /// A sentence.
        text: &'a [u8],
    }
    /// A unit of work is done. Only some are written: see [`WorkCounters`](crate::WorkCounters).
    Work {
        /// The index of its counter.
        unit: u8,
        /// The count that it made.
        count: u64,
        /// The number for the collector to acknowledge, or 0 if the host does not wait.
        ticket: u32,
    }
    /// A piece of the source of the next [`Event::Cell`], all of which may not fit in one event.
    CellSource {
        /// The piece.
        text: &'a [u8],
    }
    /// A notebook's cell is about to run.
    Cell {
        /// Its execution count.
        number: u64,
        /// The file name that its frames have.
        file: &'a [u8],
        /// The notebook's id for it.
        id: &'a [u8],
    }
}
