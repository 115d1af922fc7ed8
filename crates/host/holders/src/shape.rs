//! NumPy's arrays and PyTorch's tensors, read without calling either library.

use crate::Host;
use crate::classes::{Class, Kind};
use crate::dtype::Element;
use crate::memory::{is_plausible, peek, read};
use crate::object::Object;

const MAX_DIMENSIONS: usize = 8;

/// The dimensions and the element type of an array or tensor.
#[derive(Clone, Copy)]
pub struct Shape {
    sides: [u64; MAX_DIMENSIONS],
    rank: usize,
    pub dtype: &'static [u8],
}

impl Shape {
    pub fn of(object: Object, class: Class) -> Option<Self> {
        match class.kind {
            Kind::Tensor => of_tensor(object),
            _ => NumpyArray::new(object, class).and_then(|array| Self::new(array.sides(), array.dtype())),
        }
    }

    fn new(given: &[usize], dtype: &'static [u8]) -> Option<Self> {
        let mut sides = [0; MAX_DIMENSIONS];
        sides.get_mut(..given.len())?.iter_mut().zip(given).for_each(|(side, given)| *side = *given as u64);
        Some(Self { sides, rank: given.len(), dtype })
    }

    pub fn sides(&self) -> &[u64] {
        self.sides.get(..self.rank).unwrap_or_default()
    }
}

/// `PyArrayObject` after its head, which is the same in NumPy 1 and 2.
#[derive(Clone, Copy)]
#[repr(C)]
struct Fields {
    data: usize,
    rank: i32,
    sides: *const usize,
    _strides: usize,
    base: usize,
    descriptor: usize,
    flags: i32,
}

#[derive(Clone, Copy)]
pub struct NumpyArray {
    object: Object,
    fields: Fields,
}

impl NumpyArray {
    pub fn new(object: Object, class: Class) -> Option<Self> {
        // SAFETY: it is an `ndarray`.
        let fields: Fields =
            (class.kind == Kind::Array).then(|| unsafe { object.field(object.layout.object_size) })?;
        is_plausible(fields.descriptor).then_some(Self { object, fields })
    }

    /// The object whose memory it shows.
    pub fn base(self) -> Option<Object> {
        // SAFETY: the array holds this reference.
        unsafe { self.object.referent(self.fields.base) }
    }

    pub fn data(self) -> usize {
        self.fields.data
    }

    pub fn sides(self) -> &'static [usize] {
        match self.fields.sides.is_null() {
            true => &[],
            // SAFETY: it has that many.
            false => unsafe { core::slice::from_raw_parts(self.fields.sides, self.fields.rank as usize) },
        }
    }

    fn dtype(self) -> &'static [u8] {
        // SAFETY: a descriptor is an object whose first field is its scalars' type.
        let scalar = unsafe {
            self.object.referent(self.fields.descriptor).and_then(|it| it.child(it.layout.object_size))
        };
        let name = scalar.and_then(Object::as_type).map_or(&[][..], |class| class.name());
        name.strip_suffix(b"_").unwrap_or(name)
    }

    /// Visits its base, and the objects in its elements if those are its own, while `visit` says to go on.
    pub fn each_reference(self, host: &Host, visit: &mut dyn FnMut(Object) -> bool) -> bool {
        const OWNS_DATA: i32 = 4;
        let owns_data = self.fields.flags & OWNS_DATA != 0 && self.data() != 0;
        // SAFETY: an array's descriptor is a `dtype`.
        let element = unsafe { self.object.referent(self.fields.descriptor).and_then(|it| Element::of(it)) };
        self.base().is_none_or(&mut *visit)
            && element.filter(|_| owns_data).is_none_or(|element| {
                // SAFETY: memory that an array owns is dense, and each such slot is null or a reference.
                let mut follow = |slot| unsafe { self.object.referent(read(slot)) }.is_none_or(&mut *visit);
                element.each_slot(host, self.data(), self.sides().iter().product(), &mut follow)
            })
    }
}

/// `c10::ScalarType`, as far as it has no gaps that matter.
const TENSOR_TYPES: [&str; 16] = [
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex32",
    "complex64",
    "complex128",
    "bool",
    "qint8",
    "quint8",
    "qint32",
    "bfloat16",
];

/// A `TensorImpl` has its rank, five sizes, five strides, an offset, the number of elements and their
/// type in a row. Where that begins varies with the release, so it is found by its arithmetic.
fn of_tensor(tensor: Object) -> Option<Shape> {
    // SAFETY: the pointer is the first field, or in some releases follows a flag.
    let fields = unsafe { [tensor.word(0), tensor.word(1)] };
    let is_block = |word: &usize| is_plausible(*word) && word.is_multiple_of(16);
    let mut buffer = [0; 24];
    let words = peek(fields.into_iter().find(is_block)?, &mut buffer);
    let candidates = words.windows(14).skip(6).filter_map(|row| {
        let sides = row.get(1..6)?.get(..row[0])?;
        let elements = sides.iter().try_fold(1usize, |product, side| product.checked_mul(*side))?;
        let dtype = TENSOR_TYPES.get(row[13] & 0xffff).copied().unwrap_or_default();
        (elements == row[12] && elements > 0).then(|| Shape::new(sides, dtype.as_bytes()))?
    });
    candidates.min_by_key(|shape| shape.rank == 0)
}
