//! The timeline: slices, their markers and the kernel's figures.

use serde::{Deserialize, Serialize};

use crate::{EpochSource, ProcessId, SiteId};

/// What changed in all processes since the previous slice.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Slice {
    /// When it ended.
    pub time_ns: u64,
    /// The marker that ended it, if one did. The state after this slice is where that epoch begins.
    pub marker: Option<Marker>,
    /// The processes with something new to say.
    #[serde(deserialize_with = "crate::list::bounded")]
    pub processes: Vec<ProcessSlice>,
}

/// The beginning of an epoch.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Marker {
    /// The process that marked it.
    pub process: ProcessId,
    /// Where it came from.
    #[serde(with = "crate::named")]
    pub source: EpochSource,
    /// Counts the markers of this process and source, from 1. A flood of markers is thinned, which
    /// leaves gaps.
    pub number: u64,
    /// The caller's label, or empty.
    pub label: String,
}

/// How many markers a process and source have given so far.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct EpochCount {
    /// The process that marked them.
    pub process: ProcessId,
    /// Where they came from.
    #[serde(with = "crate::named")]
    pub source: EpochSource,
    /// The number of the latest.
    pub count: u64,
}

/// One process's part of a [`Slice`].
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ProcessSlice {
    /// Which one.
    pub process: ProcessId,
    /// It begins to shut down here: `exit` was called, or Python is about to finalize. Later frees
    /// say nothing about growth.
    pub teardown: bool,
    /// The kernel's view at the end of the slice, when it was read. It is read for all living
    /// processes or for none.
    pub kernel: Option<KernelFigures>,
    /// The sites whose live memory changed, in the order of their ids.
    pub changes: Vec<Change>,
}

impl ProcessSlice {
    /// The size of its largest byte or block count, which [`limits::AMOUNT`](crate::limits::AMOUNT) bounds.
    pub fn largest_amount(&self) -> u64 {
        let kernel = self.kernel.unwrap_or_default();
        let signed = [kernel.freed_resident, kernel.copied].map(i64::unsigned_abs);
        let amounts = self.changes.iter().map(Change::largest_amount).chain(signed);
        amounts.fold(kernel.rss.max(kernel.charged).max(kernel.overhead), u64::max)
    }
}

/// The moment between two slices at which a process's live bytes were highest. It is written just
/// before the later slice, and does not alter the state that this slice builds on.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Peak {
    /// Which process.
    pub process: ProcessId,
    /// When the collector read the allocation that made the peak. That is no earlier than the last
    /// slice, and often only just before the next.
    pub time_ns: u64,
    /// Its state then, less its state after the previous slice, in the order of the sites' ids.
    /// The smallest changes are summed under the heap site that has no stack.
    pub changes: Vec<Change>,
}

/// The change in a site's live memory over one slice. Sampled blocks count by their weight.
///
/// Summing `variance_added - variance_removed` over slices gives the variance of the site's live
/// bytes. The variance of a difference between two moments is at most the sum of both fields over
/// the slices between them, and at most the sum of the variances at the two moments.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Change {
    /// Whose.
    pub site: SiteId,
    /// Bytes in use. Mappings and large blocks count by their resident part.
    pub bytes: i64,
    /// Blocks.
    pub blocks: i64,
    /// Bytes that are reserved but not resident, and so not in `bytes`.
    pub untouched: i64,
    /// The sampling variance, in bytes squared, of blocks born in the slice and alive at its end.
    pub variance_added: u64,
    /// The sampling variance of blocks born before the slice and freed in it.
    pub variance_removed: u64,
}

impl Change {
    /// The size of its largest byte or block count, which [`limits::AMOUNT`](crate::limits::AMOUNT) bounds.
    pub fn largest_amount(&self) -> u64 {
        self.bytes.unsigned_abs().max(self.blocks.unsigned_abs()).max(self.untouched.unsigned_abs())
    }
}

/// The kernel's view of a process, in bytes, without leakscan's own memory.
///
/// Summed over the living processes, `charged` = live bytes + `overhead` + `freed_resident` +
/// `copied` + what is unattributed. One process's terms may be negative, and each may be off by a
/// constant, so only the growth of their sums is meaningful.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct KernelFigures {
    /// Its resident set, with file pages and with shared pages in full.
    pub rss: u64,
    /// Its share of the memory that the kernel cannot drop: anonymous, shared and swapped pages.
    pub charged: u64,
    /// The allocator's headers and rounding on live blocks.
    pub overhead: u64,
    /// The resident part of the allocator's regions, less live bytes and `overhead`. Its sampling
    /// error is that of the live heap and Python bytes, with the opposite sign.
    pub freed_resident: i64,
    /// Its term in the run's copy-on-write total. Earlier releases made it negative for a parent.
    pub copied: i64,
    /// Its threads.
    pub threads: u32,
}

/// Says that `copied` in the next slice's [`KernelFigures`], and so that part of `charged`, is of an earlier
/// moment. The other figures are fresh.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct LateCount {
    /// That moment.
    pub counted_ns: u64,
    /// The most bytes that all processes can have copied since, if the kernel's counters set a limit.
    pub at_most: Option<u64>,
}
