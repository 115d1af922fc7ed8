//! Sorts the groups of live memory by what they do.

use leakscan_growth::Shape;

use super::crosscheck::{Handover, ask_the_kernel, handovers};
use super::groups::{Group, Key, Owner, by_key, partition};
use crate::code::SourceId;
use crate::digest::Usage;
use crate::job::{BYTES, Curve, Span, UNTOUCHED};
use crate::{EpochSource, Memory, RuleUse, Suppressed, Suppressions};

/// Findings beyond this many are summed into one.
const MOST_FINDINGS: usize = 50;
/// Fewer small lines than this are separate one-offs, even if they happen one after another.
const MANY_LINES: usize = 5;
/// What is not growth is worth a mention from this size on.
const NOTABLE: f64 = (1 << 20) as f64;

/// Each list is largest first.
pub struct Retained {
    pub growing: Vec<Group>,
    pub settled: Vec<Group>,
    pub reserved: Vec<Group>,
    pub registered: Vec<Group>,
    pub handovers: Vec<Handover>,
    /// Each group's rule and rate.
    suppressed: Vec<(u32, f64)>,
    /// The sum of all that has a shape, suppressed or not, growth or not.
    pub explained: Curve,
}

impl Retained {
    pub fn judge(span: Span) -> Self {
        let mut all = Self {
            growing: Vec::new(),
            settled: Vec::new(),
            reserved: Vec::new(),
            registered: Vec::new(),
            handovers: Vec::new(),
            suppressed: Vec::new(),
            explained: Curve::exact(vec![0.0; span.job.rows()]),
        };
        let mut still = Vec::new();
        for (key, sources) in by_key(span.job) {
            all.note_reserved(span, &key, &sources);
            let group = Group::judge(span, key, sources, BYTES);
            let group = hidden_by_noise(span, &group).unwrap_or(group);
            let grows = group.trend.rate >= 1.0;
            match (group.key.memory, group.key.rule) {
                (None, rule) => all.registered.extend((grows && rule.is_none()).then_some(group)),
                (_, Some(rule)) => {
                    all.explained.add(&group.curve, 1.0);
                    all.suppressed.push((rule, group.trend.rate));
                }
                _ if group.key.import => all.explained.add(&group.curve, 1.0),
                _ if grows => all.growing.push(group),
                _ => still.push(group),
            }
        }
        all.handovers = handovers(span, &mut all.growing, &still);
        ask_the_kernel(span, &mut all.growing, &mut still);
        for list in [&mut all.growing, &mut all.reserved, &mut all.registered] {
            list.sort_by(|a, b| b.trend.rate.total_cmp(&a.trend.rate));
        }

        let mut small: Vec<Group> = still.extract_if(.., |group| may_be_one_of_many(span, group)).collect();
        small.extend(all.growing.drain(all.growing.len().min(MOST_FINDINGS)..));
        match sum_of_small(span, &small) {
            Some(sum) => all.growing.push(sum),
            None => still.extend(small),
        }
        still.into_iter().for_each(|group| all.note_settled(span, group));
        all.growing.iter().for_each(|group| all.explained.add(&group.curve, 1.0));
        all.settled.sort_by(|a, b| settled_rise(span, b).total_cmp(&settled_rise(span, a)));
        all
    }

    fn note_reserved(&mut self, span: Span, key: &Key, sources: &[SourceId]) {
        let reserves = |&id: &_| span.job.deltas(id).iter().any(|delta| delta.amount.untouched > 0.0);
        if key.memory.is_some() && key.rule.is_none() && !key.import && sources.iter().any(reserves) {
            let group = Group::judge(span, key.clone(), sources.to_vec(), UNTOUCHED);
            self.reserved.extend((group.trend.rate * span.epochs() >= notable(span)).then_some(group));
        }
    }

    fn note_settled(&mut self, span: Span, group: Group) {
        if group.trend.shape != Shape::Flat {
            self.explained.add(&group.curve, 1.0);
        }
        if settled_rise(span, &group) >= notable(span) {
            self.settled.push(group);
        }
    }

