//! The entry points.

use leakscan_trace::Trace;

use crate::findings::{Findings, Rate, reconciliation};
use crate::holder_lines::{self, SourceReader};
use crate::job::Job;
use crate::span::{Span, large_rise};
use crate::summary::{JobTables, TraceSummary, Usage};
use crate::{
    EpochSource, Epochs, Growth, Judged, Killed, Memory, MemoryGrowth, Notice, NoticeKind, Options, Report,
    SCHEMA, Verdict, Work,
};
use crate::{measured, notices, ranks, snapshots, survivors, timeline, verdict};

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
    /// [`Options::from`] and [`Options::to`] leave nothing of the run.
    #[error("--from and --to leave nothing of this run, which has {epochs} epochs in {seconds:.1} s")]
    EmptyRange {
        /// The epochs that the run began.
        epochs: u64,
        /// Its length.
        seconds: f64,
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

/// A report in the making. It keeps a summary of each trace, and not the trace.
#[derive(Debug)]
pub struct Analysis<'a> {
    options: &'a Options,
    tables: JobTables,
    summaries: Vec<TraceSummary>,
}

impl<'a> Analysis<'a> {
    /// Starts with no trace.
    pub fn new(options: &'a Options) -> Self {
        Self { options, tables: JobTables::default(), summaries: Vec::new() }
    }

    /// Adds one trace of the job.
    pub fn add(&mut self, trace: &Trace) -> Result<(), AnalysisError> {
        self.summaries.push(TraceSummary::new(trace, self.summaries.len(), self.options, &mut self.tables)?);
        Ok(())
    }

    /// Judges all that was added.
    pub fn finish(self) -> Report {
        self.finish_with_sources(&|_, _| None)
    }

