//! Metrics in Prometheus's text format, as described in `docs/running-jobs.md`.

use std::collections::HashMap;

use leakscan_analysis::{Frame, Named, Report, Verdict};
use prometheus::{Error, GaugeVec, Opts, Registry, TextEncoder};

use crate::{escape, names};

/// Each set of labels is a series that the server stores, so there are no more lines than this,
const MOST_LINES: usize = 20;
/// of which so many are chosen for their growth, and the rest for their size.
const MOST_GROWING_LINES: usize = 10;
const LONGEST_LABEL: usize = 256;
const LINE_LABELS: [&str; 3] = ["file", "line", "function"];

type LineLabels = [String; 3];

/// The metrics of a job. Each also gets `labels`, and it is an error if one of those has a name that is invalid
/// or taken. A figure that is not known is left out.
pub fn render_prometheus(report: &Report, labels: &[(String, String)]) -> Result<String, Error> {
    let (registry, shared) = (Registry::new(), labels.iter().cloned().collect::<HashMap<_, _>>());
    let gauges = |name: &str, help: &str, own_labels: &[&str]| -> Result<GaugeVec, Error> {
        if let Some(taken) = own_labels.iter().find(|&&own| shared.contains_key(own)) {
            return Err(Error::Msg(format!("the label {taken} is taken")));
        }
        let options = Opts::new(name, help).namespace("leakscan").const_labels(shared.clone());
        let gauges = GaugeVec::new(options, own_labels)?;
        registry.register(Box::new(gauges.clone())).map(|()| gauges)
    };

    for (name, help, value) in job_figures(report) {
        if let Some(value) = value {
            gauges(name, help, &[])?.with_label_values::<&str>(&[]).set(value);
        }
    }
    let verdicts = gauges("verdict", "1 for the current verdict, and 0 for the others.", &["verdict"])?;
    for verdict in Verdict::ALL {
        verdicts.with_label_values(&[verdict.name()]).set(flag(report.verdict == *verdict));
    }
    let sizes = gauges("line_bytes", "What a line of code holds.", &LINE_LABELS)?;
    let rates = gauges("line_growth_bytes_per_second", "How fast a line of code grows.", &LINE_LABELS)?;
    for line in lines(report) {
        sizes.with_label_values(&line.labels).set(line.bytes as f64);
        line.bytes_per_second.into_iter().for_each(|rate| rates.with_label_values(&line.labels).set(rate));
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn job_figures(report: &Report) -> [(&'static str, &'static str, Option<f64>); 12] {
    let last_record = |run: &leakscan_analysis::Run| (run.started_unix_ms as f64 / 1e3 + run.seconds).round();
    let current = report.runs.iter().filter(|run| run.running == report.running);
    [
        (
            "growing",
            "1 if the verdict is growing. 0 does not mean stable; see leakscan_verdict.",
            Some(flag(report.verdict == Verdict::Growing)),
        ),
        ("running", "1 while the job is being recorded.", Some(flag(report.running))),
        ("complete", "1 once the job has ended with all of it recorded.", Some(flag(report.complete))),
        ("killed", "1 if a signal ended the job.", Some(flag(report.killed.is_some()))),
        ("memory_bytes", "The memory that the job holds.", report.end.as_ref().map(|end| end.bytes as f64)),
        ("peak_bytes", "The most that it has held.", report.peak.as_ref().map(|peak| peak.bytes as f64)),
        ("limit_bytes", "The memory that it may use.", report.limit.map(|limit| limit.bytes as f64)),
        ("limit_used_ratio", "The part of its limit that the fullest machine holds.", report.limit_used),
        (
            "growth_bytes_per_second",
            "The growth that has been shown so far.",
            report.end.as_ref().map(|_| per_second(report, report.growth.bytes_per_epoch)),
        ),
        (
            "seconds_to_limit",
            "The time until a growing job reaches its limit.",
            report.forecast.as_ref().map(|forecast| forecast.seconds_left),
        ),
        (
            "last_record_timestamp_seconds",
            "When the trace that is furthest behind was last written.",
            current.map(last_record).reduce(f64::min),
        ),
        ("traces", "The traces that these figures cover.", Some(report.runs.len() as f64)),
    ]
}

struct Line {
    labels: LineLabels,
    bytes: i64,
    /// None unless it grows.
    bytes_per_second: Option<f64>,
}

/// The lines that grow most, and then the largest. Those that would have the same labels are one.
fn lines(report: &Report) -> Vec<Line> {
    let mut lines = Vec::<Line>::new();
    for finding in report.findings.iter().take(MOST_GROWING_LINES) {
        let line = line_with(&mut lines, line_labels(finding.blame.as_ref(), &finding.title));
        line.bytes = line.bytes.saturating_add(finding.curve.last().copied().unwrap_or(0));
        *line.bytes_per_second.get_or_insert(0.0) += per_second(report, finding.bytes_per_epoch);
    }
    // A curve ends where the last epoch began, so these sizes are newer.
    let mut largest = Vec::<Line>::new();
    for held in report.end.iter().flat_map(|end| &end.lines).filter(|held| !held.rest) {
        let line = line_with(&mut largest, line_labels(held.blame.as_ref(), &held.title));
        line.bytes = line.bytes.saturating_add(held.bytes);
    }
    for Line { labels, bytes, .. } in largest {
        line_with(&mut lines, labels).bytes = bytes;
    }
    lines.truncate(MOST_LINES);
    lines
}

fn line_with(lines: &mut Vec<Line>, labels: LineLabels) -> &mut Line {
    let position = lines.iter().position(|line| line.labels == labels).unwrap_or_else(|| {
        lines.push(Line { labels, bytes: 0, bytes_per_second: None });
        lines.len() - 1
    });
    &mut lines[position]
}

/// Memory that has no line, such as what is freed but resident, has its title for a function.
fn line_labels(blame: Option<&Frame>, title: &str) -> LineLabels {
    let Some(frame) = blame else { return ["", "", title].map(label_value) };
    let file = frame.file.as_deref().or(frame.module.as_deref()).unwrap_or_default();
    let line = frame.line.map(|line| line.to_string()).unwrap_or_default();
    [file, &line, &names::function_name(frame)].map(label_value)
}

/// The format has an escape for a new line, but none for other control characters.
fn label_value(text: &str) -> String {
    let lines: Vec<String> = text.split('\n').map(escape::for_terminal).collect();
    names::truncate_text(&lines.join("\n"), LONGEST_LABEL)
}

fn per_second(report: &Report, bytes_per_epoch: i64) -> f64 {
    let seconds = report.epochs.seconds;
    if seconds > 0.0 { (1e3 * bytes_per_epoch as f64 / seconds).round() / 1e3 } else { 0.0 }
}

fn flag(is_set: bool) -> f64 {
    f64::from(u8::from(is_set))
}
