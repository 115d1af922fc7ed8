//! Matches findings against the patterns in `advice.toml`. Advice never changes a verdict or a rank.

use std::sync::LazyLock;

use leakscan_trend::constants::MIN_STEPS;
use serde::Deserialize;

use crate::span::Span;
use crate::suppressions::matches;
use crate::{Cause, Finding, Frame, HolderState, Language, Memory, Role, Shape, Stack};

const MOST_ADVICE: usize = 2;
/// The part of a finding whose stacks must match a pattern's frames.
const MATCHING_SHARE: f64 = 0.25;

static PATTERNS: LazyLock<Patterns> =
    LazyLock::new(|| toml::from_str(include_str!("advice.toml")).expect("a unit test reads advice.toml"));

#[derive(Deserialize)]
struct Patterns {
    pattern: Vec<Pattern>,
}

/// The fields are described in `advice.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Pattern {
    #[serde(default = "only_findings")]
    lists: Vec<List>,
    cause: Cause,
    memory: Option<Memory>,
    #[serde(with = "leakscan_trace::named::optional")]
    shape: Option<Shape>,
    #[serde(with = "leakscan_trace::named::optional")]
    holder: Option<HolderState>,
    held_by: Vec<String>,
    if_held_by: Vec<String>,
    frames: Vec<String>,
    not_frames: Vec<String>,
    also_frames: Vec<String>,
    when: Vec<Fact>,
    unless: Vec<Fact>,
    last: bool,
    alone: bool,
    advice: String,
}

fn only_findings() -> Vec<List> {
    vec![List::Findings]
}

/// The list of a report that a finding is in.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum List {
    Findings,
    Settled,
    Reserved,
    Registered,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Fact {
    Pool,
    Python,
    PythonLine,
    PythonJob,
    NativeHolder,
    Container,
    Lesser,
    ThreadStacks,
    OnThreads,
    ThreadsGrow,
    ManyThreads,
    ArenasLimited,
    OtherAllocator,
    Untraced,
    ThinSample,
}

pub struct Adviser<'a> {
    span: Span<'a>,
    threads_grow: bool,
}

impl<'a> Adviser<'a> {
    pub fn new(span: Span<'a>) -> Self {
        Self { span, threads_grow: span.judge(&span.job.usage_curve(|usage| usage.threads)).grows() }
    }

    pub fn on_growth(&self, finding: &Finding) -> Vec<String> {
        if finding.minor { Vec::new() } else { self.on_list(List::Findings, finding) }
    }

    pub fn on_list(&self, list: List, finding: &Finding) -> Vec<String> {
        let fitting = PATTERNS
            .pattern
            .iter()
            .filter(|pattern| pattern.lists.contains(&list) && self.fits(pattern, finding));
        // Stacks pass through many layers, and only the most specific of them is the cause.
        let mut by_frames = false;
        let fitting =
            fitting.filter(|pattern| pattern.frames.is_empty() || !std::mem::replace(&mut by_frames, true));
        let mut has_ended = false;
        let fitting = fitting.take_while(|pattern| !std::mem::replace(&mut has_ended, pattern.last));
        let fitting = fitting.enumerate().filter(|(position, pattern)| *position == 0 || !pattern.alone);
        fitting.take(MOST_ADVICE).map(|(_, pattern)| pattern.advice.clone()).collect()
    }

    fn fits(&self, pattern: &Pattern, finding: &Finding) -> bool {
        pattern.cause == finding.cause
            && pattern.memory.is_none_or(|memory| finding.memory == Some(memory))
            && pattern.shape.is_none_or(|shape| finding.shape == shape)
            && pattern
                .holder
                .is_none_or(|state| finding.holder.as_ref().is_some_and(|h| h.state == Some(state)))
            && (pattern.held_by.is_empty() || is_held_by(finding, &pattern.held_by))
            && (pattern.if_held_by.is_empty()
                || finding.holder.as_ref().is_none_or(|holder| holder.state.is_none())
                || is_held_by(finding, &pattern.if_held_by))
            && pattern.when.iter().all(|&fact| self.holds(fact, finding))
            && !pattern.unless.iter().any(|&fact| self.holds(fact, finding))
            && (pattern.frames.is_empty() || has_frames(finding, pattern))
            && (pattern.also_frames.is_empty()
                || gains_blocks_at(finding, &pattern.also_frames, self.span.first))
    }

