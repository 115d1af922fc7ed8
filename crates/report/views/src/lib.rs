//! The output formats, one module each, and what they share. They render models and judge nothing.

mod document;
pub mod escape;
pub mod folded;
pub mod html;
pub mod json;
pub mod junit;
pub mod live;
pub mod markdown;
pub mod pages;
mod places;
pub mod pprof;
mod samples;
mod sources;
pub mod text;
mod units;
