//! Frames of call stacks.

use serde::{Deserialize, Serialize};

/// A function, and a line in it where known.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(default)]
pub struct Frame {
    /// Its demangled name in full, or `libname.so+0x1f00` when it has none.
    pub function: String,
    /// Its source file, as the recording machine named it.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The path of the executable or library. Null for Python.
    pub module: Option<String>,
    /// Its language.
    pub language: Language,
    /// Whose code it is.
    pub role: Role,
    /// The text of its line, where no file has it, as in a notebook's cell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// The language of a [`Frame`].
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    /// Python.
    Python,
    /// Machine code.
    #[default]
    Native,
}

/// Whose code a [`Frame`] is.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The user's own.
    Own,
    /// An installed package's or library's, Python's standard library included.
    #[default]
    Library,
    /// The C, C++ or Rust runtime's, or an allocator's.
    Runtime,
    /// The Python interpreter's. Stacks leave these out wherever a Python frame stands for them.
    Interpreter,
}
