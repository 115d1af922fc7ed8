//! Turns traces into a [`Report`], the one model that every view renders. It does no I/O.
//!
//! [`analyze`] takes the traces of one job and the reader's [`Options`]. [`Analysis`] does the same
//! one trace at a time, so that each can be dropped before the next is read. A report's JSON is the
//! output of `leakscan report --format json`, and reads back as a baseline. A [`ThinnedTrace`] keeps the
//! trace of a running job at a size that can be judged again and again.
//!
//! ```
//! use leakscan_analysis::{Options, Suppressions, Verdict, analyze};
//! use leakscan_trace::Trace;
//!
//! let options = Options { suppressions: Suppressions::parse("leak:libcuda.so\n")?, ..Options::default() };
//! let report = analyze(&[Trace::default()], &options)?;
//! assert_eq!(report.verdict, Verdict::Inconclusive);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod analysis;
mod code;
mod findings;
mod holder_lines;
mod job;
mod measured;
mod notices;
mod options;
mod ranks;
mod report;
mod snapshots;
mod span;
mod summary;
mod suppressions;
mod survivors;
mod timeline;
mod verdict;

pub use analysis::{Analysis, AnalysisError, analyze};
pub use code::file_name;
pub use holder_lines::SourceReader;
pub use options::{Options, RunPoint};
pub use report::*;
pub use summary::ThinnedTrace;
pub use suppressions::{SuppressionError, Suppressions};
pub use survivors::sum_smaller_survivors;
