//! The collector: it reads every host's ring, keeps the live set, and writes the trace.
//!
//! [`Options`] come from flags or variables. [`Recorder::create`] claims the trace file, and
//! [`Recorder::record`] then serves the run's socket until its [`Root`] process ends.
//!
//! Inside, `door` admits processes on a thread of its own, and `symbolizer` names addresses on
//! another. The caller's thread does the rest: `collector` drains each `host`, whose `ledger` keeps
//! its live blocks and mappings, and cuts slices, for which `accounts` asks the kernel.

#![deny(unsafe_code)]

mod accounts;
mod catalog;
mod collector;
mod door;
mod holders;
mod host;
mod journal;
pub mod ledger;
mod options;
mod pace;
mod recorder;
#[cfg(any(test, feature = "replay"))]
mod replay;
#[allow(unsafe_code)]
mod shared;
mod symbolizer;
mod system;
pub mod trace_file;
mod untraced;

pub use door::{listen, refuse};
pub use options::{Options, parse_interval};
pub use recorder::{Finished, Recorder, Root};
#[cfg(feature = "replay")]
pub use replay::replay;
pub use untraced::untraced_reason;
