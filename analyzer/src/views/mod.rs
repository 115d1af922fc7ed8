//! The output formats, one module each, and what they share. They render models and judge nothing.

mod document;
pub mod escape;
pub mod json;
pub mod markdown;
pub mod pages;
mod places;
mod sources;
pub mod text;
mod units;
