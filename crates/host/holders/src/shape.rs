//! NumPy's arrays and PyTorch's tensors, read without calling either library.

use leakscan_protocol::MAX_DIMENSIONS;

use crate::PythonRuntime;
use crate::classes::{Class, TypeKind};
use crate::dtype::Element;
use crate::memory::{is_plausible, read_unchecked, words_at};
use crate::object::Object;

/// The dimensions and the element type of an array or tensor.
#[derive(Clone, Copy)]
pub struct ArrayShape {
    dimensions: [u64; MAX_DIMENSIONS],
    rank: usize,
    pub dtype: &'static [u8],
}

impl ArrayShape {
    pub fn from_object(object: Object, class: Class) -> Option<Self> {
        match class.kind {
            TypeKind::Tensor => of_tensor(object),
            _ => {
                NumpyArray::new(object, class).and_then(|array| Self::new(array.dimensions(), array.dtype()))
            }
        }
    }

    fn new(given: &[usize], dtype: &'static [u8]) -> Option<Self> {
        let mut dimensions = [0; MAX_DIMENSIONS];
        dimensions
            .get_mut(..given.len())?
            .iter_mut()
            .zip(given)
            .for_each(|(dimension, given)| *dimension = *given as u64);
        Some(Self { dimensions, rank: given.len(), dtype })
    }

    pub fn dimensions(&self) -> &[u64] {
        self.dimensions.get(..self.rank).unwrap_or_default()
    }
}

/// `PyArrayObject` after its head, which is the same in NumPy 1 and 2.
#[derive(Clone, Copy)]
#[repr(C)]
struct Fields {
    data: usize,
    rank: i32,
    dimensions: *const usize,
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
        let fields: Fields = (class.kind == TypeKind::Array)
            .then(|| unsafe { object.read_field(object.layout.object_size) })?;
        is_plausible(fields.descriptor).then_some(Self { object, fields })
    }

    /// The object whose memory it shows.
    pub fn base(self) -> Option<Object> {
        // SAFETY: the array holds this reference.
        unsafe { self.object.referenced_object(self.fields.base) }
    }

    pub fn data(self) -> usize {
        self.fields.data
    }

    pub fn dimensions(self) -> &'static [usize] {
        match self.fields.dimensions.is_null() {
            true => &[],
            // SAFETY: it has that many.
            false => unsafe {
                core::slice::from_raw_parts(self.fields.dimensions, self.fields.rank as usize)
            },
        }
    }

    fn dtype(self) -> &'static [u8] {
        // SAFETY: a descriptor is an object whose first field is its scalars' type.
        let scalar = unsafe {
            self.object
                .referenced_object(self.fields.descriptor)
                .and_then(|it| it.child_at(it.layout.object_size))
        };
        let name = scalar.and_then(Object::as_type).map_or(&[][..], |class| class.name());
        name.strip_suffix(b"_").unwrap_or(name)
    }

    /// Visits its base, and the objects in its elements if those are its own, while `visit` says to go on.
    pub fn each_reference(self, runtime: &PythonRuntime, visit: &mut dyn FnMut(Object) -> bool) -> bool {
        const OWNS_DATA: i32 = 4;
        let owns_data = self.fields.flags & OWNS_DATA != 0 && self.data() != 0;
        // SAFETY: an array's descriptor is a `dtype`.
        let element = unsafe {
            self.object.referenced_object(self.fields.descriptor).and_then(|it| Element::from_dtype(it))
        };
        self.base().is_none_or(&mut *visit)
            && element.filter(|_| owns_data).is_none_or(|element| {
                // SAFETY: memory that an array owns is dense, and each such slot is null or a reference.
                let object_in = |slot| unsafe { self.object.referenced_object(read_unchecked(slot)) };
                let mut follow = |slot| object_in(slot).is_none_or(&mut *visit);
                element.each_slot(runtime, self.data(), self.dimensions().iter().product(), &mut follow)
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

/// A `TensorImpl` stores its rank, five sizes, five strides, an offset, the number of elements and their
/// type, in that order. The offset of that run varies with the release, so this looks for the place where
/// the sizes multiply to the number of elements.
fn of_tensor(tensor: Object) -> Option<ArrayShape> {
    // SAFETY: the pointer is the first field, or in some releases follows a flag.
    let fields = unsafe { [tensor.read_word(0), tensor.read_word(1)] };
    let is_block = |word: &usize| is_plausible(*word) && word.is_multiple_of(16);
    let words = words_at(fields.into_iter().find(is_block)?, 24);
    let candidates = words.windows(14).skip(6).filter_map(|row| {
        let dimensions = row.get(1..6)?.get(..row[0])?;
        let elements =
            dimensions.iter().try_fold(1usize, |product, dimension| product.checked_mul(*dimension))?;
        let dtype = TENSOR_TYPES.get(row[13] & 0xffff).copied().unwrap_or_default();
        (elements == row[12] && elements > 0).then(|| ArrayShape::new(dimensions, dtype.as_bytes()))?
    });
    candidates.min_by_key(|shape| shape.rank == 0)
}
