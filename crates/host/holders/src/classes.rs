//! What a scan needs to know of each type.

use crate::KnownTypes;
use crate::memory::WORD;
use crate::object::{Object, Type, flag};
use crate::table::{MappedVec, hash_address};

const CACHE_BITS: u32 = 13;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum TypeKind {
    /// A number, `bytes` or `str` that refers to nothing.
    Leaf,
    Dict,
    List,
    Tuple,
    Set,
    Deque,
    Module,
    Type,
    Function,
    Cell,
    Frame,
    Generator,
    LruCache,
    /// Another of the interpreter's types, whose only owned memory is the objects that it refers to.
    Plain,
    Array,
    Tensor,
    Other,
}

impl TypeKind {
    pub fn is_collection(self) -> bool {
        matches!(self, Self::Dict | Self::List | Self::Tuple | Self::Set | Self::Deque)
    }

    fn of_type(class: Type, types: &KnownTypes) -> Self {
        match class
            .base_chain()
            .find_map(|base| types.kind_of(base.object().address()))
            .unwrap_or(Self::Other)
        {
            Self::Leaf if class.slots().flags & flag::HAVE_GC != 0 => Self::Plain,
            kind => kind,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Class {
    address: usize,
    pub kind: TypeKind,
    /// A bit for each word of an instance that is declared to hold a reference.
    pub references: u64,
    /// A bit for each other word that may point at memory that the instance owns.
    pub pointers: u64,
}

impl Class {
    fn from_type(class: Type, types: &KnownTypes) -> Self {
        let (kind, slots, layout) = (TypeKind::of_type(class, types), class.slots(), class.object().layout);
        let bit = |offset: usize| 1u64.checked_shl((offset / WORD).min(64) as u32).unwrap_or(0);
        let below = |offset| bit(offset).wrapping_sub(1);
        let references = class.object_members().fold(0, |mask, (_, offset)| mask | bit(offset));
        let pointers = match kind {
            _ if slots.item_size != 0 => 0,
            TypeKind::Dict
            | TypeKind::List
            | TypeKind::Set
            | TypeKind::Array
            | TypeKind::Tensor
            | TypeKind::Other => {
                let lists = bit(slots.dict_offset as usize) | bit(slots.weak_list_offset as usize);
                below(slots.basic_size) & !below(layout.object_size) & !references & !lists
            }
            _ => 0,
        };
        Self { address: class.object().address(), kind, references, pointers }
    }
}

/// The words of an object that a mask of its [`Class`] selects.
pub fn selected_words(object: Object, mut mask: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let index = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        // SAFETY: the masks lie within the type's basic size.
        Some(unsafe { object.read_field(index * WORD) })
    })
}

/// A cache of [`Class`]es.
pub struct Classes {
    cache: MappedVec<Class>,
    types: KnownTypes,
}

impl Classes {
    pub fn new(types: KnownTypes) -> Option<Self> {
        MappedVec::filled_with(
            1 << CACHE_BITS,
            Class { address: 0, kind: TypeKind::Other, references: 0, pointers: 0 },
        )
        .map(|cache| Self { cache, types })
    }

    pub fn contains_type(&self, type_address: usize) -> bool {
        type_address != 0 && self.cache[hash_address(type_address, CACHE_BITS)].address == type_address
    }

    #[inline(always)]
    pub fn class_of(&mut self, object: Object) -> Class {
        let class = object.class();
        let entry = &mut self.cache[hash_address(class.object().address(), CACHE_BITS)];
        if entry.address != class.object().address() {
            *entry = Class::from_type(class, &self.types);
        }
        *entry
    }
}
