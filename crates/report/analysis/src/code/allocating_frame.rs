//! Chooses the frame beneath the user's line that says what was allocated.
//!
//! The innermost frames of native code are the same for everything that a library makes: an allocator, and a
//! constructor of empty objects. The function by which the library was entered names the thing.

use super::{CodeIndex, SourceId};
use crate::{Frame, Language, Role};

/// Parts of the names of functions that only pass a call on, in lower case: dispatchers, the glue of binding
/// generators, and CPython's operations on objects of any type.
const DISPATCH: &[&str] = &[
    "call",
    "dispatch",
    "invoke",
    "trampoline",
    "{lambda",
    "__pyx_",
    "pybind11",
    "nanobind",
    "pyo3",
    "pyeval_",
    "pyobject_",
    "pynumber_",
    "pysequence_",
    "pymapping_",
    "pyiter_",
    "binary_op",
    "binary_iop",
    "slot_",
    "wrap_",
];

/// None unless the stack has a line of the user's, and something beneath it that adds to that line.
pub fn allocating_frame(source: SourceId, code: &CodeIndex) -> Option<&Frame> {
    let facts = code.source_facts(source);
    let innermost = code.frame(facts.own.and(facts.beneath)?);
    // A library's Python has a line to show, which says more than any function's name.
    if innermost.language == Language::Python {
        return Some(innermost);
    }
    let frames = code.stack(code.source(source).call).map(|id| code.frame(id));
    let beneath: Vec<&Frame> = frames.take_while(|frame| frame.role != Role::Own).collect();
    let callee_of = |position: usize| position.checked_sub(1).map(|inner| beneath[inner]);
    let entry =
        (0..beneath.len()).rfind(|&position| says_what_it_makes(beneath[position], callee_of(position)));
    entry.map(|position| beneath[position]).or(Some(innermost).filter(|frame| frame.role == Role::Library))
}

fn says_what_it_makes(frame: &Frame, callee: Option<&Frame>) -> bool {
    let name = leakscan_symbols::shorten(&frame.function).to_ascii_lowercase();
    // A template that takes its callee as an argument only wraps it.
    let arguments = frame.function.split_once('<').map_or("", |(_, arguments)| arguments);
    let wraps =
        |callee: &Frame| arguments.contains(&format!("&{}", leakscan_symbols::shorten(&callee.function)));
    frame.role != Role::Runtime
        && !name.contains("+0x")
        && !DISPATCH.iter().any(|part| name.contains(part))
        && !callee.is_some_and(wraps)
}
