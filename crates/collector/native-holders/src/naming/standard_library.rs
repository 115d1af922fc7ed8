//! What is known of the containers and smart pointers of libstdc++ and libc++, by their templates' names.

use leakscan_symbols::{Type, TypeKind};

use super::{ModuleType, Namer};
use crate::arch::WORD;

/// Those that get a step in a path.
const CONTAINERS: [&str; 20] = [
    "any",
    "array",
    "basic_string",
    "deque",
    "forward_list",
    "function",
    "list",
    "map",
    "multimap",
    "multiset",
    "priority_queue",
    "queue",
    "set",
    "stack",
    "unordered_map",
    "unordered_multimap",
    "unordered_multiset",
    "unordered_set",
    "valarray",
    "vector",
];
/// Those that are seen through.
const WRAPPERS: [&str; 8] =
    ["atomic", "optional", "pair", "shared_ptr", "tuple", "unique_ptr", "variant", "weak_ptr"];
/// The classes that keep nodes: which template argument is a node's value, and how many words precede that.
const NODE_KEEPERS: [(&str, usize, u64); 8] = [
    ("_Rb_tree", 1, 4),
    ("_Hashtable", 1, 1),
    ("_List_base", 0, 2),
    ("_Fwd_list_base", 0, 1),
    ("__tree", 0, 4),
    ("__hash_table", 0, 2),
    ("__list_imp", 0, 2),
    ("__forward_list_base", 0, 1),
];
const LENGTH_FIELDS: [&str; 4] = ["_M_node_count", "_M_element_count", "_M_size", "__size_"];
const MAX_NESTING: usize = 6;
const DEQUE_WORDS: usize = 10;

/// The name of a class's template.
pub fn template_of(of: &Type) -> Option<&str> {
    let name = of.name.as_deref()?;
    name.split_once('<').map(|(template, _)| template).or((name == "any").then_some(name))
}

pub fn container_name(of: &Type) -> Option<&'static str> {
    let template = template_of(of)?;
    CONTAINERS.into_iter().find(|name| *name == template).map(|name| name.trim_start_matches("basic_"))
}

pub fn is_wrapper(of: &Type) -> bool {
    template_of(of).is_some_and(|template| WRAPPERS.contains(&template))
}

/// Whether the language reserves that name for the standard library.
pub fn is_reserved(name: &str) -> bool {
    name.strip_prefix('_')
        .is_some_and(|rest| rest.starts_with(|next: char| next == '_' || next.is_ascii_uppercase()))
}

pub fn is_internal(of: &Type) -> bool {
    container_name(of).is_some() || is_wrapper(of) || of.name.as_deref().is_some_and(is_reserved)
}

/// Whether a field points at a deque's table of segments, and not at a segment.
pub fn is_deque_table(record: &Type, field: &str) -> bool {
    matches!(field, "_M_map" | "__map_")
        || field == "_M_node" && template_of(record) == Some("_Deque_iterator")
}

/// The type of the values in a class's nodes, and their offset there.
pub fn node_layout(of: &Type, module: usize) -> Option<(ModuleType, u64)> {
    let template = template_of(of)?;
    let (_, value, words) = NODE_KEEPERS.into_iter().find(|(name, ..)| *name == template)?;
    Some((argument(of, value, module)?, words * WORD))
}

pub fn argument(of: &Type, index: usize, module: usize) -> Option<ModuleType> {
    let TypeKind::Record { arguments, .. } = &of.kind else { return None };
    Some(ModuleType { module, id: (*arguments.get(index)?)? })
}

impl Namer<'_> {
    /// How many elements the container at that address has.
    pub(super) fn length_of(&mut self, container: &Type, module: usize, address: u64) -> Option<u64> {
        let memory = &self.process.memory;
        let mut element_size =
            || Some(self.size_of(argument(container, 0, module)?)).filter(|size| *size > 0);
        match container_name(container)? {
            "vector" if container.size == 3 * WORD => {
                let [first, end] = memory.words(address)?;
                Some(end.checked_sub(first)? / element_size()?)
            }
            // libstdc++'s has its table of segments, and then two iterators of four words.
            "deque" | "queue" | "stack" if container.size == DEQUE_WORDS as u64 * WORD => {
                let [_, _, first, segment, segment_end, row, end, last_segment, _, last_row] =
                    memory.words(address)?;
                let bytes =
                    (last_row.checked_sub(row)? / WORD).checked_mul(segment_end.checked_sub(segment)?)?;
                let bytes = bytes
                    .checked_add(end.checked_sub(last_segment)?)?
                    .checked_sub(first.checked_sub(segment)?)?;
                Some(bytes / element_size()?)
            }
            "string" | "vector" => None,
            _ => memory.word(address.wrapping_add(self.length_field(container, module, MAX_NESTING)?)),
        }
    }

    fn length_field(&mut self, of: &Type, module: usize, depth_left: usize) -> Option<u64> {
        let (TypeKind::Record { members, .. }, true) = (&of.kind, depth_left > 0 && is_internal(of)) else {
            return None;
        };
        members.iter().take(MAX_NESTING).find_map(|member| match member.name.as_deref() {
            Some(name) if LENGTH_FIELDS.contains(&name) => Some(member.offset),
            _ => {
                let inner = self.describe(ModuleType { module, id: member.type_id })?;
                self.length_field(&inner, module, depth_left - 1)?.checked_add(member.offset)
            }
        })
    }
}
