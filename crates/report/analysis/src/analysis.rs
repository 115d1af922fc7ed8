//! The entry points.

use leakscan_trace::Trace;

use crate::digest::{Digest, Shared};
use crate::findings::{Findings, Rate, reconciliation};
use crate::job::{Job, Span};
use crate::{
    EpochSource, Epochs, Growth, Judged, MemoryGrowth, NoticeKind, Options, Report, SCHEMA, Verdict,
};
use crate::{notices, ranks, survivors, timeline, verdict};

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
    options: &'a Options,
    shared: Shared,
    digests: Vec<Digest>,
}

impl<'a> Analysis<'a> {
    /// Starts with no trace.
    pub fn new(options: &'a Options) -> Self {
        Self { options, shared: Shared::default(), digests: Vec::new() }
    }

    /// Adds one trace of the job.
    pub fn add(&mut self, trace: &Trace) -> Result<(), AnalysisError> {
        self.digests.push(Digest::new(trace, self.digests.len(), self.options, &mut self.shared)?);
        Ok(())
    }

    /// Judges all that was added.
    pub fn finish(self) -> Report {
        let job = Job::merge(self.shared, self.digests);
        let span = job.span(self.options);
        let recorded = || job.digests.iter().flat_map(|digest| &digest.notices);
        let all_rows = (job.rows() > 1).then_some(Span { job: &job, first: 0 });
        let mut report = Report {
            schema: SCHEMA,
            complete: job.digests.iter().all(|digest| digest.complete),
            exact: job.digests.iter().all(|digest| digest.exact),
            epochs: Epochs {
                source: job.grid.source,
                count: job.grid.count,
                seconds: span.or(all_rows).map_or(0.0, |span| span.seconds() / span.epochs()),
                recorded: job.grid.recorded.clone(),
            },
            limit: ranks::limit(&job),
            oom_killed: recorded().any(|notice| notice.kind == NoticeKind::OutOfMemory),
            runs: job.digests.iter().map(|digest| digest.run.clone()).collect(),
            survivors: (self.options.all || span.is_none()).then(|| survivors::list(&job, self.options.all)),
            timeline: timeline::rows(&job),
            history: timeline::history(&job),
            ..Report::default()
        };
        let rates = match span {
            Some(span) => judge(span, self.options, &mut report),
            None => {
                report.reason = Some(verdict::too_short(&job, self.options));
                Vec::new()
            }
        };
        report.processes = ranks::processes(&job, &rates);
        report.ranks = ranks::ranks(&job, &rates, report.threshold_bytes_per_epoch as f64);
        report.notices = notices::of_report(&report, recorded().chain(&report.notices).cloned());
        report
    }
}

/// Fills in all that rests on a trend, and returns each process's part of the growth.
fn judge(span: Span, options: &Options, report: &mut Report) -> Vec<f64> {
    let findings = Findings::new(span, &options.suppressions);
    match verdict::of_span(span, &findings) {
        Ok(verdict) => report.verdict = verdict,
        Err(reason) => report.reason = Some(reason),
    }
    if report.verdict == Verdict::Growing {
        report.forecast = ranks::forecast(span, &findings.by_process);
    }
    let ((first, last), usage) = (span.ends(), &span.job.usage);
    report.judged = Some(Judged {
        warmup: first.epoch.saturating_sub(1),
        first_epoch: first.epoch,
        last_epoch: last.epoch,
        first_row: span.first,
        seconds: span.seconds(),
        start_bytes: usage[span.first].memory() as i64,
        end_bytes: usage[usage.len() - 1].memory() as i64,
        startup_bytes: usage[span.first].live as i64,
        ..Judged::default()
    });
    let epochs_an_hour = if span.seconds() > 0.0 { 3600.0 * span.epochs() / span.seconds() } else { 0.0 };
    let growth = |rate: &Rate| Growth {
        bytes_per_epoch: rate.bytes.round() as i64,
        error_bytes: rate.squared_error.sqrt().ceil() as i64,
        bytes_per_hour: (rate.bytes * epochs_an_hour).round() as i64,
        error_bytes_per_hour: (rate.squared_error.sqrt() * epochs_an_hour).ceil() as i64,
        bytes_per_unit: None,
    };
    report.growth = growth(&findings.total);
    let kinds = findings.by_memory.iter().filter(|(_, rate)| rate.bytes >= 0.5);
    report.growth_by_memory =
        kinds.map(|(&memory, rate)| MemoryGrowth { memory, growth: growth(rate) }).collect();
    report.threshold_bytes_per_epoch = span.threshold_rate().ceil() as i64;
    report.reconciliation = reconciliation(span);
    report.findings = findings.growing;
    report.common_callers = findings.common_callers;
    report.settled = findings.settled;
    report.reserved = findings.reserved;
    report.registered = findings.registered;
    report.suppressed = findings.suppressed;
    report.notices = findings.notices;
    findings.by_process
}
