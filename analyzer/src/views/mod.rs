//! The output formats, one module each. They render the analysis's model and compute nothing.

pub mod escape;
