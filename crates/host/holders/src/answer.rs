//! One answer for a group of blocks: what most of them have in common.

use core::iter::successors;

use leakscan_protocol::{
    BLOCKS_PER_GROUP, BlockGroup, Event, FixedText, HolderState, HolderTexts, UNKNOWN_LENGTH,
};

use crate::classes::TypeKind;
use crate::graph::{Graph, Reachability};
use crate::memory::WORD;
use crate::object::Object;
use crate::path::{Chain, HolderPath};
use crate::references::{instance_dict, item_count};
use crate::shape::{ArrayShape, NumpyArray};
use crate::targets::{Claim, Ownership};

/// At most this many objects of a cycle are examined, and at most `CYCLE_TYPES` of their types are named.
const CYCLE_STEPS: usize = 256;
const CYCLE_TYPES: usize = 6;

/// A bit for each block of a group.
type BlockSet = u8;
type Claims = [Option<Claim>; BLOCKS_PER_GROUP];

/// What holds a group of blocks.
pub struct HolderAnswer {
    state: Option<HolderState>,
    agreeing: BlockSet,
    path: HolderPath,
    container: Option<(&'static [u8], Option<u64>)>,
    object: &'static [u8],
    shape: Option<ArrayShape>,
    cycle: [&'static [u8]; CYCLE_TYPES],
    note: FixedText<640>,
}

impl HolderAnswer {
    fn new(state: Option<HolderState>, agreeing: BlockSet) -> Self {
        let (path, note) = (HolderPath::EMPTY, FixedText::EMPTY);
        Self { state, agreeing, path, container: None, object: b"", shape: None, cycle: [b""; _], note }
    }

    pub(crate) fn scan_not_started() -> Self {
        let mut answer = Self::new(None, BlockSet::MAX);
        answer.add_note(&[
            b"the scan could not start: it was refused memory, process_vm_readv or a quiet moment",
        ]);
        answer
    }

    /// Passes it to `emit` as an event.
    pub fn as_event(&self, group: u32, emit: impl FnOnce(&Event)) {
        let (container, length) = self.container.unwrap_or_default();
        let texts = HolderTexts {
            path: self.path.as_bytes(),
            container,
            object: self.object,
            dtype: self.shape.map_or(b"", |shape| shape.dtype),
            note: self.note.as_bytes(),
        };
        emit(&Event::Holder {
            group,
            state: self.state,
            agreeing: self.agreeing,
            length: length.unwrap_or(UNKNOWN_LENGTH),
            shape: self.shape.as_ref().map_or(&[], ArrayShape::dimensions),
            texts: texts.pack(&self.cycle).as_bytes(),
        });
    }

    fn add_note(&mut self, parts: &[&[u8]]) {
        if !self.note.as_bytes().is_empty() {
            self.note.push(b"; ");
        }
        parts.iter().for_each(|part| self.note.push(part));
    }

    fn name_container(&mut self, graph: &mut Graph, container: Object) {
        let class = graph.classes.class_of(container);
        let elements = NumpyArray::new(container, class)
            .map(|array| array.dimensions().iter().product::<usize>() as u64);
        self.container = Some((container.class().name(), item_count(container, class.kind).or(elements)));
    }

    fn name_owner(&mut self, graph: &mut Graph, claim: Claim) {
        let Some((owner, _)) = graph.node_at(claim.node) else { return };
        let class = graph.classes.class_of(owner);
        self.object = owner.class().name();
        match claim.ownership {
            // No shape is given: it would be that of the result, not of the saved tensors that take the
            // memory.
            Ownership::SavedByAutograd => return self.add_note(&[b"its autograd graph holds the memory"]),
            Ownership::LeadsTo(_) if class.kind != TypeKind::Tensor => {
                self.add_note(&[b"its native part points at the memory"])
            }
            _ => {}
        }
        self.shape = ArrayShape::from_object(owner, class);
    }
}

fn indexes_in(blocks: BlockSet) -> impl Iterator<Item = usize> {
    (0..BLOCKS_PER_GROUP).filter(move |index| blocks >> index & 1 != 0)
}

fn filter_blocks(blocks: BlockSet, mut test: impl FnMut(usize) -> bool) -> BlockSet {
    indexes_in(blocks).filter(|index| test(*index)).fold(0, |set, index| set | 1 << index)
}

/// The largest set of blocks with the same key. Of equal ones, that with the oldest block.
fn largest_agreeing_set<K: PartialEq>(blocks: BlockSet, keys: &[K; BLOCKS_PER_GROUP]) -> BlockSet {
    let sets = indexes_in(blocks).map(|one| filter_blocks(blocks, |other| keys[one] == keys[other]));
    sets.min_by_key(|set| set.count_zeros()).unwrap_or(0)
}

pub fn answer_group(graph: &mut Graph, index: usize, group: &BlockGroup) -> HolderAnswer {
    let (claims, incomplete) = (graph.targets.claims_of(index), graph.budget.incomplete_reason());
    let states = claims.map(|claim| {
        match claim.and_then(|claim| graph.node_at(claim.node)).map(|(_, node)| node.status) {
            Some(Reachability::Reachable) => Some(HolderState::Reachable),
            Some(Reachability::Garbage) => Some(HolderState::Garbage),
            _ if incomplete.is_some() => None,
            _ => Some(HolderState::Unowned),
        }
    });
    let agreeing =
        largest_agreeing_set(filter_blocks(BlockSet::MAX, |index| group[index].size != 0), &states);
    let first = indexes_in(agreeing).next().unwrap_or(0);
    let mut answer = HolderAnswer::new(states[first], agreeing);
    match (answer.state, claims[first], incomplete) {
        (Some(HolderState::Reachable), ..) => _ = describe_reachable(graph, &claims, &mut answer),
        (Some(HolderState::Garbage), Some(claim), _) => describe_garbage(graph, claim, &mut answer),
        (_, _, Some(incomplete)) => answer.add_note(&[incomplete.explanation()]),
        (_, Some(claim), _) => describe_unexplained(graph, claim, &mut answer),
        (_, None, _) => {
            describe_unclaimed(graph, group[first].address as usize, group[first].size as usize, &mut answer)
        }
    }
    answer
}

fn describe_reachable(graph: &mut Graph, claims: &Claims, answer: &mut HolderAnswer) -> Option<()> {
    let blocks = answer.agreeing;
    let chains: [_; BLOCKS_PER_GROUP] = core::array::from_fn(|index| {
        Chain::leading_to(graph, claims[index].filter(|_| blocks >> index & 1 != 0)?.node)
    });
    let (agreeing, depth) =
        shared_node(graph, &chains, blocks).or_else(|| most_common_path(graph, &chains, blocks))?;
    let first = indexes_in(agreeing).next()?;
    let (chain, claim) = (chains[first]?, claims[first]?);
    let (container, last) = (chain.object_at(graph, depth)?, chain.nodes().len() - 1);
    (answer.agreeing, answer.path) = (agreeing, chain.path_to(graph, depth));
    let is_collection = graph.classes.class_of(container).kind.is_collection();
    // A path that ends in "..." stops in the middle of a long chain, such as a linked list, whose links are
    // not containers.
    if depth < last && !answer.path.as_bytes().ends_with(b"...") || is_collection {
        answer.name_container(graph, container);
    }
    if depth < last || !is_collection {
        answer.name_owner(graph, claim);
    }
    let whole = chain.path_to(graph, last);
    let rest = whole.as_bytes().strip_prefix(answer.path.as_bytes()).unwrap_or_default();
    if rest.ends_with(b".base") {
        answer.add_note(&[b"a view keeps the whole array, at ", whole.as_bytes()]);
    } else if depth + 1 < last && rest.len() > b"[*]".len() {
        answer.add_note(&[b"at ", whole.as_bytes()]);
    }
    Some(())
}

/// Finds the deepest object on the paths of three quarters of the blocks, or failing that of more than
/// half. Returns those blocks and the object's depth.
fn shared_node(graph: &mut Graph, chains: &[Option<Chain>], blocks: BlockSet) -> Option<(BlockSet, usize)> {
    let count = blocks.count_ones();
    let node = |index: usize, depth: usize| chains.get(index)?.as_ref()?.nodes().get(depth).copied();
    [(3 * count).div_ceil(4), count / 2 + 1].into_iter().find_map(|needed| {
        let places = indexes_in(blocks)
            .flat_map(|one| (0..).map_while(move |depth| Some((one, depth, node(one, depth)?))));
        let sets = places.map(|(one, depth, at)| {
            (filter_blocks(blocks, |other| node(other, depth) == Some(at)), one, depth)
        });
        let (set, one, depth) =
            sets.filter(|(set, ..)| set.count_ones() >= needed.max(2)).max_by_key(|found| found.2)?;
        // If the object is the `__dict__` of an instance, name the instance. If it is a module's, there is
        // no useful container.
        Some((set, depth.checked_sub(chains.get(one)?.as_ref()?.is_namespace(graph, depth).into())?))
    })
}

/// For blocks that share no container, such as those of many threads: the most with the same path.
fn most_common_path(
    graph: &mut Graph,
    chains: &[Option<Chain>; BLOCKS_PER_GROUP],
    blocks: BlockSet,
) -> Option<(BlockSet, usize)> {
    let places = chains.map(|chain| {
        let (chain, length) = (chain?, chain?.nodes().len());
        let depth = (0..length).rev().find(|depth| chain.is_container(graph, *depth)).unwrap_or(length - 1);
        let hash = |hash: u64, byte: &u8| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(*byte);
        Some((chain.path_to(graph, depth).as_bytes().iter().fold(0, hash), depth))
    });
    let set = largest_agreeing_set(blocks, &places);
    Some((set, places[indexes_in(set).next()?]?.1))
}

/// Whatever refers to garbage is garbage too, so following parents must end in a cycle. Brent's algorithm
/// finds it.
fn describe_garbage(graph: &mut Graph, claim: Claim, answer: &mut HolderAnswer) {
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

fn describe_unexplained(graph: &mut Graph, claim: Claim, answer: &mut HolderAnswer) {
    answer.name_owner(graph, claim);
    let way = successors(graph.node_at(claim.node), |(_, node)| graph.node_at(node.parent));
    let Some((top, node)) = way.take(CYCLE_STEPS).last().filter(|(_, node)| node.depth == 0) else { return };
    if graph.nodes.position_of(top.address()) != Some(claim.node) && node.status == Reachability::Unexplained
    {
        answer.name_container(graph, top);
    }
    answer.add_note(&[b"the ", top.class().name(), b" has a reference that no Python object accounts for"]);
}

/// Describes a block that no object owns. It may itself be an object that the cycle collector does not
/// track and that nothing refers to.
fn describe_unclaimed(graph: &mut Graph, address: usize, size: usize, answer: &mut HolderAnswer) {
    let headers = [0, 2 * WORD, 3 * WORD, 4 * WORD].into_iter().filter(|header| header + 3 * WORD <= size);
    // SAFETY: the graph exists.
    let mut objects = headers
        .filter_map(|header| unsafe { Object::from_untrusted_address(graph.runtime, address + header) });
    // A native block may also begin with a number and the address of a type. Requiring a small reference
    // count rules most of those out.
    if let Some(object) = objects.find(|object| (1..1 << 16).contains(&object.count_and_frozen().0)) {
        answer.object = object.class().name();
    } else if !graph.runtime.has_glibc_heap {
        answer.state = None;
        answer.add_note(&[
            b"no object points at it, and native pointers are followed only with glibc's malloc",
        ]);
    }
}