    fn holds(&self, fact: Fact, finding: &Finding) -> bool {
        let job = self.span.job;
        let main_process = finding.processes.first().map(|&position| &job.processes[position]);
        match fact {
            Fact::Pool => finding.pool.is_some(),
            Fact::Python => finding.has_python_frames(),
            Fact::PythonLine => {
                finding.blame.as_ref().is_some_and(|frame| frame.language == Language::Python)
            }
            Fact::PythonJob => job.code.source_ids().any(|id| job.code.source_facts(id).python),
            Fact::NativeHolder => finding.holder.as_ref().is_some_and(|holder| holder.native),
            Fact::Container => finding.holder.as_ref().is_some_and(|holder| holder.container.is_some()),
            Fact::ThreadStacks => finding.thread_stacks,
            Fact::OnThreads => finding.on_threads,
            Fact::ThinSample => finding.thin_sample,
            Fact::Lesser => finding.share < 0.5,
            Fact::ThreadsGrow => self.threads_grow,
            Fact::ManyThreads => job.process_usages().any(|own_usage| {
                finding.processes.contains(&own_usage.process)
                    && own_usage.usage.iter().any(|usage| usage.threads >= 4.0)
            }),
            Fact::ArenasLimited => {
                job.summaries.iter().flat_map(|d| &d.settings).any(|name| name == "MALLOC_ARENA_MAX")
            }
            Fact::OtherAllocator => main_process.is_some_and(|process| process.allocator.is_some()),
            Fact::Untraced => main_process.is_some_and(|process| process.untraced.is_some()),
        }
    }
}

fn is_held_by(finding: &Finding, patterns: &[String]) -> bool {
    let path = finding.holder.as_ref().and_then(|holder| holder.path.as_deref());
    path.is_some_and(|path| patterns.iter().any(|pattern| matches(pattern, path)))
}

/// Whether a frame beneath the user's line matches.
fn passes_through(stack: &Stack, patterns: &[String]) -> bool {
    let hit = |frame: &Frame| {
        let name =
            format!("{}:{}", frame.file.as_ref().or(frame.module.as_ref()).map_or("", |p| p), frame.function);
        patterns.iter().any(|pattern| matches(pattern, &name))
    };
    !patterns.is_empty() && stack.frames.iter().take_while(|frame| frame.role != Role::Own).any(hit)
}

fn has_frames(finding: &Finding, pattern: &Pattern) -> bool {
    let listed = || finding.stacks.iter().filter(|stack| !stack.rest);
    let fits = |stack: &&Stack| {
        passes_through(stack, &pattern.frames) && !passes_through(stack, &pattern.not_frames)
    };
    let all: f64 = listed().map(|stack| stack.bytes_per_epoch as f64).sum();
    listed().filter(fits).map(|stack| stack.bytes_per_epoch as f64).sum::<f64>() > MATCHING_SHARE * all
}

/// One sample of a block that was in use at the last moment looks like many blocks gained. So the gain
/// must also have lasted.
fn gains_blocks_at(finding: &Finding, patterns: &[String], first_row: usize) -> bool {
    let gaining = |stack: &&Stack| stack.blocks_per_epoch > 0.5 && passes_through(stack, patterns);
    let stacks: Vec<&Stack> = finding.stacks.iter().filter(gaining).collect();
    let bytes_at = |row: usize| stacks.iter().map(|stack| stack.curve[row]).sum::<i64>();
    (first_row..finding.curve.len()).rev().take(MIN_STEPS).all(|row| bytes_at(row) > bytes_at(first_row))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_pattern_reads_and_ends_its_sentence() {
        assert!(super::PATTERNS.pattern.iter().all(|pattern| pattern.advice.ends_with('.')));
    }
}
