//! The trace file, as specified in `docs/trace-format.md`.
//!
//! A trace is a sequence of [`Record`]s. [`Writer`] gathers them into checksummed chunks and
//! appends those. [`Reader`] hands them back until the file ends, however abruptly, and
//! [`Ending`] says how it did. [`Trace`] is a whole file in memory, with every id checked.
//! [`CheckedReader`] makes those checks for a caller that follows a growing file.
//!
//! ```
//! use leakscan_trace::{Ending, Record, Run, Trace, Writer};
//!
//! let mut writer = Writer::new(Vec::new())?;
//! writer.push(&Record::Run(Run::default()))?;
//! writer.push(&Record::End)?;
//! writer.flush()?;
//!
//! let trace = Trace::read(&writer.into_inner()[..])?;
//! assert_eq!(trace.ending, Ending::Closed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod chunk;
mod holder;
mod ids;
pub mod limits;
mod list;
pub mod named;
mod process;
mod reader;
mod record;
mod slice;
mod stack;
mod trace;
mod work;
mod writer;

pub use chunk::VERSION;
pub use holder::{Container, HeldObject, Holder, NativeHolder};
pub use ids::{LocationId, ModuleId, NodeId, ProcessId, SiteId};
pub use leakscan_kinds::{EpochSource, HolderState, MemoryKind, NoticeKind};
pub use process::{Exit, ExitStatus, Origin, ProcessImage, Untraced};
pub use reader::{Ending, ReadError, Reader};
pub use record::{Attach, LimitSource, MemoryLimit, Mode, Notice, Record, Run};
pub use slice::{Change, EpochCount, KernelFigures, LateCount, Marker, Peak, ProcessSlice, Slice};
pub use stack::{Location, Module, Node, Site, Symbol, Thread};
pub use trace::{CheckedReader, Trace};
pub use work::{Activity, Cell, ThinnedSlice, WorkCount, WorkTime};
pub use writer::Writer;
