//! Follows a chain of blocks with the types that are known, and writes it down.

use super::fields::{Contents, Layout, Sought};
use super::standard_library::is_internal;
use super::{Namer, short_name};
use crate::Scan;
use crate::arch::WORD;
use crate::heap::BlockId;
use crate::roots::Origin;

/// A block with this many pointers is taken for an array of them.
const ARRAY_POINTERS: usize = 16;
/// The most steps that are written at each end of a path.
const WRITTEN_STEPS: usize = 6;
const LINKED_LIST: &str = "linked list";
const TREE: &str = "tree";
const LINKED_NODES: &str = "linked nodes";

/// A pointer on a path.
#[derive(Clone, Copy)]
pub struct Hop {
    pub source: BlockId,
    pub offset: u64,
    pub target: BlockId,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A member of what came before.
    Field(String),
    /// Its address tells it from others of its type.
    Container { name: &'static str, address: u64, length: Option<u64> },
    /// An object of that type.
    Object(String),
}

impl Step {
    /// Whether it stands for objects that point at one another, such as those in a hash table's bucket.
    pub fn is_link(&self) -> bool {
        matches!(self, Self::Container { name: LINKED_LIST | TREE | LINKED_NODES, .. })
    }

    /// That of a container or an object.
    pub fn type_name(&self) -> Option<&str> {
        match self {
            Self::Field(_) => None,
            Self::Container { name, .. } => Some(name),
            Self::Object(name) => Some(name),
        }
    }
}

#[derive(Default)]
pub struct Path {
    /// The name and the scope of the variable at which it begins. Both are empty for a lost object.
    pub variable: (String, String),
    pub steps: Vec<Step>,
    /// The first `weak_ptr` on it whose object is alive: the block that it is in, and the one that it points at.
    pub weak_pointer: Option<(Option<BlockId>, BlockId)>,
    /// Whether it ends in a container's own memory, and not in an object.
    pub ends_in_container: bool,
    /// Whether a word of unknown type leads to a class that is not from the root's module, as a stale one may.
    pub strays: bool,
}

impl Path {
    /// Such as `g_server.sessions → map → Session.body → vector`.
    pub fn text(&self) -> String {
        let (name, scope) = &self.variable;
        let mut parts = vec![name.clone()];
        for step in &self.steps {
            match (step, parts.last_mut()) {
                (Step::Field(field), Some(last)) => *last = format!("{last}.{field}"),
                _ => parts.extend(step.type_name().map(str::to_owned)),
            }
        }
        parts[0] = format!("{} {scope}", parts[0]).trim().to_owned();
        parts.retain(|part| !part.is_empty());
        if parts.len() > 2 * WRITTEN_STEPS {
            parts.splice(WRITTEN_STEPS..parts.len() - WRITTEN_STEPS, ["…".to_owned()]);
        }
        parts.join(" → ")
    }
}

/// A path, and what is known of the block or variable at which it stands.
#[derive(Default)]
struct Walk {
    path: Path,
    block: Option<BlockId>,
    contents: Option<Contents>,
    /// The name of its type, which is not among the steps yet.
    name: Option<String>,
    /// Where the latest pointer was in its block, if it led to a block of the same kind.
    link: Option<u64>,
    /// That of the root, if it is a global or in a frame.
    module: Option<usize>,
    has_untyped_hop: bool,
}

impl Namer<'_> {
    /// The path from the root that points at `top`, if one does, along the hops. They may have a gap.
    pub fn path(&mut self, scan: &Scan, top: BlockId, is_rooted: bool, hops: &[Hop]) -> Path {
        let (mut walk, blocks) = (Walk::default(), &scan.graph.blocks);
        let roots = is_rooted.then(|| scan.roots.pointing_at(blocks.range(top))).flatten();
        walk.module = roots.as_ref().and_then(|(origin, _)| match *origin {
            Origin::Globals { module } => Some(module),
            Origin::Frame { thread, frame } => {
                self.process.module_at(scan.threads.all[thread].frames[frame].instruction)
            }
            _ => None,
        });
        match roots.and_then(|(origin, roots)| self.variable_of(origin, &roots, scan.threads)) {
            Some(variable) => {
                (walk.path.variable, walk.contents) =
                    ((variable.name.unwrap_or_default(), variable.scope), variable.contents);
                self.follow(scan, &mut walk, variable.address, variable.value, top);
            }
            None => {
                let closing = hops.last().filter(|hop| hop.target == top);
                let object =
                    closing.and_then(|hop| self.shared_object(blocks.start(hop.source) + hop.offset));
                let contents = object.and_then(|object| {
                    Some(Contents {
                        of: self.type_of(&object)?,
                        address: object.address,
                        layout: Layout::One,
                    })
                });
                self.enter(scan, &mut walk, top, contents);
            }
        }
        for hop in hops {
            if let Some(before) = walk.block.filter(|before| *before != hop.source) {
                let moved = |contents: Contents| Contents {
                    address: contents
                        .address
                        .wrapping_sub(blocks.start(before))
                        .wrapping_add(blocks.start(hop.source)),
                    ..contents
                };
                let contents = walk.contents.filter(|_| blocks.are_alike(before, hop.source)).map(moved);
                self.enter(scan, &mut walk, hop.source, contents);
            }
            let address = blocks.start(hop.source) + hop.offset;
            self.follow(scan, &mut walk, address, scan.process.memory.word(address).unwrap_or(0), hop.target);
        }
        let label = walk.name.take().or_else(|| {
            self.label_of(walk.contents.filter(|contents| names_block(contents, scan, walk.block))?.of)
        });
        walk.path.ends_in_container |=
            walk.contents.is_none() && walk.block.is_some_and(|block| has_many_pointers(scan, block));
        walk.path.steps.extend(label.map(Step::Object));
        walk.path
    }

