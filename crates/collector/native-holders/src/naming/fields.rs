//! Finds the field that holds a pointer, and from it the type of what the pointer leads to.

use std::ops::Range;

use leakscan_symbols::{Member, Type, TypeKind};

use super::standard_library::{
    argument, container_name, is_deque_table, is_internal, is_reserved, is_wrapper, node_layout, template_of,
};
use super::{ModuleType, Namer, Step, short_name};

/// The members that may be tried for one pointer. Damaged debug information may nest without end.
const MAX_TRIES: u32 = 256;
const MAX_DEPTH: u32 = 48;

/// What is known of a block's or a variable's contents.
#[derive(Clone, Copy, Debug)]
pub struct Contents {
    pub of: ModuleType,
    /// Where one value of that type is.
    pub address: u64,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    One,
    /// A variable whose parts are not side by side, so that its address is only nominal.
    Scattered,
    /// It may be one of a row.
    Row,
    /// It is one of a standard container's row.
    Elements,
    /// A deque's pointers to such rows.
    Segments,
    /// A container's node, with that many bytes of links before the value.
    Node(u64),
    /// A hash table's pointers to such nodes.
    Buckets(u64),
}

/// The way from the start of a value to a pointer in it.
#[derive(Clone, Default)]
pub struct Descent {
    pub steps: Vec<Step>,
    pub target: Option<Contents>,
    /// The address of the `weak_ptr` that the pointer is part of.
    pub weak_pointer: Option<u64>,
    /// The pointer is a standard container's own.
    is_in_container: bool,
    /// It is one of those that point at a deque's table.
    is_in_table: bool,
    nodes: Option<(ModuleType, u64)>,
    /// The `shared_ptr` or `weak_ptr` that it is in, and its object's type.
    shared: Option<(u64, Option<ModuleType>)>,
}

/// A pointer that is to be explained.
pub struct Sought {
    pub address: u64,
    pub value: u64,
    /// The block that it points at.
    pub target: Range<u64>,
}

struct Search<'a> {
    sought: &'a Sought,
    is_readable: bool,
    tries_left: u32,
}

