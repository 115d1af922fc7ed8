//! Sorts the groups of live memory by what they do.

use leakscan_trend::constants::{COMPARABLE, PAGE_NOISE_BYTES, SMALL_BYTES};

use super::groups::{Group, Key, by_key, explain, partition};
use crate::code::SourceId;
use crate::job::{BYTES, Curve, UNTOUCHED};
use crate::span::Span;
use crate::{Memory, RuleUse, Suppressed, Suppressions};

pub struct Retained {
    pub growing: Vec<Group>,
    /// The lines that do not grow.
    pub level: Vec<Group>,
    pub reserved: Vec<Group>,
    pub registered: Vec<Group>,
    /// Each group's rule and rate.
    suppressed: Vec<(u32, f64)>,
    /// The sum of what is no part of the job's growth: suppressed lines, late imports and `earlier`.
    pub excused: Curve,
    /// The memory from before an attach, unless ever more processes bring some along.
    pub earlier: Option<Curve>,
}

impl Retained {
    pub fn judge(span: Span) -> Self {
        let nothing = Curve::exact(vec![0.0; span.job.rows()]);
        let mut all = Self {
            growing: Vec::new(),
            level: Vec::new(),
            reserved: Vec::new(),
            registered: Vec::new(),
            suppressed: Vec::new(),
            excused: nothing.clone(),
            earlier: None,
        };
        for (key, sources) in by_key(span.job) {
            all.note_reserved(span, &key, &sources);
            let group = Group::judge(span, key, sources, BYTES);
            let group =
                hidden_by_noise(span, &group).or_else(|| in_its_own_cell(span, &group)).unwrap_or(group);
            let grows = group.trend.rate >= 1.0;
            match (group.key.memory, group.key.rule) {
                (None, rule) => all.registered.extend((grows && rule.is_none()).then_some(group)),
                (_, Some(rule)) => {
                    all.excused.add(&group.curve, 1.0);
                    all.suppressed.push((rule, group.trend.rate));
                }
                _ if group.key.import => all.excused.add(&group.curve, 1.0),
                _ if grows => all.growing.push(group),
                (Some(Memory::Earlier), _) => {
                    all.excused.add(&group.curve, 1.0);
                    all.earlier = Some(group.curve);
                }
                _ => all.level.push(group),
            }
        }

        // The job also grows if its lines only do so together, or take turns. A line that creeps may
        // still take its turn with a large step.
        let creeping = all.growing.extract_if(.., |group| !span.matters(&group.trend) && has_stepped(group));
        let mut rest: Vec<Group> = creeping.chain(all.level.drain(..)).collect();
        let mut sum = nothing;
        rest.iter().for_each(|group| sum.add(&group.curve, 1.0));
        let remainder = span.judge(&sum);
        if span.matters(&remainder) {
            all.growing.extend(explain(span, &remainder, &mut rest));
        }
        all.growing.extend(rest.extract_if(.., |group| group.trend.rate >= 1.0));
        all.level = rest;
        all
    }

    fn note_reserved(&mut self, span: Span, key: &Key, sources: &[SourceId]) {
        let reserves = |&id: &_| span.job.deltas(id).iter().any(|delta| delta.amount.untouched > 0.0);
        if key.memory.is_some() && key.rule.is_none() && !key.import && sources.iter().any(reserves) {
            let group = Group::judge(span, key.clone(), sources.to_vec(), UNTOUCHED);
            self.reserved.extend((span.rise_of(&group.trend) >= span.large_rise()).then_some(group));
        }
    }

    /// A curve of the whole job, less the lines that grow and those that are excused.
    pub fn take_from(&self, mut curve: Curve) -> Curve {
        curve.add(&self.excused, -1.0);
        self.growing.iter().for_each(|group| curve.add(&group.curve, -1.0));
        curve
    }

    /// The same, also less the lines that rose by a notable amount and were shown to have stopped.
    pub fn take_all_explained_from(&self, curve: Curve) -> Curve {
        let mut curve = self.take_from(curve);
        self.level.iter().filter(|group| has_settled(group)).for_each(|group| curve.add(&group.curve, -1.0));
        curve
    }

    /// The sum of the lines that neither grow nor have settled.
    pub fn unexplained_live(&self, span: Span) -> Curve {
        let lines = self.level.iter().filter(|group| !has_settled(group));
        span.job.curve(lines.flat_map(|group| group.sources.iter().copied()), BYTES)
    }