    /// The same, with the source code at hand in which to find the lines that fill each holder.
    pub fn finish_with_sources(self, read: SourceReader) -> Report {
        let job = Job::merge(self.tables, self.summaries);
        let span = Span::of(&job, self.options);
        let recorded = || job.summaries.iter().flat_map(|summary| &summary.notices);
        let mut report = Report {
            schema: SCHEMA,
            complete: job.summaries.iter().all(|summary| summary.complete),
            running: job.is_running(),
            exact: job.summaries.iter().all(|summary| summary.exact),
            epochs: Epochs {
                source: job.grid.source(),
                count: job.grid.count,
                seconds: 0.0,
                recorded: job.grid.recorded.clone(),
            },
            work: job.grid.unit.as_ref().map(|unit| Work {
                unit: unit.name.clone(),
                count: unit.count,
                per_epoch: 0.0,
            }),
            unrecorded_memory: unrecorded_memory(&job),
            limit: ranks::limit(&job),
            limit_used: ranks::limit_used(&job),
            oom_killed: job.has_notice(NoticeKind::OutOfMemory),
            peak: snapshots::peak(&job),
            end: snapshots::end(&job),
            runs: job.summaries.iter().map(|summary| summary.run.clone()).collect(),
            survivors: (self.options.all || span.is_none()).then(|| survivors::list(&job, self.options)),
            timeline: timeline::rows(&job),
            history: timeline::history(&job),
            ..Report::default()
        };
        let rates = match span {
            Some(span) => judge(span, self.options, &mut report),
            None => {
                report.reason = Some(verdict::too_short(&job, self.options));
                if job.rows() > 1 {
                    set_epoch_length(Span { job: &job, first: 0 }, &mut report);
                }
                Vec::new()
            }
        };
        crate::findings::holder::date_looks(&mut report);
        holder_lines::fill_in(&mut report, &job.code, read);
        report.killed = killed(&job, &report);
        report.processes = ranks::processes(&job, &rates);
        report.ranks = ranks::ranks(&job, &rates, report.threshold_bytes_per_epoch as f64);
        report.notices =
            notices::of_report(&report, recorded().chain(&report.notices).cloned(), self.options.all);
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
    let (usage, trend) = (&span.job.usage, span.judge(&span.job.usage_curve(Usage::memory)));
    report.threshold_bytes_per_epoch = span.threshold_rate().ceil() as i64;
    let span = if options.warmup.is_none() { span.without_warm_up(&trend) } else { span };
    set_epoch_length(span, report);
    if report.verdict == Verdict::Growing {
        let noise = findings.growing.iter().map(|found| found.noise_bytes as f64).fold(0.0, f64::hypot);
        let net: Vec<f64> =
            findings.by_process.iter().map(|rate| rate * (1.0 - findings.replaced_share)).collect();
        report.forecast = ranks::forecast(span, &net, noise / findings.total.bytes);
    }
    let (first, last) = span.ends();
    report.judged = Some(Judged {
        warmup: first.epoch.saturating_sub(1),
        first_epoch: first.epoch,
        last_epoch: last.epoch,
        first_row: span.first,
        seconds: span.seconds(),
        start_bytes: usage[span.first].memory() as i64,
        end_bytes: usage[usage.len() - 1].memory() as i64,
        startup_bytes: usage[span.first].live as i64,
        noise_bytes: if usage[span.first].live > 0.0 { findings.noise } else { trend.noise }.ceil() as i64,
        scatter_bytes: trend.scatter.max(findings.peak_scatter).ceil() as i64,
    });
    let epochs_an_hour = if report.epochs.seconds > 0.0 { 3600.0 / report.epochs.seconds } else { 0.0 };
    let per_unit = |bytes: f64| {
        Some(span.work_per_epoch())
            .filter(|&units| units > 0.0)
            .map(|units| (100.0 * bytes / units).round() / 100.0)
    };
    let growth = |rate: &Rate| Growth {
        bytes_per_epoch: rate.bytes.round() as i64,
        error_bytes: rate.squared_error.sqrt().ceil() as i64,
        bytes_per_hour: (rate.bytes * epochs_an_hour).round() as i64,
        error_bytes_per_hour: (rate.squared_error.sqrt() * epochs_an_hour).ceil() as i64,
        bytes_per_unit: per_unit(rate.bytes),
    };
    report.growth = growth(&findings.total);
    let kinds = findings.by_memory.iter().filter(|(_, rate)| rate.bytes >= 0.5);
    report.growth_by_memory =
        kinds.map(|(&memory, rate)| MemoryGrowth { memory, growth: growth(rate) }).collect();
    report.reconciliation = reconciliation(span);
    report.findings = findings.growing;
    report.common_callers = findings.common_callers;
    report.settled = findings.settled;
    report.reserved = findings.reserved;
    report.registered = findings.registered;
    report.registered_growth = growth(&findings.registered_total);
    report.suppressed = findings.suppressed;
    report.notices = findings.notices;
    report.measured = Some(measured::measure(span, findings.phase, report));
    if span.lacks_copies() {
        let text = "What forked workers copied was not counted up to the end, so the growth may be higher."
            .to_owned();
        report.notices.push(Notice { kind: NoticeKind::Information, text });
        report.complete = false;
    }
    for finding in [&mut report.findings, &mut report.reserved, &mut report.registered].into_iter().flatten()
    {
        finding.bytes_per_unit = per_unit(finding.bytes_per_epoch as f64);
    }
    findings.by_process
}

/// The collector stores these two settings only when they are off.
fn unrecorded_memory(job: &Job) -> Vec<Memory> {
    let is_off =
        |setting| job.summaries.iter().flat_map(|summary| &summary.settings).any(|name| name == setting);
    let switches = [("LEAKSCAN_INJECT", Memory::Python), ("LEAKSCAN_CUDA", Memory::Pinned)];
    switches.into_iter().filter_map(|(setting, memory)| is_off(setting).then_some(memory)).collect()
}

fn set_epoch_length(span: Span, report: &mut Report) {
    report.epochs.seconds = span.seconds_per_epoch();
    report.work.iter_mut().for_each(|work| work.per_epoch = span.work_per_epoch());
}

fn killed(job: &Job, report: &Report) -> Option<Killed> {
    let killed = job.summaries.iter().find_map(|summary| summary.killed)?;
    // With no trend to go by, a job that died near its peak may have been on its way up.
    let (peak, end) = (report.peak.as_ref()?.bytes as f64, report.end.as_ref()?.bytes as f64);
    let rising = match report.judged {
        Some(_) => report.verdict != Verdict::Stable,
        None => peak - end < large_rise(peak),
    };
    Some(Killed { rising, ..killed })
}
