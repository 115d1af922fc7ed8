//! The data of the HTML page. Its sentences are those of the text report. The script adds only the figures
//! that depend on what the reader chooses.

use leakscan_analysis::{Forecast, HistoryPoint, Report, Row, file_name};
use serde::Serialize;

use super::call_tree::CallTree;
use super::details::details_page;
use super::findings::{PageFinding, page_findings};
use super::moments::{Moment, moments};
use super::prose::{Prose, Section};
use super::scopes::{Scope, scopes};
use super::verdict::{PageVerdict, page_verdict};
use crate::pages::{job, snapshots};
use crate::rate_unit::{RateUnit, has_epochs};

#[derive(Serialize)]
pub struct PageData<'a> {
    verdict: PageVerdict,
    run: Option<PageRun<'a>>,
    units: Units<'a>,
    rows: &'a [Row],
    /// None if the run is too short for a trend.
    first_judged_row: Option<usize>,
    history: &'a [HistoryPoint],
    timeline_remarks: Vec<String>,
    has_notable_peak: bool,
    limit_bytes: Option<u64>,
    forecast: Option<&'a Forecast>,
    growth_bytes_per_epoch: i64,
    scopes: Vec<Scope<'a>>,
    findings: Vec<PageFinding<'a>>,
    moments: Vec<Moment>,
    details: Vec<Section>,
    #[serde(flatten)]
    tree: CallTree<'a>,
}

/// The first trace's.
#[derive(Serialize)]
struct PageRun<'a> {
    command: String,
    host: &'a str,
    started_unix_ms: u64,
    recorder: &'a str,
    other_traces: usize,
}

#[derive(Serialize)]
struct Units<'a> {
    /// What rates are shown per, and the rows' epochs in one of those.
    rate: &'a str,
    epochs_per_rate: f64,
    /// The key of a row that says how far the job has come: `epoch`, `work` or `seconds`.
    clock: &'static str,
    work: Option<&'a str>,
}

impl<'a> PageData<'a> {
    pub fn new(report: &'a Report, with_source: bool) -> Self {
        let (prose, mut tree) = (Prose { report, with_source }, CallTree::default());
        Self {
            verdict: page_verdict(prose),
            run: report.runs.first().map(|run| PageRun {
                command: command_line(&run.command),
                host: &run.host,
                started_unix_ms: run.started_unix_ms,
                recorder: &run.recorder,
                other_traces: report.runs.len() - 1,
            }),
            units: Units::new(report),
            rows: &report.timeline,
            first_judged_row: report.judged.as_ref().map(|judged| judged.first_row),
            history: &report.history,
            timeline_remarks: job::timeline_remarks(report),
            has_notable_peak: snapshots::notable_peak(report).is_some(),
            limit_bytes: report.limit.map(|limit| limit.bytes),
            forecast: report.forecast.as_ref().filter(|it| job::forecast_sentence(report, it).is_some()),
            growth_bytes_per_epoch: report.growth.bytes_per_epoch,
            scopes: scopes(report),
            findings: page_findings(prose, &mut tree),
            moments: moments(prose, &mut tree),
            details: prose.sections(details_page(report)),
            tree,
        }
    }
}

impl<'a> Units<'a> {
    fn new(report: &'a Report) -> Self {
        let unit = RateUnit::for_report(report);
        let clock = match RateUnit::of_work(report) {
            _ if has_epochs(report) => "epoch",
            Some(_) => "work",
            None => "seconds",
        };
        let work = report.work.as_ref().map(|work| work.unit.as_str());
        Self { rate: unit.name, epochs_per_rate: unit.epochs, clock, work }
    }
}

/// In full, but for the folder of its program.
fn command_line(words: &[String]) -> String {
    let program = words.first().map(|program| file_name(program));
    program.into_iter().chain(words.iter().skip(1).map(String::as_str)).collect::<Vec<_>>().join(" ")
}
