//! What a scan needs to know of each type.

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

    fn of_type(class: Type) -> Self {
        // Only types written in C are recognized by name, since a Python class can have any name.
        let is_native =
            |class: &Type| class.slots().flags & (flag::HEAP_TYPE | flag::IMMUTABLE) != flag::HEAP_TYPE;
        let known =
            class.base_chain().filter(is_native).find_map(|base| Self::from_type_name(base.full_name()));
        match known.unwrap_or(Self::Other) {
            Self::Leaf if class.slots().flags & flag::HAVE_GC != 0 => Self::Plain,
            kind => kind,
        }
    }

    fn from_type_name(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"int" | b"float" | b"complex" | b"bytes" | b"str" | b"NoneType" => Self::Leaf,
            b"dict" => Self::Dict,
            b"list" => Self::List,
            b"tuple" => Self::Tuple,
            b"set" | b"frozenset" => Self::Set,
            b"collections.deque" => Self::Deque,
            b"module" => Self::Module,
            b"type" => Self::Type,
            b"function" => Self::Function,
            b"cell" => Self::Cell,
            b"frame" => Self::Frame,
            b"generator" | b"coroutine" | b"async_generator" => Self::Generator,
            b"numpy.ndarray" => Self::Array,
            b"torch._C.TensorBase" | b"torch._C._TensorBase" => Self::Tensor,
            b"code" | b"method" | b"builtin_function_or_method" | b"property" => Self::Plain,
            // Weak references point at what they do not keep.
            _ if name.starts_with(b"weak") || name.ends_with(b"_descriptor") => Self::Plain,
            _ => return None,
        })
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
    fn from_type(class: Type) -> Self {
        let (kind, slots, layout) = (TypeKind::of_type(class), class.slots(), class.object().layout);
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
pub struct Classes(MappedVec<Class>);

impl Classes {
    pub fn new() -> Option<Self> {
        MappedVec::filled_with(
            1 << CACHE_BITS,
            Class { address: 0, kind: TypeKind::Other, references: 0, pointers: 0 },
        )
        .map(Self)
    }

    pub fn contains_type(&self, type_address: usize) -> bool {
        type_address != 0 && self.0[hash_address(type_address, CACHE_BITS)].address == type_address
    }

    #[inline(always)]
    pub fn class_of(&mut self, object: Object) -> Class {
        let class = object.class();
        let entry = &mut self.0[hash_address(class.object().address(), CACHE_BITS)];
        if entry.address != class.object().address() {
            *entry = Class::from_type(class);
        }
        *entry
    }
}
