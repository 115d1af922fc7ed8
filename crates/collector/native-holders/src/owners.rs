//! Finds the groups whose blocks are members of another group's: a session's buffers, or all that a library
//! hangs on a handle. Only a sample of the blocks is known by group, so some blocks name the owner, and the
//! others confirm it by the size of what is above them.

use foldhash::{HashMap, HashSet};
use leakscan_trace::HolderState;

use crate::answer::Examined;
use crate::heap::BlockId;
use crate::{Answer, Group, Scan};

/// How far above a member its owner is sought.
const MAX_DISTANCE: usize = 16;
const MAX_MEMBERS: usize = 4096;
/// A call stack with fewer reachable blocks than this made the container, and not what leaks into it.
const MIN_REACHABLE_OWNERS: usize = 3;

pub fn link(scan: &Scan, groups: &[Group], examined: &[Vec<Examined>], answers: &mut [Answer]) {
    let blocks_of =
        |index: usize| groups[index].live.iter().filter_map(|&address| scan.graph.blocks.at(address));
    let can_own = |&index: &usize| match answers[index].holder.state {
        Some(HolderState::Reachable) => {
            let in_container = examined[index].iter().filter(|block| block.path.ends_in_container).count();
            groups[index].live.len() >= MIN_REACHABLE_OWNERS && in_container * 2 < examined[index].len()
        }
        state => state.is_some(),
    };
    let (mut group_of, mut sizes) = (HashMap::default(), vec![HashSet::default(); groups.len()]);
    for index in (0..groups.len()).filter(can_own) {
        for block in blocks_of(index) {
            group_of.insert(block, index);
            sizes[index].insert(scan.graph.blocks.size(block));
        }
    }

    let above = |block: BlockId| scan.forest.ancestors(block).take(MAX_DISTANCE);
    let owner_of = |index: usize| {
        let state = answers[index].holder.state?;
        let members: Vec<_> = blocks_of(index).step_by(groups[index].live.len() / MAX_MEMBERS + 1).collect();
        let mut votes = vec![0; groups.len()];
        for &block in &members {
            let top = (state != HolderState::Reachable).then(|| scan.forest.top(block));
            let owners = above(block).chain(top).filter_map(|owner| group_of.get(&owner).copied());
            owners.filter(|&owner| owner != index).last().into_iter().for_each(|owner| votes[owner] += 1);
        }
        let is_confirmed = |&owner: &usize| {
            let fits = |above: BlockId| sizes[owner].contains(&scan.graph.blocks.size(above));
            let is_member = |&&block: &&BlockId| {
                above(block).any(fits)
                    || state != HolderState::Reachable
                        && scan.forest.top(block) != block
                        && fits(scan.forest.top(block))
            };
            answers[owner].holder.state == Some(state)
                && members.iter().filter(is_member).count() * 2 > members.len()
        };
        (0..groups.len())
            .filter(|&owner| votes[owner] > 0)
            .filter(is_confirmed)
            .max_by_key(|&owner| votes[owner])
    };
    let owners: Vec<_> = (0..groups.len()).map(owner_of).collect();

    for (index, answer) in answers.iter_mut().enumerate() {
        // Blocks of two groups in one list are above each other, and neither is the owner.
        let chain: Vec<_> =
            std::iter::successors(owners[index], |&owner| owners[owner]).take(groups.len()).collect();
        answer.owner = chain.last().copied().filter(|&last| owners[last].is_none());
    }
}
