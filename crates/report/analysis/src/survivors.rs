//! Every allocation that was alive when its process ended.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::code::FrameId;
use crate::findings::holder;
use crate::job::Job;
use crate::summary::Amount;
use crate::{Frame, Memory, Options, Survivor};

/// Stacks beyond these are summed by blame: a framework's imports alone leave 100,000.
const LISTED_ON_REQUEST: usize = 5000;
const LISTED_OTHERWISE: usize = 100;

pub fn list(job: &Job, options: &Options) -> Vec<Survivor> {
    let code = &job.code;
    // Threads and later touches split a stack into several sources.
    let mut stacks = foldhash::HashMap::default();
    for (id, amount) in code.source_ids().zip(&job.changes.survivors) {
        if let (Some(memory), None) = (code.source(id).kind(), code.rule(id)) {
            stacks
                .entry((code.source(id).call, memory))
                .or_insert((id, Amount::default()))
                .1
                .add(*amount, 1.0);
        }
    }
    let mut stacks: Vec<_> =
        stacks.into_iter().filter(|(_, (_, sum))| sum.bytes > 0.0 || sum.blocks > 0.0).collect();
    stacks.sort_unstable_by(|(_, a), (_, b)| b.1.bytes.total_cmp(&a.1.bytes).then(a.0.cmp(&b.0)));
    let most = match (options.all, options.every_stack) {
        (true, true) => usize::MAX,
        (true, false) => LISTED_ON_REQUEST,
        (false, _) => LISTED_OTHERWISE,
    };
    let (listed, others) = stacks.split_at(stacks.len().min(most));

    let mut sums = BTreeMap::<(Option<FrameId>, Memory), Amount>::new();
    for &((call, memory), (_, amount)) in others {
        sums.entry((code.stack_facts(call).blame(), memory)).or_default().add(amount, 1.0);
    }
    let survivor = |amount: Amount, memory, blame: Option<FrameId>, frames: Option<Vec<Frame>>| {
        let blame = blame.map(|id| code.frame(id).clone());
        Survivor {
            bytes: amount.bytes as i64,
            error_bytes: amount.error().ceil() as i64,
            blocks: amount.blocks as i64,
            memory,
            rest: frames.is_none(),
            frames: frames.unwrap_or_else(|| blame.iter().cloned().collect()),
            blame,
            holder: None,
        }
    };
    let whole = listed.iter().map(|&((call, memory), (source, amount))| Survivor {
        holder: holder::of_largest(job.changes.holders.get(&source).into_iter()),
        ..survivor(amount, memory, code.stack_facts(call).blame(), Some(code.frames(call)))
    });
    let summed = sums.into_iter().map(|((blame, memory), amount)| survivor(amount, memory, blame, None));
    let mut survivors: Vec<Survivor> = whole.chain(summed).collect();
    survivors.sort_by_key(|survivor| Reverse(survivor.bytes));
    survivors
}

/// The same survivors in fewer entries, with the same totals for each kind of memory. The largest `stacks` stay
/// whole, and the others are summed by blame. Of those sums, the largest `lines` keep their blame.
pub fn sum_smaller_survivors(all: &[Survivor], stacks: usize, lines: usize) -> Vec<Survivor> {
    let (whole, summed): (Vec<&Survivor>, Vec<&Survivor>) = all.iter().partition(|survivor| !survivor.rest);
    let (kept, smaller) = whole.split_at(whole.len().min(stacks));
    let mut by_line = sum_by(smaller.iter().chain(&summed).copied(), |survivor| survivor.blame.as_ref());
    let smallest = by_line.split_off(by_line.len().min(lines));
    let mut survivors: Vec<Survivor> = kept.iter().map(|&survivor| survivor.clone()).collect();
    survivors.extend(by_line.into_iter().chain(sum_by(smallest.iter(), |_| None)));
    survivors.sort_by_key(|survivor| Reverse(survivor.bytes));
    survivors
}

/// Largest first.
fn sum_by<'a>(
    survivors: impl Iterator<Item = &'a Survivor>,
    blame_of: fn(&Survivor) -> Option<&Frame>,
) -> Vec<Survivor> {
    let mut sums = BTreeMap::new();
    for survivor in survivors {
        let (blame, memory) = (blame_of(survivor), survivor.memory);
        let sum = sums.entry((blame, memory)).or_insert_with(|| Survivor {
            memory,
            blame: blame.cloned(),
            frames: blame.into_iter().cloned().collect(),
            rest: true,
            ..Survivor::default()
        });
        sum.bytes = sum.bytes.saturating_add(survivor.bytes);
        sum.blocks = sum.blocks.saturating_add(survivor.blocks);
        sum.error_bytes = (sum.error_bytes as f64).hypot(survivor.error_bytes as f64).round() as i64;
    }
    let mut sums: Vec<Survivor> = sums.into_values().collect();
    sums.sort_by_key(|sum| Reverse(sum.bytes));
    sums
}
