//! Objects and types, read in place.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::iter::successors;

use leakscan_cpython::{Layout, PyStr};

use crate::memory::{WORD, is_plausible, read_unchecked, try_read_word};
use crate::runtime::{PythonRuntime, Visitor};

/// `PyTypeObject` after its head. The stable ABI keeps this order.
#[repr(C)]
pub struct Slots {
    name: *const c_char,
    pub basic_size: usize,
    pub item_size: usize,
    _dealloc_to_buffer: [usize; 15],
    pub flags: u64,
    _doc: usize,
    pub traverse: Option<unsafe extern "C" fn(usize, Visitor, *mut c_void) -> c_int>,
    _clear_and_compare: [usize; 2],
    pub weak_list_offset: isize,
    _iter_to_methods: [usize; 3],
    members: *const Member,
    _getset: usize,
    base: usize,
    pub dict: usize,
    _descriptor: [usize; 2],
    pub dict_offset: isize,
    _init_to_free: [usize; 4],
    is_gc: Option<unsafe extern "C" fn(usize) -> c_int>,
}

pub mod flag {
    pub const INLINE_VALUES: u64 = 1 << 2;
    pub const MANAGED_DICT: u64 = 1 << 4;
    pub const IMMUTABLE: u64 = 1 << 8;
    pub const HEAP_TYPE: u64 = 1 << 9;
    pub const HAVE_GC: u64 = 1 << 14;
    pub const TUPLE: u64 = 1 << 26;
    pub const TEXT: u64 = 1 << 28;
    pub const DICT: u64 = 1 << 29;
    pub const TYPE: u64 = 1 << 31;
}

/// `PyMemberDef`.
#[repr(C)]
struct Member {
    name: *const c_char,
    kind: c_int,
    offset: usize,
    _flags_and_doc: [usize; 2],
}

/// A living object. No other thread runs Python while this exists.
#[derive(Clone, Copy)]
pub struct Object {
    pub layout: &'static Layout,
    address: usize,
}

impl Object {
    /// # Safety
    /// There is an object at that address, and it stays as it is while the result is in use.
    #[inline(always)]
    pub unsafe fn new(layout: &'static Layout, address: usize) -> Self {
        Self { layout, address }
    }

    /// The object at an address that may hold anything. It counts as one only if following `ob_type` leads
    /// to `type` itself.
    ///
    /// # Safety
    /// No other thread runs Python while the result is in use.
    pub unsafe fn from_untrusted_address(runtime: &PythonRuntime, address: usize) -> Option<Self> {
        const MAX_METATYPES: usize = 5;
        let type_of = |object: &usize| try_read_word(object.wrapping_add(runtime.layout.object_type));
        let mut metatypes = [0; MAX_METATYPES];
        let above =
            successors(Some(address), |object| is_plausible(*object).then(|| type_of(object))?).skip(2);
        let top = metatypes.iter_mut().zip(above).position(|(slot, metatype)| {
            *slot = metatype;
            metatype == runtime.type_type
        })?;
        // From the top down, each is known to be a type before its flags are read.
        let object = |address| Self { layout: runtime.layout, address };
        let makes_types = |metatype: &usize| Type(object(*metatype)).slots().flags & flag::TYPE != 0;
        // Native data can have a metatype's address in the right place and still be no type.
        let has_name = || {
            let name = try_read_word(type_of(&address)?.wrapping_add(runtime.layout.object_size + WORD))?;
            try_read_word(name / WORD * WORD)
        };
        (metatypes.iter().take(top).rev().all(makes_types) && has_name().is_some()).then(|| object(address))
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.address
    }

    /// # Safety
    /// The object has a `T` at that offset.
    #[inline(always)]
    pub unsafe fn read_field<T: Copy>(self, offset: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { read_unchecked(self.address.wrapping_add(offset)) }
    }

