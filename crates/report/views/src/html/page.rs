//! The data of the HTML page: the report, with its stacks folded into one call tree. In ML code a
//! stack's frames take about 30 kB as JSON, and most of them are shared.

use std::collections::HashMap;

use leakscan_analysis::{Finding, Frame, Report, Stack, Survivor};
use serde::Serialize;

use crate::document::Entry;
use crate::pages::{job, snapshots};
use crate::rate_unit::RateUnit;
use crate::units::format_work;
use crate::{names, sources};

/// The findings after these are shown as one.
const FINDINGS: usize = 200;
const SNAPSHOT_LINES: usize = 50;
/// The survivors after these are shown as one.
const SURVIVORS: usize = 1000;
/// Lines of source on each side of a frame's own.
const CONTEXT: u32 = 2;
const LONGEST_SOURCE_LINE: usize = 240;

/// Positions in [`CallTree::frames`] and [`CallTree::nodes`].
type FrameIndex = usize;
type NodeIndex = usize;

#[derive(Serialize)]
pub struct PageData<'a> {
    /// Without stacks, survivors and snapshots, and with the largest findings only.
    report: Report,
    /// The unit that rates are shown per: its name, its words in a sentence, and the epochs in one.
    rate_unit: (&'a str, String, f64),
    phrases: Phrases,
    /// The last moment and the peak.
    snapshots: Vec<PageSnapshot>,
    /// How many findings were left out, and their growth.
    omitted: (usize, i64),
    /// One for each of the report's.
    findings: Vec<FindingPlaces<'a>>,
    survivors: Vec<PageSurvivor>,
    #[serde(flatten)]
    tree: CallTree<'a>,
}

/// Words that the page shares with the text report.
#[derive(Serialize)]
struct Phrases {
    death: Option<String>,
    peak: Option<String>,
    work: Option<String>,
    /// The job's growth per unit of work, where the page's rates are per epoch.
    growth_per_work: Option<String>,
    forecast_position: Option<String>,
}

#[derive(Serialize)]
struct PageSnapshot {
    heading: String,
    /// Each is a place, its line of source and its size.
    lines: Vec<[String; 3]>,
    on_first_screen: bool,
}

#[derive(Serialize)]
struct FindingPlaces<'a> {
    blame: Option<Quotation>,
    allocated: Option<Quotation>,
    starter: Option<Quotation>,
    stacks: Vec<PageStack<'a>>,
}

#[derive(Serialize)]
struct Quotation {
    frame: FrameIndex,
    /// Numbered lines.
    source: Vec<(u32, String)>,
}

#[derive(Serialize)]
struct PageStack<'a> {
    node: Option<NodeIndex>,
    bytes_per_epoch: i64,
    curve: &'a [i64],
}

#[derive(Serialize)]
struct PageSurvivor {
    node: Option<NodeIndex>,
    bytes: i64,
}

#[derive(Default, Serialize)]
struct CallTree<'a> {
    frames: Vec<PageFrame<'a>>,
    /// Each is its caller and its frame.
    nodes: Vec<(Option<NodeIndex>, FrameIndex)>,
    #[serde(skip)]
    frame_ids: HashMap<&'a Frame, FrameIndex>,
    #[serde(skip)]
    node_ids: HashMap<(Option<NodeIndex>, FrameIndex), NodeIndex>,
}

#[derive(Serialize)]
struct PageFrame<'a> {
    short: String,
    #[serde(flatten)]
    frame: &'a Frame,
}

impl<'a> PageData<'a> {
    pub fn new(report: &'a Report, with_source: bool) -> Self {
        let mut tree = CallTree::default();
        let places = |finding: &'a Finding| {
            let stack = |stack: &'a Stack| PageStack {
                node: tree.intern_stack(&stack.frames),
                bytes_per_epoch: stack.bytes_per_epoch,
                curve: &stack.curve,
            };
            let stacks = finding.stacks.iter().map(stack).collect();
            let mut quote = |frame: &'a Frame| Quotation {
                frame: tree.intern_frame(frame),
                source: with_source.then(|| lines_around(report, frame)).flatten().unwrap_or_default(),
            };
            FindingPlaces {
                blame: finding.blame.as_ref().map(&mut quote),
                allocated: finding.allocated.as_ref().map(&mut quote),
                starter: finding.thread.as_ref().and_then(|thread| thread.starter.as_ref()).map(&mut quote),
                stacks,
            }
        };
        let (shown, omitted) = report.findings.split_at(report.findings.len().min(FINDINGS));
        let findings = shown.iter().map(places).collect();
        let survivors = page_survivors(report.survivors.as_deref().unwrap_or_default(), &mut tree);
        let unit = RateUnit::for_report(report);
        let entries = [
            (snapshots::end_entry(report, SNAPSHOT_LINES), report.killed.is_some()),
            (snapshots::peak_entry(report, SNAPSHOT_LINES), false),
        ];
        let snapshots = entries.into_iter().filter_map(|(entry, on_first_screen)| {
            Some(PageSnapshot::new(entry?, on_first_screen, with_source))
        });
        Self {
            report: without_stacks(report),
            rate_unit: (unit.name, unit.in_words(), unit.epochs),
            phrases: Phrases::new(report),
            snapshots: snapshots.collect(),
            omitted: (
                omitted.len(),
                omitted.iter().map(|finding| finding.bytes_per_epoch).fold(0, i64::saturating_add),
            ),
            findings,
            survivors,
            tree,
        }
    }
}

