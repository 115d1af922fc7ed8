//! Finds what most of a group's examined blocks have in common. A stale word can make one block look held,
//! but seldom most of them.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use leakscan_trace::{Container, HeldObject, Holder, HolderState};

use crate::budget::Limit;
use crate::forest::Hold;
use crate::heap::BlockId;
use crate::naming::{Hop, Namer, Path, Step};
use crate::{Answer, Group, Scan};

/// The pointers that are followed at each end of a long chain.
const FOLLOWED_HOPS: usize = 24;
/// The blocks of a lost object that are tried for a pointer back to its top.
const MAX_SEARCHED: usize = 4096;
const NOT_IN_HEAP: &str = "the blocks are not in a heap that the scan can read";
const DOUBTFUL: &str = "the only pointers to it are in memory that may be dead, or that the scan cannot name";
const IN_REGISTER: &str =
    "no pointer to it is in memory, but the registers of other threads could not be read";

/// One examined block.
pub struct Examined {
    /// Its place in the group.
    index: usize,
    hold: Hold,
    /// From the root, or from the top of the lost object.
    pub path: Path,
    /// For garbage, from the top around to itself.
    cycle: Option<Path>,
}

impl Examined {
    pub fn weak_pointer(&self) -> Option<(Option<BlockId>, BlockId)> {
        self.path.weak_pointer.filter(|_| self.hold == Hold::Root)
    }

    fn state(&self) -> Option<HolderState> {
        match self.hold {
            Hold::Root if self.weak_pointer().is_none() => Some(HolderState::Reachable),
            Hold::Cycle | Hold::CountedCycle => Some(HolderState::Garbage),
            Hold::Nothing | Hold::Members => Some(HolderState::Unowned),
            _ => None,
        }
    }
}

pub fn cannot_tell(note: &str) -> Answer {
    Answer { holder: Holder { note: Some(note.to_owned()), ..Holder::default() }, ..Answer::default() }
}

pub fn examine(scan: &Scan, namer: &mut Namer, group: &Group) -> Result<Vec<Examined>, Limit> {
    let blocks = group.examined.iter().take(u8::BITS as usize).enumerate();
    let blocks = blocks.filter_map(|(index, &address)| Some((index, scan.graph.blocks.at(address)?)));
    let examine = |(index, block): (usize, BlockId)| {
        let (hold, top) = (scan.forest.hold(block), scan.forest.top(block));
        let mut examined = Examined { index, hold, path: Path::default(), cycle: None };
        if !matches!(hold, Hold::Unreached | Hold::DoubtfulRoot) {
            examined.path = namer.path(scan, top, hold == Hold::Root, &hops_to(scan, block)?);
        }
        if matches!(hold, Hold::Cycle | Hold::CountedCycle) {
            examined.cycle = hops_around(scan, top)?.map(|hops| namer.path(scan, top, false, &hops));
        }
        Ok(examined)
    };
    blocks.map(examine).collect()
}

/// From the top of the block's tree, without the middle of a long chain.
fn hops_to(scan: &Scan, block: BlockId) -> Result<Vec<Hop>, Limit> {
    let (mut near_block, mut near_top, mut target) = (Vec::new(), std::collections::VecDeque::new(), block);
    for source in scan.forest.ancestors(block) {
        scan.budget.step()?;
        if near_block.len() < FOLLOWED_HOPS {
            near_block.push((source, target));
        } else {
            near_top.truncate(FOLLOWED_HOPS - 1);
            near_top.push_front((source, target));
        }
        target = source;
    }
    Ok(near_top
        .into_iter()
        .chain(near_block.into_iter().rev())
        .filter_map(|(source, target)| hop(scan, source, target))
        .collect())
}

fn hop(scan: &Scan, source: BlockId, target: BlockId) -> Option<Hop> {
    let pointers = scan.graph.pointers_in(source).filter(|pointer| pointer.target() == target);
    Some(Hop { source, offset: pointers.min_by_key(|pointer| pointer.is_interior())?.offset(), target })
}

/// The shortest way from the top of a lost object to a pointer at its start.
fn hops_around(scan: &Scan, top: BlockId) -> Result<Option<Vec<Hop>>, Limit> {
    let (mut queue, mut seen, mut next) = (vec![top], HashSet::from_iter([top]), 0);
    while let Some(&block) = queue.get(next).filter(|_| next < MAX_SEARCHED) {
        if scan.graph.pointers_in(block).any(|pointer| pointer.target() == top && !pointer.is_interior()) {
            return Ok(Some(hops_to(scan, block)?.into_iter().chain(hop(scan, block, top)).collect()));
        }
        let targets = scan.graph.pointers_in(block).take(MAX_SEARCHED).map(|pointer| pointer.target());
        queue.extend(targets.filter(|&target| scan.forest.top(target) == top && seen.insert(target)));
        next += 1;
    }
    Ok(None)
}

