//! The entry points.

use leakscan_trace::Trace;

use crate::{EpochSource, Options, Report};

/// Why the traces cannot be read as asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AnalysisError {
    /// [`Options::epochs`] names a source that gave no marker.
    #[error("no epochs were recorded from '{wanted}'; this trace has: {recorded}")]
    NoSuchEpochs {
        /// The source asked for.
        wanted: EpochSource,
        /// The sources that can be used, separated by commas.
        recorded: String,
    },
}

/// Reports on the traces of one job: one trace, or one for each node or rank.
pub fn analyze(traces: &[Trace], options: &Options) -> Result<Report, AnalysisError> {
    let mut analysis = Analysis::new(options);
    for trace in traces {
        analysis.add(trace)?;
    }
    Ok(analysis.finish())
}

/// A report in the making. It keeps a digest of each trace, and not the trace.
#[derive(Debug)]
pub struct Analysis<'a> {
    _options: &'a Options,
}

impl<'a> Analysis<'a> {
    /// Starts with no trace.
    pub fn new(options: &'a Options) -> Self {
        Self { _options: options }
    }

    /// Adds one trace of the job.
    pub fn add(&mut self, _trace: &Trace) -> Result<(), AnalysisError> {
        Ok(())
    }

    /// Judges all that was added.
    pub fn finish(self) -> Report {
        Report::default()
    }
}
