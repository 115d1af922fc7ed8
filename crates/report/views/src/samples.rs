//! A report as weighted stacks, which is all that other profilers' formats can hold.

use std::borrow::Cow;

use leakscan_analysis::{Frame, Memory, Report, Snapshot};

use crate::rate_unit::{RateUnit, has_epochs};

/// One stack and its weight.
pub struct WeightedStack<'a> {
    /// Innermost first, and never empty.
    pub frames: Cow<'a, [Frame]>,
    pub bytes: i64,
    pub blocks: i64,
    /// None for growth that is not retained.
    pub memory: Option<Memory>,
}

/// The unit of work of a job that has no epochs. Other jobs' samples are per epoch or window.
pub fn sample_unit(report: &Report) -> Option<RateUnit<'_>> {
    RateUnit::of_work(report).filter(|_| !has_epochs(report))
}

/// The growth per epoch, or per [`sample_unit`]. A finding without stacks, such as fragmentation, gets a
/// frame of its own, so that the samples add up to the job's growth.
pub fn growth_samples(report: &Report) -> Vec<WeightedStack<'_>> {
    let scale = sample_unit(report).map_or(1.0, |unit| unit.epochs);
    let mut samples = Vec::new();
    for finding in &report.findings {
        let sample = |frames, bytes: i64, blocks: f64, memory| WeightedStack {
            frames: frames_or_placeholder(frames, &finding.title),
            bytes: (bytes as f64 * scale).round() as i64,
            blocks: (blocks * scale).round() as i64,
            memory,
        };
        if finding.stacks.is_empty() {
            samples.push(sample(&[], finding.bytes_per_epoch, 0.0, finding.memory));
        }
        for stack in &finding.stacks {
            samples.push(sample(
                &stack.frames,
                stack.bytes_per_epoch,
                stack.blocks_per_epoch,
                Some(stack.memory),
            ));
        }
    }
    samples
}

/// What was alive at the end, if the report lists it.
pub fn survivor_samples(report: &Report) -> Option<Vec<WeightedStack<'_>>> {
    let samples = report.survivors.as_ref()?.iter().map(|survivor| WeightedStack {
        frames: frames_or_placeholder(&survivor.frames, "no stack"),
        bytes: survivor.bytes,
        blocks: survivor.blocks,
        memory: Some(survivor.memory),
    });
    Some(samples.collect())
}

/// Each line of a snapshot, under its largest stack. Snapshots count no blocks.
pub fn snapshot_samples(snapshot: &Snapshot) -> Vec<WeightedStack<'_>> {
    let samples = snapshot.lines.iter().map(|line| WeightedStack {
        frames: frames_or_placeholder(&line.frames, &line.title),
        bytes: line.bytes,
        blocks: 0,
        memory: line.memory,
    });
    samples.collect()
}

fn frames_or_placeholder<'a>(frames: &'a [Frame], name: &str) -> Cow<'a, [Frame]> {
    match frames {
        [] => vec![Frame { function: format!("[{name}]"), ..Frame::default() }].into(),
        _ => frames.into(),
    }
}
