//! The objects that a scan has met, each with the one that led to it.

use leakscan_cpython::Text;
use leakscan_protocol::BlockGroup;

use crate::budget::{Budget, Shortfall};
use crate::classes::{Class, Classes, Kind};
use crate::object::Object;

use crate::shape::NumpyArray;
use crate::table::{Array, NONE, Table};
use crate::targets::{Claim, Targets, Tie};

use crate::{Host, references};

/// Numbers and strings do not count, unless they are what is looked for.
pub const MAX_OBJECTS: usize = 1 << 22;
/// A longer path skips from its last but one step to its end.
pub const MAX_DEPTH: u8 = 48;
const MAX_ROOTS: usize = 1 << 20;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Status {
    Reachable,
    /// No root leads to it, and nothing more is known yet.
    Unrooted,
    /// It, or an object that leads to it, has references that no other object accounts for.
    Unexplained,
    Garbage,
}

/// Where a chain of references begins.
#[derive(Clone, Copy)]
pub enum Root {
    /// A module or its namespace, by its name. `__main__` has none.
    Module(Option<Text<'static>>),
    /// The globals of running code that belongs to no module.
    Globals,
    Variable {
        function: Text<'static>,
        name: Text<'static>,
    },
    /// A value that the function is in the middle of using, such as a loop's iterator.
    Temporary {
        function: Text<'static>,
    },
    /// A thread's context variables, or the exception that it is handling.
    ThreadState,
}

#[derive(Clone, Copy)]
pub struct Node {
    /// What refers to it. At depth 0, a reachable node has the position of its [`Root`] here.
    pub parent: u32,
    /// The references to it from unrooted objects.
    incoming: u32,
    pub depth: u8,
    pub status: Status,
    pub is_frozen: bool,
    /// Whether its native pointers have been followed.
    pub is_searched: bool,
}

/// While one exists, no other thread runs Python.
pub struct Graph<'a> {
    pub host: &'a Host,
    pub budget: Budget,
    pub classes: Classes,
    pub targets: Targets,
    pub nodes: Table<Node>,
    pub roots: Array<Root>,
    /// The nodes before this one have had their references followed.
    expanded: u32,
    /// What new nodes start as.
    arriving: Status,
    pending: Array<u32>,
}

impl<'a> Graph<'a> {
    /// # Safety
    /// `host` is true, and no other thread runs Python until the result is gone.
    pub unsafe fn new(host: &'a Host, groups: &[BlockGroup]) -> Option<Self> {
        Some(Self {
            host,
            budget: Budget::new(),
            classes: Classes::new()?,
            targets: Targets::new(groups)?,
            nodes: Table::new(MAX_OBJECTS + groups.as_flattened().len())?,
            roots: Array::new(MAX_ROOTS)?,
            expanded: 0,
            arriving: Status::Reachable,
            pending: Array::new(MAX_OBJECTS)?,
        })
    }

    #[inline(always)]
    pub fn node(&self, position: u32) -> Option<(Object, Node)> {
        // SAFETY: only objects are added.
        self.nodes
            .at(position)
            .map(|(address, node)| (unsafe { Object::new(self.host.layout, address) }, node))
    }

    pub fn add_root(&mut self, object: Object, root: Root) {
        if self.nodes.find(object.address()).is_none() {
            match self.roots.push(root) {
                Some(position) => self.meet(object, position, 0),
                None => self.budget.fall_short(Shortfall::Room),
            }
        }
    }

    /// Follows the references of all new nodes, breadth first.
    pub fn expand(&mut self) {
        while let Some((object, node)) = self.node(self.expanded).filter(|_| self.budget.spend(1)) {
            let (parent, depth) = Self::below(self.expanded, node);
            self.expanded += 1;
            references::each(self.host, object, self.classes.of(object), &mut |child| {
                self.meet(child, parent, depth);
                self.budget.spend(1)
            });
        }
    }

    /// The parent and depth of a node's children.
    fn below(position: u32, node: Node) -> (u32, u8) {
        match node.status {
            Status::Reachable if node.depth == MAX_DEPTH => (node.parent, MAX_DEPTH),
            _ => (position, (node.depth + 1).min(MAX_DEPTH)),
        }
    }

    #[inline(always)]
    fn meet(&mut self, object: Object, parent: u32, depth: u8) {
        let class = self.classes.of(object);
        if class.kind == Kind::Leaf && !self.has_a_target(object, class) {
            return;
        }
        let position = self.nodes.find(object.address()).or_else(|| self.add(object, class, parent, depth));
        if self.arriving == Status::Unrooted
            && parent != NONE
            && let Some(node) = position.and_then(|position| self.nodes.item(position))
            && node.status == Status::Unrooted
        {
            node.incoming += 1;
            if node.parent == NONE {
                node.parent = parent;
            }
        }
    }

