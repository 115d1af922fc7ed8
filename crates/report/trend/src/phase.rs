//! Splits a curve that never falls into phases, and says which of them still go on.
//!
//! A phase is the steps of one size. The largest come first, and those that have ended are taken out,
//! so that a slow leak shows behind a cache that filled or a one-off step.

use std::ops::RangeInclusive;

use crate::constants::{COMPARABLE, MIN_STEPS, REST_AFTER_PAUSES, REST_AFTER_RISE};

/// Consecutive steps of one phase. Step `k` leads from point `k - 1` to `k`.
pub(crate) type Run = RangeInclusive<usize>;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum State {
    /// It rises in nearly every one of its latest steps.
    Continuous,
    /// It rises again and again, and the next rise is not overdue.
    Recurring,
    /// There is too little of it to be a trend, or too little after it to show that it ended.
    Undecided,
    Ended,
}

#[derive(Debug)]
pub(crate) struct Phase {
    /// Never empty.
    pub runs: Vec<Run>,
    pub bytes: f64,
    pub state: State,
}

impl Phase {
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.runs.iter().flat_map(Run::clone)
    }

    pub fn first_point(&self) -> usize {
        self.runs[0].start() - 1
    }

    pub fn last_point(&self) -> usize {
        *self.runs[self.runs.len() - 1].end()
    }
}

/// The phases, steepest first.
pub(crate) fn find_phases(epochs: &[f64], heights: &[f64]) -> Vec<Phase> {
    let change = |step: usize| heights[step] - heights[step - 1];
    let rate = |step: usize| change(step) / (epochs[step] - epochs[step - 1]);
    let (mut phases, mut left): (Vec<Phase>, Vec<usize>) = (Vec::new(), (1..heights.len()).collect());
    while let Some(steepest) =
        left.iter().map(|&step| rate(step)).reduce(f64::max).filter(|&rate| rate >= 1.0)
    {
        let rises = |step: &usize| rate(*step) * COMPARABLE >= steepest;
        let alike =
            left.chunk_by(|a, b| rises(a) == rises(b) && a + 1 == *b).filter(|steps| rises(&steps[0]));
        let runs: Vec<Run> = alike.map(|steps| steps[0]..=steps[steps.len() - 1]).collect();
        let state = state_of(epochs, &runs, &left);
        let bytes = left.extract_if(.., |step| rises(step)).map(change).sum();
        phases.push(Phase { runs, bytes, state });
    }
    phases
}

/// `counted` is the steps that no steeper phase has taken.
fn state_of(epochs: &[f64], runs: &[Run], counted: &[usize]) -> State {
    let length = |run: &Run| epochs[*run.end()] - epochs[run.start() - 1];
    let (last_point, last_run) = (epochs.len() - 1, &runs[runs.len() - 1]);
    let rest: f64 = counted.iter().filter(|&step| step > last_run.end()).map(|&k| length(&(k..=k))).sum();

    // Going back from the last step, add up how long the curve rose and how long it did not.
    let (mut rising, mut resting, mut steps) = (0.0, 0.0, 0);
    // The earliest step from which it rose nearly all the time: up to the end, and up to its last rise.
    let (mut continuous_from, mut length_of_last_rise) = (None, 0.0);
    for &step in counted.iter().rev() {
        if !runs.iter().any(|run| run.contains(&step)) {
            resting += length(&(step..=step));
            continue;
        }
        (rising, steps) = (rising + length(&(step..=step)), steps + 1);
        let allowed_rest = rising * REST_AFTER_RISE / 2.0;
        if steps >= MIN_STEPS && resting <= allowed_rest {
            continuous_from = Some(step);
        }
        if resting - rest <= allowed_rest {
            length_of_last_rise = rising;
        }
    }

    let pauses = runs.windows(2).map(|pair| epochs[*pair[1].start()] - epochs[*pair[0].end()]);
    let overdue_after = REST_AFTER_PAUSES * pauses.fold(0.0, f64::max);
    let recurs = runs.len() >= MIN_STEPS && rest <= overdue_after / 2.0;
    // A last run that outlasts all before it is a new phase, and they were one-offs.
    let is_like_the_others = runs[..runs.len() - 1].iter().any(|run| 2.0 * length(run) >= length(last_run));
    let level_steps_needed = if steps == 1 { MIN_STEPS - 1 } else { MIN_STEPS.min(last_point - 1) };
    let level_needed = overdue_after.max(length_of_last_rise * REST_AFTER_RISE);
    let has_rested = last_point - last_run.end() >= level_steps_needed
        && epochs[last_point] - epochs[*last_run.end()] >= level_needed;
    match continuous_from {
        Some(step) if step == *runs[0].start() || !(recurs && is_like_the_others) => State::Continuous,
        _ if recurs => State::Recurring,
        _ if has_rested => State::Ended,
        _ => State::Undecided,
    }
}
