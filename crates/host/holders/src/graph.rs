//! The objects that a scan has met, each with the one that led to it.

use leakscan_cpython::PyStr;
use leakscan_protocol::BlockGroup;

use crate::budget::{Budget, IncompleteScan};
use crate::classes::{Class, Classes, TypeKind};
use crate::object::Object;

use crate::shape::NumpyArray;
use crate::table::{AddressTable, MappedVec, NONE};
use crate::targets::{Claim, Ownership, Targets};

use crate::{PythonRuntime, faults, references};

/// The most objects in a scan. Numbers and strings are not stored, unless they own a target block.
pub const MAX_OBJECTS: usize = 1 << 26;
/// A longer path is cut at this depth, and goes straight on to its last object.
pub const MAX_DEPTH: u8 = 48;
const MAX_ROOTS: usize = 1 << 20;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Reachability {
    Reachable,
    /// No root leads to it, and nothing more is known yet.
    Unrooted,
    /// It, or an object that leads to it, has references that no other object accounts for.
    Unexplained,
    Garbage,
}

/// Where a chain of references begins.
#[derive(Clone, Copy)]
pub enum ReferenceRoot {
    /// A module or its namespace, by its name. `__main__` has none.
    Module(Option<PyStr<'static>>),
    /// The globals of running code that belongs to no module.
    Globals,
    Variable {
        function: PyStr<'static>,
        name: PyStr<'static>,
    },
    /// A value that the function is in the middle of using, such as a loop's iterator.
    Temporary {
        function: PyStr<'static>,
    },
    /// A thread's context variables, or the exception that it is handling.
    ThreadState,
}

#[derive(Clone, Copy)]
pub struct ObjectNode {
    /// What refers to it. At depth 0, a reachable node has the position of its [`ReferenceRoot`] here.
    pub parent: u32,
    /// The references to it from unrooted objects.
    incoming: u32,
    pub depth: u8,
    pub status: Reachability,
    pub is_frozen: bool,
    /// Whether its native pointers have been followed.
    pub is_searched: bool,
    /// Whether another object's native pointers lead to it from afar.
    pub has_native_referrer: bool,
}

/// The process has no other thread.
pub struct Graph<'a> {
    pub runtime: &'a PythonRuntime,
    pub budget: Budget,
    pub classes: Classes,
    pub targets: Targets,
    pub nodes: AddressTable<ObjectNode>,
    pub roots: MappedVec<ReferenceRoot>,
    /// The nodes before this one have had their references followed.
    expanded: u32,
    /// The status that new nodes get.
    initial_status: Reachability,
    pending: MappedVec<u32>,
}

impl<'a> Graph<'a> {
    /// # Safety
    /// `runtime` describes the interpreter, and no other thread runs Python until the result is gone.
    pub unsafe fn new(runtime: &'a PythonRuntime, groups: &[BlockGroup]) -> Option<Self> {
        // SAFETY: the caller's promise.
        let modules = unsafe { Object::new(runtime.layout, runtime.modules()) };
        let types = faults::try_step(|| runtime.types.with_modules(runtime, modules));
        Some(Self {
            runtime,
            budget: Budget::new(),
            classes: Classes::new(types?)?,
            targets: Targets::new(groups)?,
            nodes: AddressTable::new(MAX_OBJECTS + groups.as_flattened().len())?,
            roots: MappedVec::new(MAX_ROOTS)?,
            expanded: 0,
            initial_status: Reachability::Reachable,
            pending: MappedVec::new(MAX_OBJECTS)?,
        })
    }

    /// Runs a step that may crash or hang on what it reads. The scan then goes on, but has not seen all.
    #[inline(always)]
    pub fn try_step(&mut self, mut step: impl FnMut(&mut Self)) {
        if faults::try_step(|| step(self)).is_none() {
            self.budget.mark_incomplete(IncompleteScan::Fault);
        }
    }

