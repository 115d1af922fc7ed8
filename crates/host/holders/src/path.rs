//! Puts the way from a root to an object into words. Only names appear: never a key or an index.

use leakscan_cpython::PyStr;
use leakscan_protocol::FixedText;

use crate::classes::TypeKind;
use crate::graph::{Graph, MAX_DEPTH, ReferenceRoot};
use crate::memory::{WORD, read_unchecked};
use crate::object::{Object, flag};
use crate::references::{attribute_values, instance_dict};
use crate::roots::{PythonFrame, variable_names};
use crate::shape::NumpyArray;

pub type HolderPath = FixedText<400>;
type PathStep = FixedText<96>;

const ITEM: &[u8] = b"[*]";
/// A namespace with more names than this is being used as a collection.
const MAX_NAMES: usize = 1 << 14;

/// The nodes from a root to a reachable node.
#[derive(Clone, Copy)]
pub struct Chain {
    nodes: [u32; MAX_DEPTH as usize + 1],
    length: usize,
}

impl Chain {
    pub fn leading_to(graph: &Graph, mut position: u32) -> Option<Self> {
        let mut chain = Self { nodes: [0; _], length: usize::from(graph.node_at(position)?.1.depth) + 1 };
        for slot in chain.nodes.get_mut(..chain.length)?.iter_mut().rev() {
            *slot = position;
            position = graph.node_at(position)?.1.parent;
        }
        Some(chain)
    }

    pub fn nodes(&self) -> &[u32] {
        self.nodes.get(..self.length).unwrap_or_default()
    }

    pub fn object_at(&self, graph: &Graph, depth: usize) -> Option<Object> {
        Some(graph.node_at(*self.nodes().get(depth)?)?.0)
    }

    fn root(&self, graph: &Graph) -> Option<ReferenceRoot> {
        graph.roots.at(graph.node_at(*self.nodes().first()?)?.1.parent)
    }

    /// Whether the node at that depth holds the attributes of a module, a class or an instance.
    pub fn is_namespace(&self, graph: &mut Graph, depth: usize) -> bool {
        let Some(above) = depth.checked_sub(1).and_then(|above| self.object_at(graph, above)) else {
            return matches!(self.root(graph), Some(ReferenceRoot::Module(_) | ReferenceRoot::Globals));
        };
        instance_dict(above, graph.classes.class_of(above)).map(Object::address)
            == self.object_at(graph, depth).map(Object::address)
    }

    /// Whether the node at that depth is a collection that a program could be filling.
    pub fn is_container(&self, graph: &mut Graph, depth: usize) -> bool {
        match self.object_at(graph, depth).map(|object| graph.classes.class_of(object).kind) {
            Some(TypeKind::Array) => {
                self.step_to(graph, depth + 1).is_some_and(|step| step.as_bytes() == ITEM)
            }
            Some(TypeKind::Tuple) | None => false,
            Some(kind) => kind.is_collection() && !self.is_namespace(graph, depth),
        }
    }

    /// The path to the node at the depth `end`. Above the depth `named`, it gives the class of each instance
    /// that has no name of its own.
    pub fn path_to(&self, graph: &mut Graph, named: usize, end: usize) -> HolderPath {
        let mut path = match self.class_of_self(graph) {
            Some(class) => HolderPath::of(&[class, b"."]),
            None => HolderPath::EMPTY,
        };
        path.push(self.root(graph).map_or(HolderPath::EMPTY, root_label).as_bytes());
        let (mut previous, mut repeats) = (PathStep::EMPTY, 0);
        for depth in 1..=end {
            let mut step = self.step_to(graph, depth).unwrap_or(PathStep::EMPTY);
            if step.as_bytes() == ITEM
                && let Some(class) = self.python_class_at(graph, depth).filter(|_| depth < named)
            {
                step = PathStep::of(&[b"[<", class, b">]"]);
            }
            let text = step.as_bytes();
            if text.is_empty() {
                continue;
            }
            repeats = if text == previous.as_bytes() { repeats + 1 } else { 0 };
            match repeats {
                _ if depth == MAX_DEPTH.into() && repeats >= 3 => break,
                _ if depth == MAX_DEPTH.into() => path.push(b"..."),
                0..3 if path.as_bytes().is_empty() => path.push(text.strip_prefix(b".").unwrap_or(text)),
                0..3 => path.push(text),
                3 => path.push(b"..."),
                _ => {}
            }
            previous = step;
        }
        path
    }