pub fn of_group(scan: &Scan, group: &Group, examined: &[Examined]) -> Answer {
    // Stale words only ever make a block look held, so a tie goes against that.
    let mut by_doubt: Vec<&Examined> = examined.iter().collect();
    by_doubt.sort_by_key(|block| matches!(block.state(), Some(HolderState::Reachable) | None));
    let alike = commonest(by_doubt, Examined::state);
    // Each thread may have its own variable of the same name.
    let alike = commonest(alike, |block| block.path.variable.clone());
    let Some(&typical) = commonest(alike.clone(), |block| block.path.text()).first() else {
        return cannot_tell(NOT_IN_HEAP);
    };
    let holder = match typical.state() {
        None => return cannot_tell(scan.graph.gap.map_or(DOUBTFUL, Limit::note)),
        Some(HolderState::Reachable) => describe_reachable(&typical.path, &alike),
        Some(_) if typical.hold != Hold::CountedCycle && may_be_in_registers(scan, group) => {
            return cannot_tell(IN_REGISTER);
        }
        Some(_) => describe_lost(typical),
    };
    let agreeing = alike.iter().fold(0, |set, block| set | 1 << block.index);
    Answer {
        holder: Holder { state: typical.state(), ..holder },
        agreeing,
        owner: None,
        strays: typical.path.strays,
    }
}

/// The blocks with the commonest key, which is the earliest of several.
fn commonest<K: Eq + Hash>(mut blocks: Vec<&Examined>, key: impl Fn(&Examined) -> K) -> Vec<&Examined> {
    let mut counts = HashMap::<K, usize>::default();
    blocks.iter().for_each(|block| *counts.entry(key(block)).or_default() += 1);
    let best = blocks.iter().rev().map(|block| key(block)).max_by_key(|key| counts[key]);
    blocks.retain(|block| Some(key(block)) == best);
    blocks
}

/// A few registers can hold a container, but not many separate objects.
fn may_be_in_registers(scan: &Scan, group: &Group) -> bool {
    let blocks =
        group.live.iter().chain(&group.examined).filter_map(|&address| scan.graph.blocks.at(address));
    let lost = blocks
        .filter(|&block| matches!(scan.forest.hold(block), Hold::Nothing | Hold::Members | Hold::Cycle));
    lost.map(|block| scan.forest.top(block)).collect::<HashSet<_>>().len() <= scan.threads.unseen_registers
}

/// The container is the innermost one that most of the blocks share.
fn describe_reachable(path: &Path, alike: &[&Examined]) -> Holder {
    let containers =
        || path.steps.iter().enumerate().filter(|(_, step)| matches!(step, Step::Container { .. }));
    let is_shared =
        |step: &Step| alike.iter().filter(|block| block.path.steps.contains(step)).count() * 2 > alike.len();
    let found = containers().rfind(|(_, step)| is_shared(step)).or_else(|| containers().next());
    let container = found.and_then(|(_, step)| match step {
        Step::Container { name, length, .. } => {
            Some(Container { type_name: (*name).to_owned(), length: *length })
        }
        _ => None,
    });
    let object = match found {
        Some((index, _)) => {
            path.steps[index + 1..].iter().find(|step| !step.is_link()).and_then(Step::type_name)
        }
        None => path.steps.iter().rev().find_map(Step::type_name),
    };
    Holder { path: Some(path.text()), container, object: object.map(held_object), ..Holder::default() }
}

fn describe_lost(typical: &Examined) -> Holder {
    let top = |path: &Path| path.steps.first().and_then(Step::type_name).map(held_object);
    let Some(cycle) = &typical.cycle else {
        let is_member = typical.path.steps.iter().any(|step| matches!(step, Step::Field(_)));
        let note = is_member.then(|| format!("at {}", typical.path.text()));
        return Holder { object: top(&typical.path), note, ..Holder::default() };
    };
    let objects = cycle.steps.iter().filter(|step| matches!(step, Step::Object(_)));
    let mut names: Vec<String> = objects.filter_map(Step::type_name).map(str::to_owned).collect();
    let mut seen = HashSet::default();
    names.retain(|name| seen.insert(name.clone()));
    let note = (cycle.steps.len() > 2).then(|| format!("the cycle is {}", cycle.text()));
    Holder { object: top(cycle), cycle: names, note, ..Holder::default() }
}

fn held_object(type_name: &str) -> HeldObject {
    HeldObject { type_name: type_name.to_owned(), ..HeldObject::default() }
}