    /// # Safety
    /// The object has that many words after its head.
    #[inline(always)]
    pub unsafe fn read_word(self, index: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.read_field(self.layout.object_size + index * WORD) }
    }

    /// None also for a static type that its module has yet to make ready, which has no type itself.
    ///
    /// # Safety
    /// `address` is null or a reference that this object holds.
    #[inline(always)]
    pub unsafe fn referenced_object(self, address: usize) -> Option<Self> {
        is_plausible(address).then_some(Self { address, ..self }).filter(|it| it.class().0.address != 0)
    }

    /// # Safety
    /// The object has null or a reference at that offset.
    pub unsafe fn child_at(self, offset: usize) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { self.referenced_object(self.read_field(offset)) }
    }

    #[inline(always)]
    pub fn class(self) -> Type {
        // SAFETY: every object has a type.
        Type(Self { address: unsafe { self.read_field(self.layout.object_type) }, ..self })
    }

    /// Its reference count, and whether `gc.freeze` has marked it, as only free-threaded builds do.
    pub fn count_and_frozen(self) -> (i64, bool) {
        const FROZEN: u8 = 1 << 3;
        const DEFERRED: u8 = 1 << 6;
        // SAFETY: these are the two forms of an object's head.
        unsafe {
            if !self.layout.version.free_threaded {
                return (self.read_field::<u32>(0).into(), false);
            }
            let (bits, local, shared) =
                (self.read_field::<u8>(11), self.read_field::<u32>(12), self.read_field::<i64>(16));
            let bias = match (bits & DEFERRED, self.layout.version.minor) {
                (0, _) => 0,
                (_, 13) => 1,
                _ => i64::MAX / 8,
            };
            (i64::from(local) + (shared >> 2) - bias, bits & FROZEN != 0)
        }
    }

    /// Whether the cycle collector may call its `tp_traverse`.
    pub fn is_collectable(self) -> bool {
        let slots = self.class().slots();
        // SAFETY: the collector makes the same call, which only reads the object.
        slots.flags & flag::HAVE_GC != 0
            && slots.is_gc.is_none_or(|is_gc| unsafe { is_gc(self.address) } != 0)
    }

    pub fn as_text(self) -> Option<PyStr<'static>> {
        // SAFETY: it is a `str`.
        (self.class().slots().flags & flag::TEXT != 0)
            .then(|| unsafe { PyStr::from_object(self.layout, self.address) })
    }

    pub fn as_type(self) -> Option<Type> {
        (self.class().slots().flags & flag::TYPE != 0).then_some(Type(self))
    }

    /// A tuple's items. Nothing for other objects.
    pub fn tuple_items(self) -> impl Iterator<Item = Option<Self>> {
        // From 3.14 the hash comes before the items.
        let first = if self.layout.version.minor >= 14 { 2 } else { 1 };
        let is_tuple = self.class().slots().flags & flag::TUPLE != 0;
        // SAFETY: a tuple has `ob_size` items, which are null only while it is being built.
        let length = if is_tuple { unsafe { self.read_word(0) } } else { 0 };
        // SAFETY: as above.
        (0..length).map(move |index| unsafe { self.referenced_object(self.read_word(first + index)) })
    }

    /// A dict's keys and values. Nothing for other objects.
    pub fn dict_items(self, runtime: &PythonRuntime) -> impl Iterator<Item = (Self, Self)> {
        let (is_dict, mut position) = (self.class().slots().flags & flag::DICT != 0, 0);
        core::iter::from_fn(move || {
            let (mut key, mut value) = (0, 0);
            // SAFETY: it is a dict, and the call borrows from it and runs none of the keys' methods.
            unsafe {
                (is_dict && (runtime.dict_next)(self.address, &mut position, &mut key, &mut value) != 0)
                    .then_some(())?;
                Some((self.referenced_object(key)?, self.referenced_object(value)?))
            }
        })
    }
}

/// A living type.
#[derive(Clone, Copy)]
pub struct Type(Object);

impl Type {
    #[inline(always)]
    pub fn object(self) -> Object {
        self.0
    }

    #[inline(always)]
    pub fn slots(self) -> &'static Slots {
        // SAFETY: they follow `ob_size` in every type, and nothing changes them during a scan.
        unsafe { &*((self.0.address + self.0.layout.object_size + WORD) as *const Slots) }
    }

    /// With its module, for types written in C.
    pub fn full_name(self) -> &'static [u8] {
        // SAFETY: every type has a name.
        unsafe { CStr::from_ptr(self.slots().name) }.to_bytes()
    }

    pub fn name(self) -> &'static [u8] {
        self.full_name().rsplit(|byte| *byte == b'.').next().unwrap_or_default()
    }

    /// Itself, then the bases whose fields it has.
    pub fn base_chain(self) -> impl Iterator<Item = Self> {
        // SAFETY: `tp_base` is null or a type.
        successors(Some(self), |class| unsafe { class.0.referenced_object(class.slots().base) }.map(Self))
    }

    /// The names and offsets of its instances' fields that are declared to hold references.
    pub fn object_members(self) -> impl Iterator<Item = (&'static [u8], usize)> {
        const OBJECT_KINDS: [c_int; 2] = [6, 16];
        let tables = self.base_chain().map(|class| class.slots().members).filter(|table| !table.is_null());
        // SAFETY: an entry without a name ends the table.
        let entries = |table: *const Member| (0..).map(move |index| unsafe { &*table.add(index) });
        tables
            .flat_map(move |table| entries(table).take_while(|member| !member.name.is_null()))
            .filter(move |member| {
                OBJECT_KINDS.contains(&member.kind) && member.offset < self.slots().basic_size
            })
            // SAFETY: the name is a string.
            .map(|member| (unsafe { CStr::from_ptr(member.name) }.to_bytes(), member.offset))
    }
}