    /// The lines that rose by a notable amount and then stayed, largest first.
    pub fn settled(&self, span: Span) -> Vec<&Group> {
        let creeping = self.growing.iter().filter(|group| !span.matters(&group.trend) && has_stepped(group));
        let mut settled: Vec<_> =
            self.level.iter().chain(creeping).map(|group| (settled_rise(span, group), group)).collect();
        settled.retain(|&(rise, _)| rise >= (span.large_rise() / COMPARABLE).max(SMALL_BYTES));
        settled.sort_by(|a, b| b.0.total_cmp(&a.0));
        settled.into_iter().map(|(_, group)| group).collect()
    }

    pub fn suppressed(&self, span: Span, rules: &Suppressions) -> Option<Suppressed> {
        let mut suppressed = Suppressed::default();
        for (position, rule) in rules.rules().enumerate() {
            let rates =
                self.suppressed.iter().filter(|group| group.0 as usize == position).map(|group| group.1);
            let bytes_per_epoch = rates.sum::<f64>().round() as i64;
            suppressed.bytes_per_epoch = suppressed.bytes_per_epoch.saturating_add(bytes_per_epoch);
            if span.job.code.rule_matched(position) {
                suppressed.used.push(RuleUse { rule, bytes_per_epoch });
            } else {
                suppressed.unused.push(rule);
            }
        }
        rules.rules().next().map(|_| suppressed)
    }
}

fn has_settled(group: &Group) -> bool {
    group.trend.undecided.is_none()
        && group.trend.ended.as_ref().is_some_and(|rise| rise.kept >= PAGE_NOISE_BYTES)
}

/// Whether it rose by a notable amount that is not growth, and kept it.
pub fn has_stepped(group: &Group) -> bool {
    group.trend.ended.iter().chain(&group.trend.undecided).any(|rise| rise.kept >= PAGE_NOISE_BYTES)
}

/// How far a group that does not grow has risen since the first row, and stayed.
pub fn settled_rise(span: Span, group: &Group) -> f64 {
    let from = group
        .trend
        .ended
        .iter()
        .chain(&group.trend.undecided)
        .map(|rise| *rise.points.end())
        .max()
        .unwrap_or(span.first);
    let mut sizes = group.curve.bytes[from..].to_vec();
    sizes.sort_by(f64::total_cmp);
    let rise = sizes[sizes.len() / 2] - group.curve.bytes[0];
    if rise > 3.0 * group.curve.variance[0].max(0.0).sqrt() { rise } else { 0.0 }
}

/// All of a framework's work lies beneath one line, whose swings can hide a leak. This finds the
/// parts that grow, unless the rest shrinks as they do, which is memory changing hands.
fn hidden_by_noise(span: Span, line: &Group) -> Option<Group> {
    if span.matters(&line.trend) || line.sources.len() < 2 {
        return None;
    }
    let (mut growing, mut rest) = (Vec::new(), Vec::new());
    for (_, sources) in partition(line.sources.iter().copied(), |id| span.job.code.source_facts(id).beneath) {
        let curve = span.job.curve(sources.iter().copied(), BYTES);
        let grows = curve.rise_from(span.first) >= span.threshold_rate() && span.judge(&curve).grows();
        if grows { &mut growing } else { &mut rest }.extend(sources);
    }
    let part = Group::judge(span, line.key.clone(), growing, BYTES);
    if !span.matters(&part.trend) {
        return None;
    }
    let shrinking = span.judge(&span.job.curve(rest, |amount| -amount.bytes));
    (shrinking.rate < part.trend.rate / 2.0).then_some(part)
}

/// In a notebook, other cells are other work: a line has levelled off only if its own cell was run again.
fn in_its_own_cell(span: Span, line: &Group) -> Option<Group> {
    let (job, last_runs) = (span.job, &span.job.cells_last_run);
    if last_runs.is_empty() || span.matters(&line.trend) {
        return None;
    }
    let last_run_of_cell = |id: SourceId| {
        let files =
            job.code.stack(job.code.source(id).call).filter_map(|frame| job.code.frame(frame).file.as_ref());
        files.filter_map(|file| last_runs.get(file).copied()).last()
    };
    let by_cell =
        partition(line.sources.iter().copied(), last_run_of_cell).into_iter().filter_map(|(row, sources)| {
            let curve = job.curve(sources.iter().copied(), BYTES);
            let trend = span.judge_until(&curve, row.filter(|&row| row < job.rows())?);
            // What has been freed since is no leak.
            let is_kept = 2.0 * curve.rise_from(trend.measured.0) >= span.rise_of(&trend);
            (span.matters(&trend) && is_kept).then(|| Group {
                key: line.key.clone(),
                sources,
                quantity: BYTES,
                curve,
                trend,
            })
        });
    by_cell.max_by(|a, b| a.trend.rate.total_cmp(&b.trend.rate))
}