    fn add(&mut self, object: Object, class: Class, parent: u32, depth: u8) -> Option<u32> {
        let has_a_target = self.has_a_target(object, class);
        let node =
            Node { parent, incoming: 0, depth, status: self.arriving, is_frozen: false, is_searched: false };
        // Even a full table takes the owners, so that a huge container is still found.
        let fits = has_a_target || (self.nodes.len() as usize) < MAX_OBJECTS;
        let Some(position) = fits.then(|| self.nodes.insert(object.address(), node)).flatten() else {
            self.budget.fall_short(Shortfall::Room);
            return None;
        };
        if has_a_target {
            let parent = if depth == 0 { NONE } else { parent };
            each_tie(object, class, |address, tie| {
                // A view that is garbage says nothing of what else keeps its base's memory.
                let counts = tie != Tie::Shows || self.arriving == Status::Reachable;
                if let Some(target) = find(&self.targets, address, tie).filter(|_| counts) {
                    self.targets.claim(target, Claim { node: position, tie }, parent);
                }
            });
        }
        Some(position)
    }

    #[inline(always)]
    fn has_a_target(&self, object: Object, class: Class) -> bool {
        let mut found = false;
        each_tie(object, class, |address, tie| found |= find(&self.targets, address, tie).is_some());
        found
    }

    /// Adds a tracked object if no root leads to it. From the first call on, references among such objects
    /// are counted.
    pub fn add_unrooted(&mut self, object: Object, is_frozen: bool) {
        self.arriving = Status::Unrooted;
        self.meet(object, NONE, 0);
        if is_frozen && let Some(node) = self.nodes.find(object.address()).and_then(|at| self.nodes.item(at))
        {
            node.is_frozen = true;
        }
    }

    /// The node at that address, if no root leads to it and it has a reference that the scan has not seen. A
    /// word that holds its address may then be that reference.
    pub fn loose(&self, address: usize) -> Option<u32> {
        self.nodes.find(address).filter(|&position| self.is_loose(position, Status::Unexplained))
    }

    fn is_loose(&self, position: u32, status: Status) -> bool {
        self.node(position).is_some_and(|(object, node)| {
            node.status == status && object.count_and_frozen().0 > node.incoming.into()
        })
    }

    /// Makes a loose node a root.
    pub fn adopt_as(&mut self, position: u32, root: Root) {
        if let Some(root) = self.roots.push(root) {
            self.spread(position, Status::Reachable, (root, 0));
        }
    }

    /// Makes a loose node the child of a reachable one.
    pub fn adopt_by(&mut self, position: u32, parent: u32) {
        if let Some((_, node)) = self.node(parent).filter(|(_, node)| node.status == Status::Reachable) {
            self.spread(position, Status::Reachable, Self::below(parent, node));
        }
    }

    /// Decides about every node that is still unrooted, if the scan has seen all references.
    pub fn tell_garbage(&mut self) {
        for position in 0..self.nodes.len() {
            if self.budget.shortfall().is_none() && self.is_loose(position, Status::Unrooted) {
                self.spread(position, Status::Unexplained, (NONE, 0));
            }
        }
        for position in 0..self.nodes.len() {
            if self.budget.shortfall().is_none()
                && let Some(node) = self.nodes.item(position).filter(|node| node.status == Status::Unrooted)
            {
                node.status = Status::Garbage;
            }
        }
    }

    /// Raises a node and all those that it leads to by one status: to unexplained, or on to reachable.
    fn spread(&mut self, start: u32, status: Status, place: (u32, u8)) {
        let lower = if status == Status::Reachable { Status::Unexplained } else { Status::Unrooted };
        let mark = |graph: &mut Self, position: u32, (parent, depth): (u32, u8)| {
            if let Some(node) = graph.nodes.item(position).filter(|node| node.status == lower) {
                *node = Node { parent, depth, status, ..*node };
                graph.pending.push(position);
            }
        };
        self.pending.clear();
        mark(self, start, place);
        let mut done = 0;
        while let Some((position, (object, node))) =
            self.pending.at(done).and_then(|at| Some((at, self.node(at)?)))
        {
            done += 1;
            references::each(self.host, object, self.classes.of(object), &mut |child| {
                if let Some(child) = self.nodes.find(child.address()) {
                    mark(self, child, Self::below(position, node));
                }
                self.budget.spend(1)
            });
        }
    }
}

/// Visits the addresses by which an object may have a block.
#[inline(always)]
fn each_tie(object: Object, class: Class, mut visit: impl FnMut(usize, Tie)) {
    visit(object.address(), Tie::Is);
    let shown = NumpyArray::new(object, class).filter(|array| array.base().is_some()).map(NumpyArray::data);
    references::each_pointer(object, class, |address| {
        visit(address, if Some(address) == shown { Tie::Shows } else { Tie::PointsAt });
    });
}

#[inline(always)]
fn find(targets: &Targets, address: usize, tie: Tie) -> Option<usize> {
    if tie == Tie::Shows { targets.around(address) } else { targets.near(address) }
}
