//! A whole trace in memory.

mod check;
mod checked_reader;

use std::io::Read;

use crate::{Activity, Cell, LateCount, WorkCount};
use crate::{Ending, EpochCount, Exit, Holder, Location, LocationId, Module, Node, NodeId, Notice};
use crate::{NoticeKind, Peak, ProcessImage, ReadError, Record, Run, Site, Slice, Symbol, ThinnedSlice};
pub use checked_reader::CheckedReader;

/// The records of a trace, by kind. After [`read`](Self::read), every id in it indexes its table,
/// a node's caller precedes it, slices are in time order and everything is within the
/// [`limits`](crate::limits).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// What was run. Default if the file was cut before it.
    pub run: Run,
    /// Set if the job was running already.
    pub attach: Option<crate::Attach>,
    /// By [`ProcessId`](crate::ProcessId).
    pub processes: Vec<ProcessImage>,
    /// In time order, each with the number of slices that came before it.
    pub exits: Vec<(usize, Exit)>,
    /// By [`ModuleId`](crate::ModuleId).
    pub modules: Vec<Module>,
    /// By [`LocationId`].
    pub locations: Vec<Location>,
    /// By [`LocationId`]. None for Python, and where the collector did not resolve it in time.
    pub symbols: Vec<Option<Vec<Symbol>>>,
    /// By [`NodeId`].
    pub nodes: Vec<Node>,
    /// By [`SiteId`](crate::SiteId).
    pub sites: Vec<Site>,
    /// The sites of pools' threads that a stack waited for, each with that stack.
    pub waiters: Vec<(crate::SiteId, NodeId)>,
    /// In time order.
    pub slices: Vec<Slice>,
    /// By slice, for the first ones, if a reader has thinned them. No file has any.
    pub thinned: Vec<ThinnedSlice>,
    /// In time order, each with the index of the slice that follows it. In a trace that was cut, the
    /// slice after the last ones may be missing.
    pub peaks: Vec<(usize, Peak)>,
    /// Each with the index of the slice that follows it.
    pub work: Vec<(usize, WorkCount)>,
    /// Each with the index of the slice that follows it. Empty in a trace from the first release.
    pub activity: Vec<(usize, Activity)>,
    /// Each with the index of the slice that follows it.
    pub cells: Vec<(usize, Cell)>,
    /// Each with the index of the slice that follows it.
    pub late_counts: Vec<(usize, LateCount)>,
    /// In time order.
    pub epoch_counts: Vec<EpochCount>,
    /// In time order.
    pub holders: Vec<Holder>,
    /// In time order.
    pub notices: Vec<Notice>,
    /// How the file ended.
    pub ending: Ending,
}

impl Trace {
    /// Reads as much as can be trusted.
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let mut reader = CheckedReader::new(input)?;
        let mut trace = Self::default();
        while let Some(record) = reader.next_record(&trace)? {
            trace.add(record);
        }
        trace.ending = reader.ending();
        Ok(trace)
    }

    /// The collector closed the trace and no event was lost.
    pub fn is_complete(&self) -> bool {
        self.ending == Ending::Closed && self.notices.iter().all(|n| n.kind != NoticeKind::LostEvents)
    }

    /// Whether a window of time or of work may begin at this slice.
    pub fn may_be_floor(&self, slice: usize) -> bool {
        self.thinned.get(slice).is_none_or(|thinned| thinned.is_floor)
    }

    /// The locations of a stack, innermost first.
    pub fn stack(&self, innermost: Option<NodeId>) -> impl Iterator<Item = LocationId> {
        std::iter::successors(innermost, |id| self.nodes[id.index()].caller)
            .map(|id| self.nodes[id.index()].location)
    }

    /// Files a record under its kind, unchecked.
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Run(run) => self.run = run,
            Record::Attach(attach) => self.attach = Some(attach),
            Record::Process(process) => self.processes.push(process),
            Record::Exit(exit) => self.exits.push((self.slices.len(), exit)),
            Record::Module(module) => self.modules.push(module),
            Record::Location(location) => {
                self.locations.push(location);
                self.symbols.push(None);
            }
            Record::Symbols(location, symbols) => self.symbols[location.index()] = Some(symbols),
            Record::Node(node) => self.nodes.push(node),
            Record::Site(site) => self.sites.push(site),
            Record::Waiter(site, stack) => self.waiters.push((site, stack)),
            Record::Slice(slice) => self.slices.push(slice),
            Record::WorkCount(count) => self.work.push((self.slices.len(), count)),
            Record::Activity(activity) => self.activity.push((self.slices.len(), activity)),
            Record::Cell(cell) => self.cells.push((self.slices.len(), cell)),
            Record::LateCount(late) => self.late_counts.push((self.slices.len(), late)),
            Record::Peak(peak) => self.peaks.push((self.slices.len(), peak)),
            Record::EpochCount(count) => self.epoch_counts.push(count),
            Record::Holder(holder) => self.holders.push(holder),
            Record::NativeHolder(more) => {
                if let Some(holder) = self.holders.last_mut() {
                    (holder.native, holder.owner) = (true, more.owner);
                }
            }
            Record::Notice(notice) => self.notices.push(notice),
            Record::End => self.ending = Ending::Closed,
        }
    }
}
