//! Where memory was allocated: modules, code locations, the call tree and sites.

use serde::{Deserialize, Serialize};

use crate::{LocationId, MemoryKind, ModuleId, NodeId};

/// An executable or shared library.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Module {
    /// Its path on the recording machine.
    pub path: String,
    /// Its GNU build id as loaded. Empty if it has none.
    pub build_id: Vec<u8>,
}

/// A place in the code.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Location {
    /// Machine code.
    Native {
        /// None for code outside every module, such as a JIT's.
        module: Option<ModuleId>,
        /// The ELF virtual address of a byte inside the call instruction, ready for look-up.
        address: u64,
    },
    /// A line of Python.
    Python(Symbol),
}

/// A function, and a line in it where known.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Symbol {
    /// Its demangled name, in full.
    pub function: String,
    /// Its source file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}

/// A frame in the call tree. Following `caller` from a node gives a stack, innermost first, with
/// Python frames just inside the interpreter frames that run them.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Node {
    /// The frame that called this one.
    pub caller: Option<NodeId>,
    /// Where this frame is.
    pub location: LocationId,
}

/// A call stack and a kind of memory, whose live bytes the slices count. Processes share sites.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Site {
    /// The innermost frame: the caller of `malloc`.
    pub stack: Option<NodeId>,
    /// The kind of memory.
    #[serde(with = "crate::named")]
    pub memory: MemoryKind,
    /// Counts the pages of mappings that became resident only after the slice that mapped them.
    /// That is how a library's pool grows, and `stack` is then merely what created the pool.
    pub touched_later: bool,
    /// None for a main thread.
    pub thread: Option<Thread>,
}

/// A thread other than the main one.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Thread {
    /// Its name.
    pub name: String,
    /// The stack that called `pthread_create`.
    pub started_by: Option<NodeId>,
}
