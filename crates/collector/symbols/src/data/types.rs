//! Types, reduced to their names, sizes and members.

use std::collections::HashMap;
use std::rc::Rc;

use super::entries::{Entries, Entry, Unit, number, type_of};

/// Typedefs and qualifiers in a row, and arrays within arrays. Damaged DWARF may loop.
const MAX_DEPTH: usize = 32;
const MAX_MEMBERS: usize = 4096;
const MAX_CACHED: usize = 4096;

/// A type of one binary.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct TypeId(pub(super) usize);

/// A type, with typedefs and qualifiers seen through.
#[derive(Clone, Debug)]
pub struct Type {
    /// Without its namespace. That of its typedef if it has none of its own.
    pub name: Option<String>,
    /// Zero if unknown.
    pub size: u64,
    /// What is in it.
    pub kind: TypeKind,
}

/// What a [`Type`] holds.
#[derive(Clone, Debug)]
pub enum TypeKind {
    /// A pointer or a reference to that type, or to `void`.
    Pointer(Option<TypeId>),
    /// Elements of that type.
    Array(TypeId),
    /// A struct, class or union.
    Record {
        /// Its base classes and its fields. Those of a union overlap.
        members: Vec<Member>,
        /// The types that its template was given.
        arguments: Vec<Option<TypeId>>,
    },
    /// A struct or class whose definition is not at hand.
    Declared,
    /// A number, or anything else without parts.
    Scalar,
}

/// A field or a base class.
#[derive(Clone, Debug)]
pub struct Member {
    /// None for a base class or an anonymous union.
    pub name: Option<String>,
    /// From the start of the record.
    pub offset: u64,
    /// Its type.
    pub type_id: TypeId,
}

#[derive(Default)]
pub struct Cache(HashMap<TypeId, Option<Rc<Type>>>);

impl Cache {
    pub fn get(&mut self, entries: &mut Entries, id: TypeId) -> Option<Rc<Type>> {
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        self.0.entry(id).or_insert_with(|| read(entries, id, MAX_DEPTH).map(Rc::new)).clone()
    }
}

fn read(entries: &mut Entries, id: TypeId, depth_left: usize) -> Option<Type> {
    let depth_left = depth_left.checked_sub(1)?;
    let (unit, entry) = entries.entry(id.0)?;
    let (name, inner) = (entries.name(&unit, &entry), type_of(&unit, &entry));
    let mut size = number(&entry, gimli::DW_AT_byte_size).unwrap_or(0);
    let kind = match entry.tag() {
        gimli::DW_TAG_typedef
        | gimli::DW_TAG_const_type
        | gimli::DW_TAG_volatile_type
        | gimli::DW_TAG_restrict_type
        | gimli::DW_TAG_atomic_type => {
            let meant = read(entries, inner?, depth_left)?;
            let is_pointer = matches!(meant.kind, TypeKind::Pointer(_));
            return Some(Type { name: meant.name.or(name.filter(|_| !is_pointer)), ..meant });
        }
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
            size = unit.address_size().into();
            TypeKind::Pointer(inner)
        }
        gimli::DW_TAG_array_type => {
            size = read(entries, inner?, depth_left)?.size;
            for_each_child(&unit, &entry, |side| {
                let last = number(side, gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1));
                size = size.saturating_mul(number(side, gimli::DW_AT_count).or(last).unwrap_or(0));
            });
            TypeKind::Array(inner?)
        }
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
            match entry.has_attr(gimli::DW_AT_declaration) {
                true => TypeKind::Declared,
                false => read_record(entries, &unit, &entry),
            }
        }
        _ => TypeKind::Scalar,
    };
    Some(Type { name, size, kind })
}

fn read_record(entries: &Entries, unit: &Unit, record: &Entry) -> TypeKind {
    let (mut members, mut arguments) = (Vec::new(), Vec::new());
    for_each_child(unit, record, |child| match child.tag() {
        gimli::DW_TAG_template_type_parameter => arguments.push(type_of(unit, child)),
        // A static member is a declaration, and a virtual base's place is an expression.
        gimli::DW_TAG_member | gimli::DW_TAG_inheritance
            if !child.has_attr(gimli::DW_AT_declaration) && !child.has_attr(gimli::DW_AT_bit_size) =>
        {
            let offset = child.attr(gimli::DW_AT_data_member_location).map_or(Some(0), |at| at.udata_value());
            if let (Some(offset), Some(type_id)) = (offset, type_of(unit, child)) {
                members.push(Member { name: entries.name(unit, child), offset, type_id });
            }
        }
        _ => {}
    });
    TypeKind::Record { members, arguments }
}

fn for_each_child(unit: &Unit, parent: &Entry, mut visit: impl FnMut(&Entry)) -> Option<()> {
    let mut tree = unit.entries_tree(Some(parent.offset())).ok()?;
    let mut children = tree.root().ok()?.children();
    for _ in 0..MAX_MEMBERS {
        visit(children.next().ok()??.entry());
    }
    Some(())
}
