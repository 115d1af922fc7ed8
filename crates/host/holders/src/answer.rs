//! One answer for a group of blocks: what most of them have in common.

use leakscan_protocol::{
    BLOCKS_PER_GROUP, BlockGroup, FixedText, HolderState, HolderTexts, PackedAnswer, UNKNOWN_LENGTH,
};

use crate::budget::IncompleteScan;
use crate::classes::TypeKind;
use crate::graph::{Graph, Reachability};
use crate::object::Object;
use crate::path::{Chain, HolderPath};
use crate::references::item_count;
use crate::shape::{ArrayShape, NumpyArray};
use crate::targets::{Claim, Ownership};
use crate::unreachable::{describe_garbage, describe_unclaimed, describe_unexplained};

/// At most this many types of a cycle are named.
const CYCLE_TYPES: usize = 6;

/// A bit for each block of a group.
type BlockSet = u8;
type Claims = [Option<Claim>; BLOCKS_PER_GROUP];

/// What holds a group of blocks.
pub struct HolderAnswer {
    pub state: Option<HolderState>,
    agreeing: BlockSet,
    path: HolderPath,
    container: Option<(&'static [u8], Option<u64>)>,
    pub object: &'static [u8],
    shape: Option<ArrayShape>,
    pub cycle: [&'static [u8]; CYCLE_TYPES],
    note: FixedText<640>,
}

impl HolderAnswer {
    fn new(state: Option<HolderState>, agreeing: BlockSet) -> Self {
        let (path, note) = (HolderPath::EMPTY, FixedText::EMPTY);
        Self { state, agreeing, path, container: None, object: b"", shape: None, cycle: [b""; _], note }
    }

    pub fn scan_not_started(has_python: bool) -> Self {
        let mut answer = Self::new(None, BlockSet::MAX);
        if has_python {
            answer.add_note(&[
                b"the scan could not start: it was refused memory or /proc, or could not read sys.modules",
            ]);
        }
        answer
    }

    pub fn scan_failed() -> Self {
        let mut answer = Self::new(None, BlockSet::MAX);
        answer.add_note(&[b"the scan could not read the objects that lead to the memory"]);
        answer
    }

    pub fn pack(&self) -> PackedAnswer {
        let (container, length) = self.container.unwrap_or_default();
        let texts = HolderTexts {
            path: self.path.as_bytes(),
            container,
            object: self.object,
            dtype: self.shape.map_or(b"", |shape| shape.dtype),
            note: self.note.as_bytes(),
        };
        let dimensions = self.shape.as_ref().map_or(&[][..], ArrayShape::dimensions);
        PackedAnswer {
            state: self.state.map_or(0, |state| state as u8 + 1),
            agreeing: self.agreeing,
            may_be_native: (self.object.is_empty() && self.container.is_none()).into(),
            rank: dimensions.len() as u8,
            length: length.unwrap_or(UNKNOWN_LENGTH),
            dimensions: core::array::from_fn(|index| dimensions.get(index).copied().unwrap_or(0)),
            texts: texts.pack(&self.cycle),
        }
    }

    pub fn add_note(&mut self, parts: &[&[u8]]) {
        if !self.note.as_bytes().is_empty() {
            self.note.push(b"; ");
        }
        parts.iter().for_each(|part| self.note.push(part));
    }

    pub fn name_container(&mut self, graph: &mut Graph, container: Object) {
        let class = graph.classes.class_of(container);
        let elements = NumpyArray::new(container, class)
            .map(|array| array.dimensions().iter().product::<usize>() as u64);
        self.container = Some((container.class().name(), item_count(container, class.kind).or(elements)));
    }

    pub fn name_owner(&mut self, graph: &mut Graph, claim: Claim) {
        let Some((owner, _)) = graph.node_at(claim.node) else { return };
        let class = graph.classes.class_of(owner);
        self.object = owner.class().name();
        match claim.ownership {
            // No shape is given: it would be that of the result, not of the saved tensors that take the
            // memory.
            Ownership::SavedByAutograd => return self.add_note(&[b"its autograd graph holds the memory"]),
            Ownership::LeadsTo(_) | Ownership::Distant(_) if class.kind != TypeKind::Tensor => {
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

/// What the scan has found out about one block.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    Reachable,
    Garbage,
    /// Only the far search leads to it.
    Doubtful,
    Nothing,
}

pub fn answer_group(graph: &mut Graph, index: usize, group: &BlockGroup) -> HolderAnswer {
    let claims = graph.targets.claims_of(index);
    let evidence = claims.map(|claim| {
        match claim.and_then(|claim| graph.node_at(claim.node)).map(|(_, node)| node.status) {
            _ if claim.is_some_and(|claim| claim.ownership.is_doubtful()) => Evidence::Doubtful,
            Some(Reachability::Reachable) => Evidence::Reachable,
            Some(Reachability::Garbage) => Evidence::Garbage,
            _ => Evidence::Nothing,
        }
    });
    let agreeing =
        largest_agreeing_set(filter_blocks(BlockSet::MAX, |index| group[index].size != 0), &evidence);
    let first = indexes_in(agreeing).next().unwrap_or(0);
    let state = match evidence[first] {
        Evidence::Reachable => Some(HolderState::Reachable),
        Evidence::Garbage => Some(HolderState::Garbage),
        Evidence::Doubtful => return answer_from_afar(graph, &claims, agreeing, group[first].is_mapping),
        Evidence::Nothing => graph.budget.incomplete_reason().is_none().then_some(HolderState::Unowned),
    };
    let mut answer = HolderAnswer::new(state, agreeing);
    match (state, claims[first]) {
        (Some(HolderState::Reachable), _) => _ = describe_reachable(graph, &claims, &mut answer),
        (Some(HolderState::Garbage), Some(claim)) => describe_garbage(graph, claim, &mut answer),
        (None, _) => {
            answer.add_note(&[graph.budget.incomplete_reason().map_or(b"", IncompleteScan::explanation)])
        }
        (_, Some(claim)) => describe_unexplained(graph, claim, &mut answer),
        (_, None) => describe_unclaimed(graph, group[first], &mut answer),
    }
    answer
}

/// One long chain of pointers may be chance. It is not, if several items of one container each lead to a block
/// of their own. But a mapping may hold the blocks of any number of objects, so it is never sure.
fn answer_from_afar(graph: &mut Graph, claims: &Claims, blocks: BlockSet, is_mapping: bool) -> HolderAnswer {
    let is_reachable = |claim: Claim| {
        graph.node_at(claim.node).is_some_and(|(_, node)| node.status == Reachability::Reachable)
    };
    let reachable = filter_blocks(blocks, |index| claims[index].is_some_and(is_reachable));
    let mut found = HolderAnswer::new(Some(HolderState::Reachable), reachable);
    let has_path = describe_reachable(graph, claims, &mut found).is_some()
        && found.agreeing.count_ones() * 2 > blocks.count_ones();
    let agreeing = || indexes_in(found.agreeing).filter_map(|index| claims[index]);
    let has_several_owners = agreeing().any(|one| agreeing().any(|other| one.node != other.node));
    let is_shared = agreeing().any(|claim| claim.ownership == Ownership::Shared);
    let is_collected = has_several_owners && found.container.is_some_and(|(_, length)| length.is_some());
    if has_path && is_collected && !is_shared && !is_mapping {
        return found;
    }
    let mut answer = HolderAnswer::new(None, blocks);
    if has_path && (is_collected || !is_shared) {
        let path = found.path.as_bytes();
        answer.add_note(&[
            b"native pointers lead to it from ",
            path,
            b", but the scan cannot tell whether that keeps it",
        ]);
    } else {
        answer.add_note(&[
            b"a library's native data points at it, but the scan cannot tell which object keeps it",
        ]);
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
    (answer.agreeing, answer.path) = (agreeing, chain.path_to(graph, depth, depth));
    let is_collection = graph.classes.class_of(container).kind.is_collection();
    // A path that ends in "..." stops in the middle of a long chain, such as a linked list, whose links are
    // not containers.
    if depth < last && !answer.path.as_bytes().ends_with(b"...") || is_collection {
        answer.name_container(graph, container);
    }
    if depth < last || !is_collection {
        answer.name_owner(graph, claim);
    }
    let whole = chain.path_to(graph, depth, last);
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
        Some((chain.path_to(graph, depth, depth).as_bytes().iter().fold(0, hash), depth))
    });
    let set = largest_agreeing_set(blocks, &places);
    Some((set, places[indexes_in(set).next()?]?.1))
}
