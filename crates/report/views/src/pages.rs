//! Puts the models into words, as documents that `text` and `markdown` show.

pub mod check;
pub mod diff;
mod finding;
mod job;
mod listings;
mod report;

pub use finding::title;
pub use report::{Detail, report, summary};