    /// Calls `visit` with each object that this one refers to, for as long as there is time.
    #[inline(always)]
    fn each_child(&mut self, object: Object, visit: impl Fn(&mut Self, Object)) {
        self.try_step(|graph| {
            references::each_reference(graph.runtime, object, graph.classes.class_of(object), &mut |child| {
                visit(graph, child);
                graph.budget.spend_steps(1)
            })
        });
    }

    #[inline(always)]
    pub fn node_at(&self, position: u32) -> Option<(Object, ObjectNode)> {
        // SAFETY: only objects are added.
        self.nodes
            .at(position)
            .map(|(address, node)| (unsafe { Object::new(self.runtime.layout, address) }, node))
    }

    pub fn add_root(&mut self, object: Object, root: ReferenceRoot) {
        if self.nodes.position_of(object.address()).is_none() {
            match self.roots.push(root) {
                Some(position) => self.visit_object(object, position, 0),
                None => self.budget.mark_incomplete(IncompleteScan::Room),
            }
        }
    }

    /// Follows the references of all new nodes, breadth first.
    pub fn follow_references(&mut self) {
        while let Some((object, node)) = self.node_at(self.expanded).filter(|_| self.budget.spend_steps(1)) {
            let (parent, depth) = Self::child_placement(self.expanded, node);
            self.expanded += 1;
            self.each_child(object, |graph, child| graph.visit_object(child, parent, depth));
        }
    }

    /// The parent and depth of a node's children.
    fn child_placement(position: u32, node: ObjectNode) -> (u32, u8) {
        match node.status {
            Reachability::Reachable if node.depth == MAX_DEPTH => (node.parent, MAX_DEPTH),
            _ => (position, (node.depth + 1).min(MAX_DEPTH)),
        }
    }

    #[inline(always)]
    fn visit_object(&mut self, object: Object, parent: u32, depth: u8) {
        let class = self.classes.class_of(object);
        if class.kind == TypeKind::Leaf && !self.has_a_target(object, class) {
            return;
        }
        let position =
            self.nodes.position_of(object.address()).or_else(|| self.add_node(object, class, parent, depth));
        if self.initial_status == Reachability::Unrooted
            && parent != NONE
            && let Some(node) = position.and_then(|position| self.nodes.item_mut(position))
            && node.status == Reachability::Unrooted
        {
            node.incoming += 1;
            if node.parent == NONE {
                node.parent = parent;
            }
        }
    }

    fn add_node(&mut self, object: Object, class: Class, parent: u32, depth: u8) -> Option<u32> {
        let has_a_target = self.has_a_target(object, class);
        let node = ObjectNode {
            parent,
            incoming: 0,
            depth,
            status: self.initial_status,
            is_frozen: false,
            is_searched: false,
            has_native_referrer: false,
        };
        // The owners of target blocks are added even past the limit, so that a huge container is still
        // found.
        let fits = has_a_target || (self.nodes.len() as usize) < MAX_OBJECTS;
        let Some(position) = fits.then(|| self.nodes.insert(object.address(), node)).flatten() else {
            self.budget.mark_incomplete(IncompleteScan::Room);
            return None;
        };
        if has_a_target {
            let parent = if depth == 0 { NONE } else { parent };
            each_owned_address(object, class, |address, ownership| {
                // A view claims its base's memory only if the view is reachable. An unreachable view does
                // not show what keeps that memory alive.
                let counts = ownership != Ownership::IsView || self.initial_status == Reachability::Reachable;
                if let Some(target) = find_target(&self.targets, address, ownership).filter(|_| counts) {
                    self.targets.add_claim(target, Claim { node: position, ownership }, parent);
                }
            });
        }
        Some(position)
    }

    #[inline(always)]
    fn has_a_target(&self, object: Object, class: Class) -> bool {
        let mut found = false;
        each_owned_address(object, class, |address, ownership| {
            found |= find_target(&self.targets, address, ownership).is_some()
        });
        found
    }

    /// Adds a tracked object if no root leads to it. From the first call on, references among such objects
    /// are counted.
    pub fn add_unrooted(&mut self, object: Object, is_frozen: bool) {
        self.initial_status = Reachability::Unrooted;
        self.visit_object(object, NONE, 0);
        if is_frozen
            && let Some(node) =
                self.nodes.position_of(object.address()).and_then(|at| self.nodes.item_mut(at))
        {
            node.is_frozen = true;
        }
    }