impl Phrases {
    fn new(report: &Report) -> Self {
        Self {
            death: snapshots::death_sentence(report),
            peak: snapshots::peak_sentence(report),
            work: report.work.as_ref().map(format_work),
            growth_per_work: RateUnit::secondary(report)
                .map(|unit| unit.format_rate(report.growth.bytes_per_epoch)),
            forecast_position: report
                .forecast
                .as_ref()
                .and_then(|forecast| job::forecast_position(report, forecast)),
        }
    }
}

impl PageSnapshot {
    fn new(entry: Entry, on_first_screen: bool, with_source: bool) -> Self {
        let lines = entry.facts.into_iter().map(|fact| {
            let code = if with_source {
                names::truncate_text(&fact.code, LONGEST_SOURCE_LINE)
            } else {
                String::new()
            };
            [fact.subject + &fact.remark, code, fact.label]
        });
        let heading = format!("Held {}: {}", entry.tag, entry.figures.join(", ").trim_end_matches(':'));
        Self { heading, lines: lines.collect(), on_first_screen }
    }
}

impl<'a> CallTree<'a> {
    fn intern_frame(&mut self, frame: &'a Frame) -> FrameIndex {
        *self.frame_ids.entry(frame).or_insert_with(|| {
            self.frames.push(PageFrame { short: names::function_name(frame), frame });
            self.frames.len() - 1
        })
    }

    /// The node of the first frame, which is the innermost.
    fn intern_stack(&mut self, frames: &'a [Frame]) -> Option<NodeIndex> {
        frames.iter().rev().fold(None, |caller, frame| {
            let node = (caller, self.intern_frame(frame));
            Some(*self.node_ids.entry(node).or_insert_with(|| {
                self.nodes.push(node);
                self.nodes.len() - 1
            }))
        })
    }
}

fn page_survivors<'a>(all: &'a [Survivor], tree: &mut CallTree<'a>) -> Vec<PageSurvivor> {
    let (largest, rest) = all.split_at(all.len().min(SURVIVORS));
    let rest = rest.iter().map(|survivor| survivor.bytes).reduce(i64::saturating_add);
    (largest
        .iter()
        .map(|survivor| PageSurvivor { node: tree.intern_stack(&survivor.frames), bytes: survivor.bytes }))
    .chain(rest.map(|bytes| PageSurvivor { node: None, bytes }))
    .collect()
}

fn without_stacks(report: &Report) -> Report {
    let mut report = report.clone();
    (report.survivors, report.peak, report.end) = (None, None, None);
    report.findings.truncate(FINDINGS);
    let lists = [&mut report.findings, &mut report.settled, &mut report.reserved, &mut report.registered];
    for finding in lists.into_iter().flatten() {
        finding.stacks.clear();
        finding.thread.iter_mut().for_each(|thread| thread.started_by.clear());
    }
    report
}

/// Without the indentation that they share.
fn lines_around(report: &Report, frame: &Frame) -> Option<Vec<(u32, String)>> {
    if let Some(source) = &frame.source {
        return Some(vec![(
            frame.line.unwrap_or(1),
            names::truncate_text(source.trim(), LONGEST_SOURCE_LINE),
        )]);
    }
    let line = frame.line?;
    let text = sources::read_source_file(report, frame)?;
    let lines: Vec<(u32, String)> = ((1..).zip(text.lines()))
        .filter(|(number, _)| line.abs_diff(*number) <= CONTEXT)
        .map(|(number, text)| (number, text.trim_end().replace('\t', "    ")))
        .collect();
    let indentation = |text: &str| text.find(|letter| letter != ' ');
    let shared = lines.iter().filter_map(|(_, text)| indentation(text)).min()?;
    let shown = |text: &str| names::truncate_text(text.get(shared..).unwrap_or(""), LONGEST_SOURCE_LINE);
    Some(lines.iter().map(|(number, text)| (*number, shown(text))).collect())
}
