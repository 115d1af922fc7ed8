//! Describes blocks to which no root leads.

use core::iter::successors;

use leakscan_protocol::{HolderState, RequestedBlock};

use crate::answer::HolderAnswer;
use crate::classes::TypeKind;
use crate::graph::{Graph, Reachability};
use crate::memory::WORD;
use crate::object::Object;
use crate::references::instance_dict;
use crate::targets::Claim;

/// At most this many objects of a cycle are examined.
const CYCLE_STEPS: usize = 256;

/// Whatever refers to garbage is garbage too, so following parents must end in a cycle. Brent's algorithm
/// finds it.
pub fn describe_garbage(graph: &mut Graph, claim: Claim, answer: &mut HolderAnswer) {
    answer.name_owner(graph, claim);
    let (mut entry, mut runner, mut since, mut lap) = (claim.node, claim.node, 0, 1);
    let parent = |graph: &Graph, position: u32| Some(graph.node_at(position)?.1.parent);
    loop {
        let Some(next) = parent(graph, runner).filter(|_| graph.budget.spend_steps(1)) else { return };
        (runner, since) = (next, since + 1);
        if runner == entry {
            break;
        } else if since == lap {
            (entry, since, lap) = (runner, 0, lap * 2);
        }
    }
    let mut is_frozen = false;
    for _ in 0..since.min(CYCLE_STEPS) {
        let Some(((object, node), (holder, _))) =
            graph.node_at(runner).and_then(|it| Some((it, graph.node_at(it.1.parent)?)))
        else {
            break;
        };
        let name = object.class().name();
        (runner, is_frozen) = (node.parent, is_frozen | node.is_frozen);
        if !object.is_collectable() || graph.classes.class_of(object).kind == TypeKind::Array {
            (answer.state, answer.cycle) = (Some(HolderState::Unowned), Default::default());
            return answer.add_note(&[
                b"it is in a cycle through ",
                name,
                b", which gc.collect() cannot see into",
            ]);
        }
        let is_namespace = instance_dict(holder, graph.classes.class_of(holder))
            .is_some_and(|it| it.address() == object.address());
        if let Some(slot) =
            answer.cycle.iter_mut().find(|slot| slot.is_empty() || **slot == name).filter(|_| !is_namespace)
        {
            *slot = name;
        }
    }
    if is_frozen {
        answer.add_note(&[b"the cycle is frozen, so gc.unfreeze() must come first"]);
    }
}

pub fn describe_unexplained(graph: &mut Graph, claim: Claim, answer: &mut HolderAnswer) {
    answer.name_owner(graph, claim);
    let way = successors(graph.node_at(claim.node), |(_, node)| graph.node_at(node.parent));
    let Some((top, node)) = way.take(CYCLE_STEPS).last().filter(|(_, node)| node.depth == 0) else { return };
    if graph.nodes.position_of(top.address()) != Some(claim.node) && node.status == Reachability::Unexplained
    {
        answer.name_container(graph, top);
    }
    if node.has_native_referrer {
        answer.state = None;
        answer.add_note(&[
            b"native code points at the ",
            top.class().name(),
            b", but the scan cannot tell whether it holds or has lost it",
        ]);
    } else {
        answer.add_note(&[
            b"the ",
            top.class().name(),
            b" has a reference that no Python object accounts for",
        ]);
    }
}

/// Describes a block that no object owns. It may itself be an object that the cycle collector does not
/// track and that nothing refers to.
pub fn describe_unclaimed(graph: &mut Graph, block: RequestedBlock, answer: &mut HolderAnswer) {
    let (address, size) = (block.address as usize, block.size as usize);
    let headers = [0, 2 * WORD, 3 * WORD, 4 * WORD].into_iter().filter(|header| header + 3 * WORD <= size);
    // SAFETY: the graph exists.
    let mut objects = headers
        .filter_map(|header| unsafe { Object::from_untrusted_address(graph.runtime, address + header) });
    // A native block may also begin with a number and the address of a type. Requiring a small reference
    // count rules most of those out.
    if let Some(object) = objects.find(|object| (1..1 << 16).contains(&object.count_and_frozen().0)) {
        answer.object = object.class().name();
    } else if block.is_mapping || !graph.runtime.has_glibc_heap {
        answer.state = None;
        answer
            .add_note(&[b"the scan cannot tell: it found no way there from Python, but cannot follow all \
            pointers through this allocator's memory"]);
    }
}
