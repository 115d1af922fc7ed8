//! The data of the HTML page: the report, with its stacks folded into one call tree. In ML code a
//! stack's frames take about 30 kB as JSON, and most of them are shared.

use std::collections::HashMap;

use leakscan_analysis::{Finding, Frame, Report, Stack, Survivor};
use serde::Serialize;

use crate::units::RateUnit;
use crate::{names, sources};

/// The survivors after these are shown as one.
const SURVIVORS: usize = 1000;
/// Lines of source on each side of a frame's own.
const CONTEXT: u32 = 2;
const LONGEST_SOURCE_LINE: usize = 240;

/// Positions in [`CallTree::frames`] and [`CallTree::nodes`].
type FrameId = usize;
type NodeId = usize;

#[derive(Serialize)]
pub struct PageData<'a> {
    /// Without stacks and survivors.
    report: Report,
    /// The unit that rates are shown per, and the epochs in one.
    pace: (&'static str, f64),
    /// One for each of the report's.
    findings: Vec<FindingPlaces<'a>>,
    survivors: Vec<PageSurvivor>,
    #[serde(flatten)]
    tree: CallTree<'a>,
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
    frame: FrameId,
    /// Numbered lines.
    source: Vec<(u32, String)>,
}

#[derive(Serialize)]
struct PageStack<'a> {
    node: Option<NodeId>,
    bytes_per_epoch: i64,
    curve: &'a [i64],
}

#[derive(Serialize)]
struct PageSurvivor {
    node: Option<NodeId>,
    bytes: i64,
}

#[derive(Default, Serialize)]
struct CallTree<'a> {
    frames: Vec<PageFrame<'a>>,
    /// Each is its caller and its frame.
    nodes: Vec<(Option<NodeId>, FrameId)>,
    #[serde(skip)]
    frame_ids: HashMap<&'a Frame, FrameId>,
    #[serde(skip)]
    node_ids: HashMap<(Option<NodeId>, FrameId), NodeId>,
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
        let findings = report.findings.iter().map(places).collect();
        let survivors = page_survivors(report.survivors.as_deref().unwrap_or_default(), &mut tree);
        let RateUnit { unit, epochs, .. } = RateUnit::for_report(report);
        Self { report: without_stacks(report), pace: (unit, epochs), findings, survivors, tree }
    }
}

impl<'a> CallTree<'a> {
    fn intern_frame(&mut self, frame: &'a Frame) -> FrameId {
        *self.frame_ids.entry(frame).or_insert_with(|| {
            self.frames.push(PageFrame { short: names::function_name(frame), frame });
            self.frames.len() - 1
        })
    }

    /// The node of the first frame, which is the innermost.
    fn intern_stack(&mut self, frames: &'a [Frame]) -> Option<NodeId> {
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
    report.survivors = None;
    let lists = [&mut report.findings, &mut report.settled, &mut report.reserved, &mut report.registered];
    for finding in lists.into_iter().flatten() {
        finding.stacks.clear();
        finding.thread.iter_mut().for_each(|thread| thread.started_by.clear());
    }
    report
}

/// Without the indentation that they share.
fn lines_around(report: &Report, frame: &Frame) -> Option<Vec<(u32, String)>> {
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
