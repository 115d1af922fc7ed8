//! One answer for a group of blocks: what most of them have in common.

use core::iter::successors;

use leakscan_protocol::{
    BLOCKS_PER_GROUP, BlockGroup, Event, HolderState, HolderTexts, Text, UNKNOWN_LENGTH,
};

use crate::classes::Kind;
use crate::graph::{Graph, Status};
use crate::memory::WORD;
use crate::object::Object;
use crate::path::{Chain, Path};
use crate::references::{length, namespace};
use crate::shape::{NumpyArray, Shape};
use crate::targets::{Claim, Tie};

/// More of a cycle than this is not looked at, and fewer types are named.
const CYCLE_STEPS: usize = 256;
const CYCLE_TYPES: usize = 6;

/// A bit for each block of a group.
type Blocks = u8;
type Claims = [Option<Claim>; BLOCKS_PER_GROUP];

/// What holds a group of blocks.
pub struct Answer {
    state: HolderState,
    agreeing: Blocks,
    path: Path,
    container: Option<(&'static [u8], Option<u64>)>,
    object: &'static [u8],
    shape: Option<Shape>,
    cycle: [&'static [u8]; CYCLE_TYPES],
    note: Text<640>,
}

impl Answer {
    fn new(state: HolderState, agreeing: Blocks) -> Self {
        let (path, note) = (Path::EMPTY, Text::EMPTY);
        Self { state, agreeing, path, container: None, object: b"", shape: None, cycle: [b""; _], note }
    }

    pub(crate) fn refusal() -> Self {
        let mut answer = Self::new(HolderState::Unknown, Blocks::MAX);
        answer.remark(&[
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
            shape: self.shape.as_ref().map_or(&[], Shape::sides),
            texts: texts.pack(&self.cycle).as_bytes(),
        });
    }

    fn remark(&mut self, parts: &[&[u8]]) {
        if !self.note.as_bytes().is_empty() {
            self.note.push(b"; ");
        }
        parts.iter().for_each(|part| self.note.push(part));
    }

    fn name_container(&mut self, graph: &mut Graph, container: Object) {
        let class = graph.classes.of(container);
        let elements =
            NumpyArray::new(container, class).map(|array| array.sides().iter().product::<usize>() as u64);
        self.container = Some((container.class().name(), length(container, class.kind).or(elements)));
    }

    fn name_owner(&mut self, graph: &mut Graph, claim: Claim) {
        let Some((owner, _)) = graph.node(claim.node) else { return };
        let class = graph.classes.of(owner);
        self.object = owner.class().name();
        match claim.tie {
            // The shape would be that of the result, which is not what takes the memory.
            Tie::Saved => return self.remark(&[b"its autograd graph holds the memory"]),
            Tie::LeadsTo(_) if class.kind != Kind::Tensor => {
                self.remark(&[b"its native part points at the memory"])
            }
            _ => {}
        }
        self.shape = Shape::of(owner, class);
    }
}

fn members(blocks: Blocks) -> impl Iterator<Item = usize> {
    (0..BLOCKS_PER_GROUP).filter(move |index| blocks >> index & 1 != 0)
}

fn those(blocks: Blocks, mut test: impl FnMut(usize) -> bool) -> Blocks {
    members(blocks).filter(|index| test(*index)).fold(0, |set, index| set | 1 << index)
}

/// The largest set of blocks with the same key. Of equal ones, that with the oldest block.
fn largest<K: PartialEq>(blocks: Blocks, keys: &[K; BLOCKS_PER_GROUP]) -> Blocks {
    let sets = members(blocks).map(|one| those(blocks, |other| keys[one] == keys[other]));
    sets.min_by_key(|set| set.count_zeros()).unwrap_or(0)
}

pub fn of_group(graph: &mut Graph, index: usize, group: &BlockGroup) -> Answer {
    let (claims, shortfall) = (graph.targets.claims_of(index), graph.budget.shortfall());
    let states = claims.map(|claim| {
        match claim.and_then(|claim| graph.node(claim.node)).map(|(_, node)| node.status) {
            Some(Status::Reachable) => HolderState::Reachable,
            Some(Status::Garbage) => HolderState::Garbage,
            _ if shortfall.is_some() => HolderState::Unknown,
            _ => HolderState::Unowned,
        }
    });
    let agreeing = largest(those(Blocks::MAX, |index| group[index].size != 0), &states);
    let first = members(agreeing).next().unwrap_or(0);
    let mut answer = Answer::new(states[first], agreeing);
    match (answer.state, claims[first], shortfall) {
        (HolderState::Reachable, ..) => _ = reachable(graph, &claims, &mut answer),
        (HolderState::Garbage, Some(claim), _) => garbage(graph, claim, &mut answer),
        (_, _, Some(shortfall)) => answer.remark(&[shortfall.note()]),
        (_, Some(claim), _) => unexplained(graph, claim, &mut answer),
        (_, None, _) => {
            unclaimed(graph, group[first].address as usize, group[first].size as usize, &mut answer)
        }
    }
    answer
}

fn reachable(graph: &mut Graph, claims: &Claims, answer: &mut Answer) -> Option<()> {
    let blocks = answer.agreeing;
    let chains: [_; BLOCKS_PER_GROUP] = core::array::from_fn(|index| {
        Chain::to(graph, claims[index].filter(|_| blocks >> index & 1 != 0)?.node)
    });
    let (agreeing, depth) =
        shared_node(graph, &chains, blocks).or_else(|| like_paths(graph, &chains, blocks))?;
    let first = members(agreeing).next()?;
    let (chain, claim) = (chains[first]?, claims[first]?);
    let (container, last) = (chain.object(graph, depth)?, chain.nodes().len() - 1);
    (answer.agreeing, answer.path) = (agreeing, chain.path(graph, depth));
    let is_collection = graph.classes.of(container).kind.is_collection();
    // A link of a long chain is no container.
    if depth < last && !answer.path.as_bytes().ends_with(b"...") || is_collection {
        answer.name_container(graph, container);
    }
    if depth < last || !is_collection {
        answer.name_owner(graph, claim);
    }
    let whole = chain.path(graph, last);
    let rest = whole.as_bytes().strip_prefix(answer.path.as_bytes()).unwrap_or_default();
    if rest.ends_with(b".base") {
        answer.remark(&[b"a view keeps the whole array, at ", whole.as_bytes()]);
    } else if depth + 1 < last && rest.len() > b"[*]".len() {
        answer.remark(&[b"at ", whole.as_bytes()]);
    }
    Some(())
}

/// The blocks that pass through the deepest node that nearly all or else most do, and its depth.
fn shared_node(graph: &mut Graph, chains: &[Option<Chain>], blocks: Blocks) -> Option<(Blocks, usize)> {
    let count = blocks.count_ones();
    let node = |index: usize, depth: usize| chains.get(index)?.as_ref()?.nodes().get(depth).copied();
    [(3 * count).div_ceil(4), count / 2 + 1].into_iter().find_map(|needed| {
        let places = members(blocks)
            .flat_map(|one| (0..).map_while(move |depth| Some((one, depth, node(one, depth)?))));
        let sets = places
            .map(|(one, depth, at)| (those(blocks, |other| node(other, depth) == Some(at)), one, depth));
        let (set, one, depth) =
            sets.filter(|(set, ..)| set.count_ones() >= needed.max(2)).max_by_key(|found| found.2)?;
        // An instance is a better name for its attributes than their dict, and a module is too broad.
        Some((set, depth.checked_sub(chains.get(one)?.as_ref()?.is_namespace(graph, depth).into())?))
    })
}

/// For blocks that share no container, such as those of many threads: the most with the same path.
fn like_paths(
    graph: &mut Graph,
    chains: &[Option<Chain>; BLOCKS_PER_GROUP],
    blocks: Blocks,
) -> Option<(Blocks, usize)> {
    let places = chains.map(|chain| {
        let (chain, length) = (chain?, chain?.nodes().len());
        let depth = (0..length).rev().find(|depth| chain.is_container(graph, *depth)).unwrap_or(length - 1);
        let hash = |hash: u64, byte: &u8| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(*byte);
        Some((chain.path(graph, depth).as_bytes().iter().fold(0, hash), depth))
    });
    let set = largest(blocks, &places);
    Some((set, places[members(set).next()?]?.1))
}

/// Whatever refers to garbage is garbage, so going from parent to parent ends in a cycle.
fn garbage(graph: &mut Graph, claim: Claim, answer: &mut Answer) {
    answer.name_owner(graph, claim);
    let (mut entry, mut runner, mut since, mut lap) = (claim.node, claim.node, 0, 1);
    let parent = |graph: &Graph, position: u32| Some(graph.node(position)?.1.parent);
    loop {
        let Some(next) = parent(graph, runner).filter(|_| graph.budget.spend(1)) else { return };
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
            graph.node(runner).and_then(|it| Some((it, graph.node(it.1.parent)?)))
        else {
            break;
        };
        let name = object.class().name();
        (runner, is_frozen) = (node.parent, is_frozen | node.is_frozen);
        if !object.is_collectable() || graph.classes.of(object).kind == Kind::Array {
            (answer.state, answer.cycle) = (HolderState::Unowned, Default::default());
            return answer.remark(&[
                b"it is in a cycle through ",
                name,
                b", which gc.collect() cannot see into",
            ]);
        }
        let is_namespace =
            namespace(holder, graph.classes.of(holder)).is_some_and(|it| it.address() == object.address());
        if let Some(slot) =
            answer.cycle.iter_mut().find(|slot| slot.is_empty() || **slot == name).filter(|_| !is_namespace)
        {
            *slot = name;
        }
    }
    if is_frozen {
        answer.remark(&[b"the cycle is frozen, so gc.unfreeze() must come first"]);
    }
}

fn unexplained(graph: &mut Graph, claim: Claim, answer: &mut Answer) {
    answer.name_owner(graph, claim);
    let way = successors(graph.node(claim.node), |(_, node)| graph.node(node.parent));
    let Some((top, node)) = way.take(CYCLE_STEPS).last().filter(|(_, node)| node.depth == 0) else { return };
    if graph.nodes.find(top.address()) != Some(claim.node) && node.status == Status::Unexplained {
        answer.name_container(graph, top);
    }
    answer.remark(&[b"the ", top.class().name(), b" has a reference that no Python object accounts for"]);
}

/// The block may be an object that the collector does not track, and that nothing refers to.
fn unclaimed(graph: &mut Graph, address: usize, size: usize, answer: &mut Answer) {
    let headers = [0, 2 * WORD, 3 * WORD, 4 * WORD].into_iter().filter(|header| header + 3 * WORD <= size);
    // SAFETY: the graph exists.
    let mut objects = headers.filter_map(|header| unsafe { Object::checked(graph.host, address + header) });
    // A native block may begin with a number and the address of a type. A count is small.
    if let Some(object) = objects.find(|object| (1..1 << 16).contains(&object.count_and_frozen().0)) {
        answer.object = object.class().name();
    } else if !graph.host.has_glibc_heap {
        answer.state = HolderState::Unknown;
        answer
            .remark(&[b"no object points at it, and native pointers are followed only with glibc's malloc"]);
    }
}