    /// If the root is a method's `self` or `cls`, the class that it stands for. That is often a subclass of
    /// the one that has the method.
    fn class_of_self(&self, graph: &mut Graph) -> Option<&'static [u8]> {
        let ReferenceRoot::Variable { name, .. } = self.root(graph)? else { return None };
        let is_cell = graph.classes.class_of(self.object_at(graph, 0)?).kind == TypeKind::Cell;
        let object = self.object_at(graph, is_cell.into())?;
        match to_utf8_step(name).as_bytes() {
            b"self" => Some(object.class().name()),
            b"cls" => Some(object.as_type()?.name()),
            _ => None,
        }
    }

    /// The class of the node at that depth, if it has attributes and is no collection.
    fn python_class_at(&self, graph: &mut Graph, depth: usize) -> Option<&'static [u8]> {
        let object = self.object_at(graph, depth)?;
        let is_mutable =
            object.class().slots().flags & (flag::HEAP_TYPE | flag::IMMUTABLE) == flag::HEAP_TYPE;
        (is_mutable && graph.classes.class_of(object).kind == TypeKind::Other).then(|| object.class().name())
    }

    /// What leads from the node above to the one at that depth. None for a step that code never spells.
    fn step_to(&self, graph: &mut Graph, depth: usize) -> Option<PathStep> {
        let (runtime, parent, child) =
            (graph.runtime, self.object_at(graph, depth - 1)?, self.object_at(graph, depth)?);
        let (class, child_kind) = (graph.classes.class_of(parent), graph.classes.class_of(child).kind);
        let is_child = |object: Object| object.address() == child.address();
        let is_own_frame = (class.kind, child_kind) == (TypeKind::Generator, TypeKind::Frame);
        if self.is_namespace(graph, depth) || class.kind == TypeKind::Cell || is_own_frame {
            return None;
        }
        if self.is_namespace(graph, depth - 1) {
            let key = parent.dict_items(runtime).take(MAX_NAMES).find(|(_, value)| is_child(*value));
            let step = attribute_step(b".", key.and_then(|(key, _)| key.as_text()));
            let is_output = depth == 1 && names_cell_output(graph, parent, step.as_bytes());
            return Some(if is_output { PathStep::of(&[b".Out", ITEM]) } else { step });
        }
        if let Some(frame) = PythonFrame::from_object(runtime, parent, class.kind)
            && let Some((name, _)) = frame.variables().find(|(_, value)| *value == child.address())
        {
            return Some(attribute_step(b".<locals>.", Some(name)));
        }
        if let Some(name) = inline_attribute(parent, child).or_else(|| self.closure_variable(graph, depth)) {
            return Some(attribute_step(b".", Some(name)));
        }
        // SAFETY: the type declares a field at that offset.
        let holds_child =
            |(_, offset): &(_, usize)| unsafe { parent.read_field::<usize>(*offset) } == child.address();
        if let Some((name, _)) = parent.class().object_members().find(holds_child) {
            return Some(PathStep::of(&[b".", name]));
        }
        Some(match (class.kind, child_kind) {
            _ if NumpyArray::new(parent, class).and_then(NumpyArray::base).is_some_and(is_child) => {
                PathStep::of(&[b".base"])
            }
            _ if is_child(parent.class().object()) => PathStep::of(&[b".__class__"]),
            (TypeKind::LruCache, _) => PathStep::of(&[b".<lru_cache>"]),
            (TypeKind::Function, TypeKind::Tuple) => PathStep::of(&[b".__defaults__"]),
            (kind, _) if kind.is_collection() || kind == TypeKind::Array => PathStep::of(&[ITEM]),
            _ => PathStep::of(&[b".<", child.class().name(), b">"]),
        })
    }

    /// The name of the cell at that depth, if it is in a function's closure.
    fn closure_variable(&self, graph: &mut Graph, depth: usize) -> Option<PyStr<'static>> {
        let [function, cells, cell] = [2, 1, 0].map(|above| self.object_at(graph, depth.checked_sub(above)?));
        let (function, cells, cell) = (function?, cells?, cell?);
        (graph.classes.class_of(function).kind == TypeKind::Function
            && graph.classes.class_of(cell).kind == TypeKind::Cell)
            .then_some(())?;
        // SAFETY: it is a function.
        let code = unsafe { function.child_at(function.layout.function_code) }?;
        let index =
            cells.tuple_items().position(|item| item.is_some_and(|it| it.address() == cell.address()))?;
        let first = variable_names(code).count().checked_sub(cells.tuple_items().count())?;
        variable_names(code).nth(first + index)?
    }
}

