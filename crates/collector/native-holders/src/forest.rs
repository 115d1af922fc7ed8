//! For each block, the one pointer that best explains why it is there.

use crate::budget::{Budget, Limit};
use crate::graph::Graph;
use crate::heap::BlockId;
use crate::roots::{Origin, Roots};

/// What holds the top block of a tree.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Hold {
    /// Nothing has led to it yet.
    #[default]
    Unreached,
    Root,
    DoubtfulRoot,
    /// Nothing points at it.
    Nothing,
    /// Only its own members point back at it.
    Members,
    /// It is in a cycle of like blocks.
    Cycle,
    /// It is in a cycle, which accounts for its reference count.
    CountedCycle,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// A top block is its own parent.
    parent: BlockId,
    top: BlockId,
    hold: Hold,
}

pub struct Forest {
    nodes: Vec<Node>,
    /// The blocks of the latest trees, in the order in which they were reached.
    reached: Vec<BlockId>,
}

impl Forest {
    pub fn from_roots(graph: &Graph, roots: &Roots, budget: &Budget) -> Result<Self, Limit> {
        let mut forest =
            Self { nodes: vec![Node::default(); graph.blocks.count() as usize], reached: Vec::new() };
        for (origin, roots) in &roots.0 {
            let hold = if *origin == Origin::Doubtful { Hold::DoubtfulRoot } else { Hold::Root };
            let at_start = roots.iter().filter_map(|root| graph.blocks.starting_at(root.value));
            let anywhere = roots.iter().filter_map(|root| graph.blocks.at(root.value));
            forest.grow(graph, hold, at_start, anywhere, budget)?;
        }
        Ok(forest)
    }

    /// Adds the trees beneath those blocks, breadth first, and returns their blocks. A pointer to a block's
    /// start is likelier to be its owner's, so the others and the `later_tops` wait until there are no more.
    pub fn grow(
        &mut self,
        graph: &Graph,
        hold: Hold,
        tops: impl IntoIterator<Item = BlockId>,
        later_tops: impl IntoIterator<Item = BlockId>,
        budget: &Budget,
    ) -> Result<&[BlockId], Limit> {
        self.reached.clear();
        tops.into_iter().for_each(|top| self.reach(top, Node { parent: top, top, hold }));
        let (mut later_tops, mut by_start, mut by_interior) = (later_tops.into_iter(), 0, 0);
        loop {
            budget.step()?;
            let is_interior = by_start == self.reached.len();
            if is_interior && let Some(top) = later_tops.next() {
                self.reach(top, Node { parent: top, top, hold });
                continue;
            }
            let next = if is_interior { &mut by_interior } else { &mut by_start };
            let Some(&parent) = self.reached.get(*next) else { return Ok(&self.reached) };
            *next += 1;
            let node = Node { parent, ..self.nodes[parent as usize] };
            for pointer in graph.pointers_in(parent).filter(|pointer| pointer.is_interior() == is_interior) {
                self.reach(pointer.target(), node);
            }
        }
    }

    /// Forgets the trees that were added last.
    pub fn undo(&mut self) {
        self.reached.drain(..).for_each(|block| self.nodes[block as usize] = Node::default());
    }

    #[inline]
    fn reach(&mut self, block: BlockId, node: Node) {
        if self.hold(block) == Hold::Unreached {
            self.nodes[block as usize] = node;
            self.reached.push(block);
        }
    }

    /// What holds the top of the block's tree.
    #[inline]
    pub fn hold(&self, block: BlockId) -> Hold {
        self.nodes[block as usize].hold
    }

    pub fn top(&self, block: BlockId) -> BlockId {
        self.nodes[block as usize].top
    }

    /// The block's parent, and so on to the top.
    pub fn ancestors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let parent = |&block: &BlockId| {
            let node = self.nodes[block as usize];
            (node.hold != Hold::Unreached && node.parent != block).then_some(node.parent)
        };
        std::iter::successors(parent(&block), parent)
    }
}
