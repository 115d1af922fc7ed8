//! Every allocation that was alive when its process ended.

use std::collections::BTreeMap;

use crate::code::FrameId;
use crate::findings::holder;
use crate::job::Job;
use crate::summary::Amount;
use crate::{Frame, Memory, Survivor};

/// Stacks beyond these are summed by blame: a framework's imports alone leave 100,000.
const LISTED_ON_REQUEST: usize = 5000;
const LISTED_OTHERWISE: usize = 100;

pub fn list(job: &Job, requested: bool) -> Vec<Survivor> {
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
    let (listed, others) =
        stacks.split_at(stacks.len().min(if requested { LISTED_ON_REQUEST } else { LISTED_OTHERWISE }));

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
    survivors.sort_by_key(|survivor| std::cmp::Reverse(survivor.bytes));
    survivors
}