/// Whether the step is one of IPython's names for a result in `Out`, such as `_8` or `__`. Each result has
/// its own, so by those names no two would seem to have one holder.
fn names_cell_output(graph: &Graph, namespace: Object, step: &[u8]) -> bool {
    let is_alias = |rest: &[u8]| matches!(rest, b"_" | b"__") || rest.iter().all(u8::is_ascii_digit);
    let mut names = namespace.dict_items(graph.runtime).take(MAX_NAMES).filter_map(|(key, _)| key.as_text());
    step.strip_prefix(b"._").is_some_and(is_alias) && names.any(|name| name.utf8().eq(*b"_oh"))
}

fn root_label(root: ReferenceRoot) -> HolderPath {
    let (name, rest) = match root {
        ReferenceRoot::Module(name) => (name, PathStep::EMPTY),
        ReferenceRoot::Globals => (None, PathStep::EMPTY),
        ReferenceRoot::Variable { function, name } => {
            (Some(function), attribute_step(b".<locals>.", Some(name)))
        }
        ReferenceRoot::Temporary { function } => (Some(function), PathStep::of(&[b".<temporary>"])),
        ReferenceRoot::ThreadState => (None, PathStep::of(&[b"<thread state>"])),
    };
    HolderPath::of(&[name.map_or(PathStep::EMPTY, to_utf8_step).as_bytes(), rest.as_bytes()])
}

fn to_utf8_step(name: PyStr) -> PathStep {
    let mut text = PathStep::EMPTY;
    name.utf8().take(size_of::<PathStep>()).for_each(|byte| text.push(&[byte]));
    text
}

/// A name as the source has it. One that no source could have may be the user's data, and is left out.
fn attribute_step(prefix: &[u8], name: Option<PyStr>) -> PathStep {
    let text = name.map_or(PathStep::EMPTY, to_utf8_step);
    let name = text.as_bytes();
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_' || !byte.is_ascii();
    if !name.first().is_some_and(is_letter)
        || !name.iter().all(|byte| is_letter(byte) || byte.is_ascii_digit())
    {
        return PathStep::of(&[ITEM]);
    }
    let is_mangled = matches!(name, [b'_', b'A'..=b'Z', ..]) && !name.ends_with(b"__");
    let private = name.windows(2).position(|pair| pair == b"__").filter(|_| is_mangled);
    PathStep::of(&[prefix, name.get(private.unwrap_or(0)..).unwrap_or(name)])
}

/// The attribute that holds `child`, for an instance that shares its class's table of names.
fn inline_attribute(instance: Object, child: Object) -> Option<PyStr<'static>> {
    const LOG_INDEX_BYTES: usize = 9;
    const ENTRY_COUNT: usize = 24;
    const INDICES: usize = 32;
    let (values, class) = (attribute_values(instance)?, instance.class());
    (class.slots().flags & flag::HEAP_TYPE != 0).then_some(())?;
    // SAFETY: the table is a `PyDictKeysObject` with entries of two words, and the instance has a
    // value for each. The class leaves room for names that are added later.
    unsafe {
        let keys = Some(class.object().read_field::<usize>(instance.layout.type_shared_keys))
            .filter(|keys| *keys != 0)?;
        let mut indexes = 0..read_unchecked::<usize>(keys + ENTRY_COUNT);
        let index =
            indexes.find(|index| read_unchecked::<usize>(values + index * WORD) == child.address())?;
        let entries = keys + INDICES + (1 << read_unchecked::<u8>(keys + LOG_INDEX_BYTES));
        instance.referenced_object(read_unchecked(entries + index * 2 * WORD))?.as_text()
    }
}
