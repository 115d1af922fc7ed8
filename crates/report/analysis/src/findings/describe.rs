//! Turns a group into a finding.

use std::collections::BTreeMap;

use leakscan_trace::MemoryKind;
use leakscan_trend::Trend;

use super::groups::{Group, Owner};
use super::holder;
use super::retained::settled_rise;
use crate::code::{CodeIndex, FrameId, SourceId, allocating_frame, file_name};
use crate::job::Quantity;
use crate::span::Span;
use crate::summary::Delta;
use crate::{Cause, Finding, Frame, Language, Memory, Shape, Stack, Thread};

/// The stacks listed in a report are shared out by growth, within these bounds for each finding.
const STACKS: f64 = 300.0;
const STACKS_EACH: (usize, usize) = (3, 100);

pub struct Describer<'a> {
    pub span: Span<'a>,
}

/// A source and its part of a rate.
#[derive(Clone, Copy)]
struct Part {
    source: SourceId,
    bytes: f64,
    blocks: f64,
}

impl Describer<'_> {
    /// `share` is its part of the job's growth.
    pub fn finding(&self, group: &Group, share: f64) -> Finding {
        let listed = ((share * STACKS) as usize).clamp(STACKS_EACH.0, STACKS_EACH.1);
        self.describe(group, &group.trend, listed)
    }

    /// For what is not growth, the stacks are ranked by their rise since the first row.
    pub fn settled(&self, group: &Group) -> Finding {
        let since_start = Span { first: 0, ..self.span }.mean(&group.curve);
        let mut finding = self.describe(group, &since_start, STACKS_EACH.0);
        finding
            .stacks
            .iter_mut()
            .for_each(|stack| (stack.bytes_per_epoch, stack.blocks_per_epoch) = (0, 0.0));
        let rise = settled_rise(self.span, group);
        let full = group.curve.bytes.iter().position(|bytes| bytes - group.curve.bytes[0] >= 0.95 * rise);
        Finding {
            bytes_per_epoch: 0,
            error_bytes: 0,
            noise_bytes: 0,
            blocks_per_epoch: None,
            shape: if group.trend.ended.iter().chain(&group.trend.undecided).any(|rise| rise.steps == 1)
                && group.trend.shape != Shape::LevelledOff
            {
                Shape::Step
            } else {
                Shape::LevelledOff
            },
            rise_bytes: rise.round() as i64,
            settled_at_epoch: full.map(|row| self.span.job.grid.rows[row].epoch),
            ..finding
        }
    }

    pub fn by_memory(&self, group: &Group) -> BTreeMap<Memory, f64> {
        self.kinds(&self.parts(group, &group.trend))
    }

    pub fn by_source(&self, group: &Group) -> impl Iterator<Item = (SourceId, f64)> {
        self.parts(group, &group.trend).into_iter().map(|part| (part.source, part.bytes))
    }

    pub fn by_process(&self, group: &Group) -> Vec<(usize, f64)> {
        let mut rates = BTreeMap::<usize, f64>::new();
        for delta in group.sources.iter().flat_map(|&source| self.span.job.deltas(source)) {
            *rates.entry(delta.process as usize).or_default() += rate(delta, &group.trend, group.quantity);
        }
        rates.into_iter().collect()
    }

    /// Largest first.
    fn parts(&self, group: &Group, trend: &Trend) -> Vec<Part> {
        let sum = |source, quantity: Quantity| {
            self.span.job.deltas(source).iter().map(|d| rate(d, trend, quantity)).sum()
        };
        let part =
            |&source| Part { source, bytes: sum(source, group.quantity), blocks: sum(source, |a| a.blocks) };
        let mut parts: Vec<Part> = group.sources.iter().map(part).collect();
        parts.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
        parts
    }

    fn kind(&self, part: &Part) -> Memory {
        self.span.job.code.source(part.source).kind().unwrap_or(Memory::Pinned)
    }

    fn kinds(&self, parts: &[Part]) -> BTreeMap<Memory, f64> {
        let mut rates = BTreeMap::<Memory, f64>::new();
        parts.iter().for_each(|part| *rates.entry(self.kind(part)).or_default() += part.bytes);
        rates
    }

    fn main_kind(&self, parts: &[Part]) -> Memory {
        self.kinds(parts)
            .into_iter()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(kind, _)| kind)
            .unwrap_or_default()
    }

    fn describe(&self, group: &Group, trend: &Trend, listed: usize) -> Finding {
        let (job, parts) = (self.span.job, self.parts(group, trend));
        // The blocks that carry the bytes, and not the small objects that come with each.
        let like_largest = |part: &&Part| part.bytes * parts[0].blocks * 16.0 >= parts[0].bytes * part.blocks;
        let carriers = parts.iter().filter(|part| part.bytes > 0.0).filter(like_largest);
        let (bytes, blocks) =
            carriers.fold((0.0, 0.0), |sum, part| (sum.0 + part.bytes, sum.1 + part.blocks));
        let (bytes, blocks) = match bytes >= 0.8 * trend.rate && bytes <= 1.2 * trend.rate {
            true => (bytes, blocks),
            false => (trend.rate, parts.iter().map(|part| part.blocks).sum()),
        };
        // A far smaller stack of the same line may be kept by something else. One whose block has since
        // been reallocated from another stack still counts.
        let gained = |part: &Part| -> f64 {
            job.deltas(part.source).iter().map(|delta| rate(delta, trend, group.quantity).max(0.0)).sum()
        };
        let largest_stacks = parts.iter().filter(|part| gained(part) * 16.0 >= parts[0].bytes);
        let mut finding = Finding {
            cause: Cause::Retained,
            memory: Some(self.main_kind(&parts)),
            bytes_per_epoch: trend.rate.round() as i64,
            error_bytes: trend.error.ceil() as i64,
            noise_bytes: trend.noise.ceil() as i64,
            shape: trend.shape,
            blocks_per_epoch: Some(rounded_blocks(blocks)),
            block_bytes: (blocks > 0.005 || blocks * self.span.epochs() >= 1.0)
                .then(|| (bytes / blocks).round() as i64),
            rise_bytes: group.curve.rise_from(self.span.first).round() as i64,
            holder: holder::of_largest(
                largest_stacks.filter_map(|part| job.changes.holders.get(&part.source)),
            ),
            curve: group.curve.rounded(),
            ..Finding::default()
        };
        name(&mut finding, &group.key.owner, parts[0].source, &job.code);
        if group.key.owner == Owner::Many {
            finding.title =
                format!("{} small stacks together", parts.iter().filter(|p| p.bytes > 0.0).count());
        }
        finding.stacks = self.stacks(group, &parts, listed, finding.blame.as_ref());
        finding
    }

    fn stacks(&self, group: &Group, parts: &[Part], most: usize, blame: Option<&Frame>) -> Vec<Stack> {
        let code = &self.span.job.code;
        let stack = |parts: &[Part], frames, rest| Stack {
            bytes_per_epoch: parts.iter().map(|part| part.bytes).sum::<f64>().round() as i64,
            frames,
            memory: self.main_kind(parts),
            blocks_per_epoch: rounded_blocks(parts.iter().map(|part| part.blocks).sum()),
            rest,
            curve: self.span.job.curve(parts.iter().map(|part| part.source), group.quantity).rounded(),
        };
        let (listed, others) =
            parts.split_at(parts.iter().take(most).take_while(|p| p.bytes >= 0.5).count().max(1));
        let whole = |part: &[Part]| stack(part, code.frames(code.source(part[0].source).call), false);
        let mut stacks: Vec<Stack> = listed.chunks(1).map(whole).collect();
        // A line's smaller stacks are drawn beneath the same callers as its largest.
        let outer = stacks[0].frames.iter().skip_while(|frame| Some(*frame) != blame).cloned().collect();
        stacks.extend(Some(stack(others, outer, true)).filter(|rest| rest.bytes_per_epoch != 0));
        stacks
    }
}

