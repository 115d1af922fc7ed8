//! Keeps the trace of a running job at a bounded size, so that judging it again costs the same on any day.
//!
//! A report looks at a few hundred moments of a run: where its epochs or windows begin, the peaks between
//! them, and its end. Those slices are kept, and the others are merged into the next that is. The job's state
//! at each kept slice stays exactly what it was.

mod choice;
mod merge;
mod processes;

use leakscan_trace::{Record, Trace};

use super::overview::Overview;
use crate::Options;
use crate::code::{CodeIndex, import};
use choice::Choice;
use processes::ProcessIds;

/// A trace with fewer slices is left whole.
const FEWEST_SLICES: usize = 512;
/// The latest slices are all kept. Thinning is due when there are twice as many.
const RECENT_SLICES: usize = 32;

/// A growing trace that forgets the detail of its past.
#[derive(Debug, Default)]
pub struct ThinnedTrace {
    /// What is left of it. Processes are numbered afresh as they are forgotten.
    pub trace: Trace,
    ids: ProcessIds,
}

impl ThinnedTrace {
    /// Adds the file's next record.
    pub fn add(&mut self, record: Record) {
        if let Some(record) = self.ids.translate(record, self.trace.processes.len()) {
            self.trace.add(record);
        }
    }

    /// Forgets what a report with these options would hardly look at, if enough has been added since the last time.
    pub fn thin(&mut self, options: &Options) {
        let trace = &mut self.trace;
        if trace.slices.len() < FEWEST_SLICES.max(trace.thinned.len() + 2 * RECENT_SLICES) {
            return;
        }
        let mut code = CodeIndex::default();
        let sources = import(trace, options, &mut code);
        let overview = Overview::new(trace, &sources, &code);
        let choice = Choice::new(&overview, options, trace.slices.len() - RECENT_SLICES);
        let active = merge::active_sites(trace, &choice, &sources, &code);
        merge::merge_slices(trace, &choice, active);
        self.ids.forget_unseen(trace, choice.killed);
    }
}