impl Namer<'_> {
    /// None if the type has no pointer there. `name` replaces that of the outermost type.
    pub(super) fn descend(
        &mut self,
        contents: Contents,
        name: Option<&str>,
        sought: &Sought,
    ) -> Option<Descent> {
        let Contents { of, mut address, layout } = contents;
        let (mut descent, size) = (Descent::default(), self.size_of(of));
        let link = |links| {
            Some(Descent {
                target: Some(Contents { of, address: sought.value, layout: Layout::Node(links) }),
                ..Descent::default()
            })
        };
        match layout {
            Layout::Buckets(links) => return link(links),
            Layout::Segments => {
                let TypeKind::Pointer(element) = self.describe(of)?.kind else { return None };
                let target = Contents {
                    of: ModuleType { id: element?, ..of },
                    address: sought.value,
                    layout: Layout::Elements,
                };
                return Some(Descent { target: Some(target), ..descent });
            }
            Layout::Node(links) if sought.address.wrapping_sub(address) < links => return link(links),
            Layout::Node(links) => address = address.wrapping_add(links),
            Layout::Row | Layout::Elements if size > 0 => {
                let index = (sought.address.wrapping_sub(address) as i64).div_euclid(size.try_into().ok()?);
                let is_pointer = matches!(self.describe(of)?.kind, TypeKind::Pointer(_));
                if layout == Layout::Row && (index != 0 || is_pointer) && !self.ends_in_open_array(of) {
                    descent.steps.push(Step::Container { name: "array", address, length: None });
                }
                if layout == Layout::Elements || !self.ends_in_open_array(of) {
                    address = address.wrapping_add((index as u64).wrapping_mul(size));
                }
            }
            _ => {}
        }
        let mut search = Search { sought, is_readable: layout != Layout::Scattered, tries_left: MAX_TRIES };
        self.descend_into(of, address, name, descent, &mut search, MAX_DEPTH)
    }

    fn ends_in_open_array(&mut self, of: ModuleType) -> bool {
        let last = self.describe(of).and_then(|found| match &found.kind {
            TypeKind::Record { members, .. } => {
                self.describe(ModuleType { id: members.last()?.type_id, ..of })
            }
            _ => None,
        });
        last.is_some_and(|last| matches!(last.kind, TypeKind::Array(_)) && last.size == 0)
    }

    /// `name` is the type's name if a field of it should be preceded by that.
    fn descend_into(
        &mut self,
        of: ModuleType,
        address: u64,
        name: Option<&str>,
        mut descent: Descent,
        search: &mut Search,
        depth_left: u32,
    ) -> Option<Descent> {
        search.tries_left = search.tries_left.checked_sub(1)?;
        let (found, depth_left) = (self.describe(of)?, depth_left.checked_sub(1)?);
        let offset = search.sought.address.wrapping_sub(address);
        let is_open = found.size == 0 && matches!(found.kind, TypeKind::Array(_));
        if offset >= found.size && !is_open {
            return None;
        }
        match &found.kind {
            TypeKind::Pointer(target) if offset == 0 => {
                descent.target = self.target_of(target.map(|id| ModuleType { id, ..of }), &descent, search);
                Some(descent)
            }
            TypeKind::Array(element) => {
                let element = ModuleType { id: *element, ..of };
                let size = self.size_of(element);
                let start = address.wrapping_add(offset.checked_div(size)? * size);
                if !descent.is_in_container {
                    descent.steps.push(Step::Container { name: "array", address, length: None });
                }
                let name = self.describe(element)?.name.as_deref().map(short_name);
                self.descend_into(element, start, name.as_deref(), descent, search, depth_left)
            }
            TypeKind::Record { members, .. } => {
                self.enter_record(&found, of.module, address, search.is_readable, &mut descent);
                let mut ways = members
                    .iter()
                    .rev()
                    .filter(|member| member.offset <= offset)
                    .take(MAX_DEPTH as usize)
                    .filter_map(|member| {
                        let (inner, mut descent) = (ModuleType { id: member.type_id, ..of }, descent.clone());
                        let name = self.enter_member(&found, member, inner, name, &mut descent);
                        self.descend_into(
                            inner,
                            address.wrapping_add(member.offset),
                            name.as_deref(),
                            descent,
                            search,
                            depth_left,
                        )
                    });
                match (ways.next(), ways.next()) {
                    // Which member of a union is in use is unknown.
                    (Some(_), Some(_)) => Some(Descent { target: None, ..descent }),
                    (way, _) => way,
                }
            }
            _ => None,
        }
    }

    fn enter_record(
        &mut self,
        record: &Type,
        module: usize,
        address: u64,
        is_readable: bool,
        descent: &mut Descent,
    ) {
        if let Some(name) = container_name(record).filter(|_| !descent.is_in_container) {
            let length = is_readable.then(|| self.length_of(record, module, address)).flatten();
            descent.steps.push(Step::Container { name, address, length });
            descent.is_in_container = name != "array";
        }
        descent.nodes = node_layout(record, module).or(descent.nodes);
        if let Some(template @ ("shared_ptr" | "weak_ptr")) = template_of(record) {
            descent.shared = Some((address, argument(record, 0, module)));
            descent.weak_pointer = (template == "weak_ptr" && is_readable).then_some(address);
        }
    }

    /// Returns the name that a field of the member should be preceded by.
    fn enter_member(
        &mut self,
        record: &Type,
        member: &Member,
        inner: ModuleType,
        name: Option<&str>,
        descent: &mut Descent,
    ) -> Option<String> {
        descent.is_in_table |= member.name.as_deref().is_some_and(|field| is_deque_table(record, field));
        match member.name.as_deref() {
            _ if is_internal(record) => self.describe(inner)?.name.as_deref().map(short_name),
            Some(field) if !is_reserved(field) => {
                descent.steps.extend(name.map(|name| Step::Object(name.to_owned())));
                descent.steps.push(Step::Field(short_name(field)));
                descent.is_in_container = false;
                None
            }
            _ => name.map(str::to_owned),
        }
    }

    fn target_of(
        &mut self,
        pointed_at: Option<ModuleType>,
        descent: &Descent,
        search: &Search,
    ) -> Option<Contents> {
        let sought = search.sought;
        if let Some((shared, of)) = descent.shared {
            // The pointer may be the one to the control block, in which `make_shared` puts the object too.
            let address = if shared == sought.address {
                sought.value
            } else {
                self.process.memory.word(shared).filter(|_| search.is_readable)?
            };
            return Some(Contents { of: of?, address, layout: Layout::One })
                .filter(|_| sought.target.contains(&address));
        }
        if let Some((of, links)) = descent.nodes {
            let is_table = matches!(self.describe(pointed_at?)?.kind, TypeKind::Pointer(_));
            return Some(Contents {
                of,
                address: sought.value,
                layout: if is_table { Layout::Buckets(links) } else { Layout::Node(links) },
            });
        }
        let layout = match descent.is_in_container {
            true if descent.is_in_table => Layout::Segments,
            true => Layout::Elements,
            false if sought.value == sought.target.start => Layout::Row,
            false => Layout::One,
        };
        Some(Contents { of: pointed_at?, address: sought.value, layout })
    }

    /// What to call a value of that type. A map's entry or a smart pointer goes by what it has.
    pub(super) fn label_of(&mut self, mut of: ModuleType) -> Option<String> {
        for _ in 0..MAX_DEPTH {
            let found = self.describe(of)?;
            of = match &found.kind {
                TypeKind::Pointer(target) => ModuleType { id: (*target)?, ..of },
                _ if is_wrapper(&found) => {
                    argument(&found, usize::from(template_of(&found) == Some("pair")), of.module)?
                }
                _ => {
                    let name =
                        container_name(&found).map(str::to_owned).or(found.name.as_deref().map(short_name));
                    return name.filter(|name| !is_reserved(name) && !name.ends_with("char"));
                }
            };
        }
        None
    }
}
