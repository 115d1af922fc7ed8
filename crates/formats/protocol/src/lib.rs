//! What the shim and the collector share. Both come from one build, so none of it is stable.
//!
//! A host connects to the run's socket and sends a [`Hello`]. The reply carries two descriptors:
//! the [`RunPage`] that all hosts share, and the host's own [`Channel`], which is followed by its
//! rings. From then on the host writes [`BlockEvent`]s and other [`Event`]s, and keeps no descriptor.

#![no_std]

mod attach;
mod block_event;
mod chance;
mod cuda;
mod event;
mod field;
mod fixed_text;
mod frame;
pub mod futex;
mod handshake;
mod holders;
#[cfg(feature = "loom")]
pub mod model;
mod order;
mod pages;
mod size;
pub mod variables;
mod work;

#[cfg(not(feature = "loom"))]
use core::sync::atomic;

#[cfg(feature = "loom")]
use model as atomic;

pub use attach::{ATTACH_AGAIN, ATTACH_ENTRY, ATTACH_READY, AttachRequest};
pub use block_event::{BlockEvent, BlockHome};
pub use chance::{Chance, LARGE_BLOCK};
pub use cuda::{CudaChange, PinnedBlock};
pub use event::{Backing, Event, LABEL_BYTES, MAX_TEXT_BYTES, shared_object_id};
pub use fixed_text::FixedText;
pub use frame::{NativeFrame, PythonWord, SEGMENT_WORDS, StackId};
pub use handshake::{ANALYZER_NOTE, AnalyzerNote, BACKLOG, COLLECT_COMMAND, Hello, LISTENER_FD, REPLY_BYTES};
pub use holders::{
    BLOCKS_PER_GROUP, BlockGroup, COPY_NAME, HolderRequest, HolderTexts, MAX_DIMENSIONS, MAX_GROUPS,
    PackedAnswer, RequestedBlock, UNKNOWN_LENGTH, Wanted,
};
pub use leakscan_kinds::{EpochSource, HolderState, MemoryKind, NoticeKind};
pub use order::ARENA_BYTES;
pub use pages::{Channel, RunPage, RunState, Sampling, Settings};
pub use size::parse_size;
pub use work::{CELL_SOURCE_BYTES, MAX_UNITS, UNIT_BYTES, UnitCounter, WorkCounters, next_notable_count};

/// What a host can write to its ring.
pub trait RingEvent: Copy {
    /// Appends it, without waiting.
    fn write(&self, rings: leakscan_ring::RingSet) -> Result<leakscan_ring::Written, leakscan_ring::Full>;
}