    pub fn suppressed(&self, span: Span, rules: &Suppressions) -> Option<Suppressed> {
        let mut suppressed = Suppressed::default();
        for (position, rule) in rules.rules().enumerate() {
            let rates =
                self.suppressed.iter().filter(|group| group.0 as usize == position).map(|group| group.1);
            let bytes_per_epoch = rates.sum::<f64>().round() as i64;
            suppressed.bytes_per_epoch = suppressed.bytes_per_epoch.saturating_add(bytes_per_epoch);
            if span.job.catalog.rule_matched(position) {
                suppressed.used.push(RuleUse { rule, bytes_per_epoch });
            } else {
                suppressed.unused.push(rule);
            }
        }
        rules.rules().next().map(|_| suppressed)
    }

    /// Whether memory that no finding explains rose in every step, and by enough to matter.
    pub fn suspicious(&self, span: Span) -> bool {
        let after_start_up = Span { first: span.first.max(1), ..span };
        [|usage: &Usage| usage.live, Usage::memory].into_iter().any(|figure| {
            let mut rest = span.job.usage_curve(figure);
            rest.add(&self.explained, -1.0);
            rest.rise_from(after_start_up.first) >= span.threshold()
                && after_start_up.steps_above(&rest, span.threshold_rate() / 4.0) == after_start_up.steps()
        })
    }
}

fn notable(span: Span) -> f64 {
    span.threshold().max(NOTABLE)
}

/// How far a group that does not grow has risen since the first row, and stayed.
pub fn settled_rise(span: Span, group: &Group) -> f64 {
    let from = group.trend.settled_at.unwrap_or(span.first);
    let mut sizes = group.curve.bytes[from..].to_vec();
    sizes.sort_by(f64::total_cmp);
    let rise = sizes[sizes.len() / 2] - group.curve.bytes[0];
    if rise > 3.0 * group.curve.variance[0].max(0.0).sqrt() { rise } else { 0.0 }
}

/// Whether it moves too little to be judged alone, or to drown out others in a sum. A large step
/// counts too, except in windows of time, where steps at many lines are the stages of a script.
fn may_be_one_of_many(span: Span, group: &Group) -> bool {
    let judged = || group.curve.bytes[span.first..].iter().copied();
    let range = judged().fold(f64::MIN, f64::max) - judged().fold(f64::MAX, f64::min);
    let noise = 3.0 * group.curve.variance[span.first].max(0.0).sqrt();
    (range <= span.threshold().max(noise) && settled_rise(span, group) < notable(span))
        || (group.trend.shape == Shape::Step && span.job.grid.source != EpochSource::Time)
}

/// All of a framework's work lies beneath one line, whose swings can hide a leak. This finds the
/// parts that grow, unless the rest shrinks as they do, which is memory changing hands.
fn hidden_by_noise(span: Span, line: &Group) -> Option<Group> {
    if line.trend.grows() || line.sources.len() < 2 {
        return None;
    }
    let (mut growing, mut rest) = (Vec::new(), Vec::new());
    for (_, sources) in partition(line.sources.iter().copied(), |id| span.job.catalog.source_gist(id).beneath)
    {
        let rate = span.judge(&span.job.curve(sources.iter().copied(), BYTES)).rate;
        if rate >= span.threshold_rate() / 10.0 { &mut growing } else { &mut rest }.extend(sources);
    }
    let part = Group::judge(span, line.key.clone(), growing, BYTES);
    let shrinking = span.judge(&span.job.curve(rest, |amount| -amount.bytes));
    (part.trend.grows() && shrinking.rate < part.trend.rate / 2.0).then_some(part)
}

/// The sum of the small groups, if many of them grow together.
fn sum_of_small(span: Span, small: &[Group]) -> Option<Group> {
    let key = Key { owner: Owner::Many, memory: Some(Memory::Heap), rule: None, import: false };
    let sources = small.iter().flat_map(|group| group.sources.iter().copied()).collect();
    let sum = Group::judge(span, key, sources, BYTES);
    let rates = || small.iter().map(|group| sum.trend.rate_of(&group.curve.bytes));
    let spread =
        rates().filter(|&rate| rate > 0.0).count() >= MANY_LINES && rates().all(|r| r < sum.trend.rate / 2.0);
    let matters = sum.trend.rate >= span.threshold_rate() / 4.0;
    let overflow = small.iter().any(|group| group.trend.grows());
    ((overflow && sum.trend.grows()) || (spread && matters)).then_some(sum)
}
