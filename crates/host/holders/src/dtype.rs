//! Where the elements of a NumPy array hold references: all of an object array, or fields of a record.

use crate::PythonRuntime;
use crate::memory::{WORD, read_unchecked};
use crate::object::Object;

/// Records within records are followed this deep.
const MAX_NESTING: u8 = 8;

/// Returns whether to go on.
type VisitSlot<'a> = &'a mut dyn FnMut(usize) -> bool;

/// What a `dtype` says of elements that hold references.
#[derive(Clone, Copy)]
pub struct Element {
    bytes: usize,
    contents: Contents,
}

#[derive(Clone, Copy)]
enum Contents {
    Reference,
    /// Elements of that `dtype`, one after another.
    Repeated(Object),
    /// A dict of tuples: a `dtype`, an offset and perhaps a title.
    Fields(Object),
}

impl Element {
    /// None if it holds no references.
    ///
    /// # Safety
    /// The object is a `dtype`.
    pub unsafe fn from_dtype(dtype: Object) -> Option<Self> {
        const HAS_OBJECTS: usize = 1;
        const NUMPY_1_WORDS: usize = 10;
        const NUMPY_2_WORDS: usize = 13;
        let words = dtype.class().slots().basic_size.saturating_sub(dtype.layout.object_size) / WORD;
        // SAFETY: the kind follows the scalar type, and the size tells the two `PyArray_Descr`s apart.
        unsafe {
            let (flags, bytes, subarray) = match (dtype.read_word(1) as u8, words) {
                (b'O', _) => return Some(Self { bytes: WORD, contents: Contents::Reference }),
                (b'V', NUMPY_1_WORDS) => (dtype.read_word(1) >> 24, dtype.read_word(2) as u32 as usize, 3),
                (b'V', NUMPY_2_WORDS..) => (dtype.read_word(2), dtype.read_word(3), 9),
                _ => return None,
            };
            (flags & HAS_OBJECTS != 0 && bytes != 0).then_some(())?;
            let contents = match dtype.read_word(subarray) {
                0 => Contents::Fields(dtype.referenced_object(dtype.read_word(subarray + 1))?),
                shaped => Contents::Repeated(dtype.referenced_object(read_unchecked(shaped))?),
            };
            Some(Self { bytes, contents })
        }
    }

    /// Visits the address of each reference in so many elements. Returns whether it got to the end.
    pub fn each_slot(self, runtime: &PythonRuntime, start: usize, count: usize, visit: VisitSlot) -> bool {
        self.each_nested(runtime, start, count, MAX_NESTING, visit)
    }

    fn each_nested(
        self,
        runtime: &PythonRuntime,
        start: usize,
        count: usize,
        depth: u8,
        visit: VisitSlot,
    ) -> bool {
        let (Some(depth), mut starts) = (depth.checked_sub(1), (0..count).map(|at| start + at * self.bytes))
        else {
            return true;
        };
        match self.contents {
            Contents::Reference => starts.all(visit),
            // SAFETY: a subarray's base is a `dtype`.
            Contents::Repeated(base) => unsafe { Self::from_dtype(base) }.is_none_or(|base| {
                base.each_nested(runtime, start, count * (self.bytes / base.bytes), depth, visit)
            }),
            Contents::Fields(fields) => {
                fields.dict_items(runtime).filter_map(parse_field).all(|(field, offset)| {
                    offset + field.bytes > self.bytes
                        || starts
                            .clone()
                            .all(|start| field.each_nested(runtime, start + offset, 1, depth, visit))
                })
            }
        }
    }
}

/// The element and offset of a field that holds references.
fn parse_field((key, description): (Object, Object)) -> Option<(Element, usize)> {
    let mut items = description.tuple_items();
    let (dtype, offset) = (items.next()??, items.next()??);
    // A field with a title is listed under that too.
    if items.next().flatten().is_some_and(|title| title.address() == key.address()) {
        return None;
    }
    // SAFETY: NumPy made this tuple of a `dtype` and an `int`, whose first digit follows its length.
    unsafe {
        Some((
            Element::from_dtype(dtype)?,
            offset.read_field::<u32>(offset.layout.object_size + WORD) as usize,
        ))
    }
}