    fn follow(&mut self, scan: &Scan, walk: &mut Walk, address: u64, value: u64, target: BlockId) {
        let sought = Sought { address, value, target: scan.graph.blocks.range(target) };
        let Some(mut descent) =
            walk.contents.and_then(|contents| self.descend(contents, walk.name.as_deref(), &sought))
        else {
            // Blocks inherit words from their last owner, and globals do not.
            walk.has_untyped_hop |= walk.block.is_some();
            self.follow_untyped(scan, walk, &sought, target);
            return self.enter(scan, walk, target, None);
        };
        if let Some(weak) = descent.weak_pointer {
            // With no owner left, a weak_ptr is what keeps the block of `make_shared`.
            match scan
                .process
                .memory
                .word(weak.wrapping_add(WORD))
                .and_then(|control| self.shared_count(control))
            {
                Some(0) => descent.steps.push(Step::Object("expired weak_ptr".into())),
                _ => _ = walk.path.weak_pointer.get_or_insert((walk.block, target)),
            }
        }
        let is_link = walk.block.is_some()
            && walk.name.is_some()
            && walk.contents.zip(descent.target).is_some_and(|(from, to)| {
                let names = [from.of, to.of].map(|of| self.describe(of).and_then(|found| found.name.clone()));
                names[0] == names[1]
                    && !descent.steps.iter().any(|step| matches!(step, Step::Container { .. }))
                    && !matches!(from.layout, Layout::Node(_))
            });
        let link = walk.block.filter(|_| is_link).map(|block| address - scan.graph.blocks.start(block));
        match (link, walk.link, walk.path.steps.last_mut()) {
            (Some(link), Some(before), Some(Step::Container { name, .. })) => {
                *name = if link == before { name } else { TREE }
            }
            (Some(_), ..) => {
                walk.path.steps.push(Step::Container { name: LINKED_LIST, address, length: None })
            }
            _ => walk.path.steps.append(&mut descent.steps),
        }
        walk.link = link;
        self.enter(scan, walk, target, descent.target);
    }

