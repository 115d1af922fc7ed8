//! The collector: it reads every host's ring, keeps the live set, and writes the trace.
//!
//! [`RecordingOptions`] come from flags or variables. [`Recorder::create`] claims the trace file, and
//! [`Recorder::record`] then serves the run's socket until its [`Root`] process ends.
//!
//! Inside, `listener` admits processes on a thread of its own, and `symbolizer` names addresses on
//! another. The caller's thread does the rest. `collector` is the main loop, which reads the ring of
//! each `host` into its `live_set`. To end a slice, `measurement` asks the kernel what is resident,
//! `interner` gives ids to the stacks that changed, and `trace_writer` appends the records.

#![deny(unsafe_code)]

mod arch;
mod attachment;
mod collector;
mod holders;
mod host;
mod interner;
mod listener;
pub mod live_set;
mod measurement;
mod options;
mod recorder;
#[cfg(any(test, feature = "replay"))]
mod replay;
#[allow(unsafe_code)]
mod shared_memory;
mod slice_timer;
mod symbolizer;
mod system;
pub mod trace_file;
mod trace_writer;
mod untraced;

pub use attachment::{AttachedJob, Orders, Remote};
pub use collector::Root;
pub use holders::replica::serve as scan_idle_process;
pub use holders::requests::{LookReply, request_look};
pub use listener::{listen, refuse};
pub use options::{RecordingOptions, parse_interval};
pub use recorder::{Finished, Recorder};
#[cfg(feature = "replay")]
pub use replay::replay;
pub use untraced::untraced_reason;