/// Gives a finding the title and the frames that name its owner. `largest` is its largest source.
pub fn name(finding: &mut Finding, owner: &Owner, largest: SourceId, code: &CodeIndex) {
    let (source, facts) = (code.source(largest), code.source_facts(largest));
    let frame = |id: Option<FrameId>| id.map(|id| code.frame(id).clone());
    finding.thread_stacks = source.memory == MemoryKind::ThreadStack;
    finding.on_threads = source.thread.is_some() && !source.is_waited_for;
    match owner {
        Owner::Line(_) => {
            finding.blame = frame(facts.blame());
            finding.allocated = allocating_frame(largest, code).cloned();
            finding.title = finding.blame.as_ref().map_or("unknown code".to_owned(), place);
            let worker = source.thread.as_ref().filter(|_| source.is_waited_for);
            finding.waits_for = worker.map(|(name, _)| name.clone());
        }
        Owner::Pool(module) => {
            finding.blame = frame(source.pool);
            finding.pool = Some(file_name(module).to_owned());
            finding.title = format!("memory pool of {}", file_name(module));
        }
        Owner::Thread(name, _) => {
            let started_by = source.thread.as_ref().and_then(|thread| thread.1);
            let starter = frame(code.stack_facts(started_by).blame());
            let origin = starter.as_ref().map(|frame| format!(", started at {}", place(frame)));
            finding.blame = frame(facts.blame());
            finding.title = format!("thread {name}{}", origin.unwrap_or_default());
            finding.thread =
                Some(Thread { name: name.clone(), starter, started_by: code.frames(started_by) });
        }
        Owner::Many => {}
    }
}

fn rate(delta: &Delta, trend: &Trend, quantity: Quantity) -> f64 {
    trend.weight(delta.row as usize) * quantity(&delta.amount)
}

/// To hundredths, or finely enough to give the period of a block that comes rarely.
fn rounded_blocks(per_epoch: f64) -> f64 {
    let scale = if per_epoch.abs() < 1.0 { 1e6 } else { 100.0 };
    (per_epoch * scale).round() / scale + 0.0
}

/// Such as `train.py:52 in batches`.
pub fn place(frame: &Frame) -> String {
    let function = match frame.language {
        Language::Native => leakscan_symbols::shorten(&frame.function),
        Language::Python => frame.function.clone(),
    };
    match (&frame.file, frame.line, &frame.module) {
        (Some(file), Some(line), _) => format!("{}:{line} in {function}", file_name(file)),
        (_, _, Some(module)) if !function.contains("+0x") => format!("{function} in {}", file_name(module)),
        _ => function,
    }
}