    /// The node at that address, if no root leads to it and it has a reference that the scan has not seen. A
    /// word that holds its address may then be that reference.
    pub fn find_unexplained(&self, address: usize) -> Option<u32> {
        self.nodes
            .position_of(address)
            .filter(|&position| self.has_unseen_reference(position, Reachability::Unexplained))
    }

    fn has_unseen_reference(&self, position: u32, status: Reachability) -> bool {
        self.node_at(position).is_some_and(|(object, node)| {
            node.status == status && object.count_and_frozen().0 > node.incoming.into()
        })
    }

    pub fn is_unexplained(&self, position: u32) -> bool {
        self.nodes.at(position).is_some_and(|(_, node)| node.status == Reachability::Unexplained)
    }

    /// Makes an unexplained node a root.
    pub fn promote_to_root(&mut self, position: u32, root: ReferenceRoot) {
        if let Some(root) = self.roots.push(root) {
            self.propagate_status(position, Reachability::Reachable, (root, 0));
        }
    }

    /// Makes an unexplained node the child of a reachable one.
    pub fn attach_to_parent(&mut self, position: u32, parent: u32) {
        if let Some((_, node)) =
            self.node_at(parent).filter(|(_, node)| node.status == Reachability::Reachable)
        {
            self.propagate_status(position, Reachability::Reachable, Self::child_placement(parent, node));
        }
    }

    /// Classifies every node that is still unrooted, if the scan has seen all references. One that has more
    /// references than the scan found is unexplained, with all that it leads to. The rest are garbage.
    pub fn classify_unrooted(&mut self) {
        for position in 0..self.nodes.len() {
            if !self.budget.is_cut_short() && self.has_unseen_reference(position, Reachability::Unrooted) {
                self.propagate_status(position, Reachability::Unexplained, (NONE, 0));
            }
        }
        for position in 0..self.nodes.len() {
            if !self.budget.is_cut_short()
                && let Some(node) =
                    self.nodes.item_mut(position).filter(|node| node.status == Reachability::Unrooted)
            {
                node.status = Reachability::Garbage;
            }
        }
    }

    /// Gives a new status to a node and all that it leads to: unrooted nodes become unexplained, or
    /// unexplained ones reachable.
    fn propagate_status(&mut self, start: u32, status: Reachability, place: (u32, u8)) {
        let lower = if status == Reachability::Reachable {
            Reachability::Unexplained
        } else {
            Reachability::Unrooted
        };
        let mark = |graph: &mut Self, position: u32, (parent, depth): (u32, u8)| {
            if let Some(node) = graph.nodes.item_mut(position).filter(|node| node.status == lower) {
                *node = ObjectNode { parent, depth, status, ..*node };
                graph.pending.push(position);
            }
        };
        self.pending.clear();
        mark(self, start, place);
        let mut done = 0;
        while let Some((position, (object, node))) =
            self.pending.at(done).and_then(|at| Some((at, self.node_at(at)?)))
        {
            done += 1;
            self.each_child(object, |graph, child| {
                if let Some(child) = graph.nodes.position_of(child.address()) {
                    mark(graph, child, Self::child_placement(position, node));
                }
            });
        }
    }
}

/// Visits each address that may be in a block which the object owns.
#[inline(always)]
fn each_owned_address(object: Object, class: Class, mut visit: impl FnMut(usize, Ownership)) {
    visit(object.address(), Ownership::IsBlock);
    let shown = NumpyArray::new(object, class).filter(|array| array.base().is_some()).map(NumpyArray::data);
    references::each_pointer(object, class, |address| {
        visit(address, if Some(address) == shown { Ownership::IsView } else { Ownership::PointsAt });
    });
}

#[inline(always)]
fn find_target(targets: &Targets, address: usize, ownership: Ownership) -> Option<usize> {
    if ownership == Ownership::IsView {
        targets.containing_address(address)
    } else {
        targets.starting_near(address)
    }
}