    /// Without types, a few containers still show by their shape.
    fn follow_untyped(&mut self, scan: &Scan, walk: &mut Walk, sought: &Sought, target: BlockId) {
        let (blocks, steps) = (&scan.graph.blocks, &mut walk.path.steps);
        let is_link = walk.block.is_some_and(|block| blocks.size(block) == blocks.size(target));
        let follows_container = matches!(steps.last(), Some(Step::Container { .. })) && walk.name.is_none();
        let container = |name, address| Step::Container { name, address, length: None };
        walk.path.ends_in_container = false;
        if is_vector(scan, sought) {
            steps.extend(
                walk.name.take().map(Step::Object).into_iter().chain([container("vector", sought.address)]),
            );
            walk.path.ends_in_container = true;
        } else if is_link && walk.link.is_some() {
            if !matches!(steps.last(), Some(Step::Container { name: LINKED_NODES, .. })) {
                steps.push(container(LINKED_NODES, 0));
            }
            walk.path.ends_in_container = true;
        } else if let Some(block) = walk
            .block
            .filter(|&block| !follows_container && walk.name.is_none() && has_many_pointers(scan, block))
        {
            steps.push(container("array", blocks.start(block)));
        } else if !is_link {
            steps.extend(walk.name.take().map(Step::Object));
        }
        walk.link = is_link.then_some(0);
    }

    /// A vtable knows better than the type of the pointer that led here.
    fn enter(&mut self, scan: &Scan, walk: &mut Walk, block: BlockId, contents: Option<Contents>) {
        let is_storage =
            contents.is_some_and(|contents| !matches!(contents.layout, Layout::One | Layout::Row));
        let object = (!is_storage).then(|| self.object_at(scan.graph.blocks.start(block))).flatten();
        (walk.block, walk.contents) = (Some(block), contents);
        if contents.is_some() {
            walk.path.ends_in_container = is_storage;
        }
        walk.name = match object {
            Some(object) => {
                walk.path.strays |= walk.has_untyped_hop && walk.module != Some(object.module());
                let own = self.type_of(&object).map(|of| Contents {
                    of,
                    address: object.address,
                    layout: Layout::One,
                });
                walk.contents = own.or(contents.map(|contents| Contents { layout: Layout::One, ..contents }));
                Some(object.name)
            }
            None => contents
                .filter(|contents| {
                    names_block(contents, scan, Some(block)) && !matches!(contents.layout, Layout::Buckets(_))
                })
                .and_then(|contents| self.describe(contents.of))
                .filter(|found| {
                    !is_internal(found) && !matches!(found.kind, leakscan_symbols::TypeKind::Scalar)
                })
                .and_then(|found| found.name.as_deref().map(short_name)),
        };
    }
}

/// A pointer into a block's middle, as to the links of an intrusive list, gives the type of only a part.
fn names_block(contents: &Contents, scan: &Scan, block: Option<BlockId>) -> bool {
    const CONTROL_BYTES: u64 = 3 * WORD;
    contents.layout != Layout::One
        || block.is_some_and(|block| {
            contents.address.wrapping_sub(scan.graph.blocks.start(block)) <= CONTROL_BYTES
        })
}

fn has_many_pointers(scan: &Scan, block: BlockId) -> bool {
    scan.graph.pointers_in(block).filter(|pointer| !pointer.is_interior()).nth(ARRAY_POINTERS - 1).is_some()
}

/// Whether the pointer is the first of three that mark the start, the end and the capacity of its block.
fn is_vector(scan: &Scan, sought: &Sought) -> bool {
    let Some([start, end, capacity]) = scan.process.memory.words(sought.address) else { return false };
    let size = sought.target.end - sought.target.start;
    let slack = if size > scan.process.memory.page { scan.process.memory.page + 4 * WORD } else { 4 * WORD };
    start == sought.target.start
        && start <= end
        && end <= capacity
        && start < capacity
        && sought.target.end.checked_sub(capacity).is_some_and(|rest| rest < slack)
}
