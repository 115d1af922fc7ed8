//! Puts the models into words, as documents that `text` and `markdown` show.

pub mod check;
mod diff;
pub mod finding;
mod forecast;
mod headline;
mod holders;
pub mod job;
pub mod listings;
mod report;
pub mod snapshots;

pub use check::check_page;
pub use diff::diff_page;
pub use finding::finding_title;
pub use holders::holders_page;
pub use report::{Detail, report_page, summary_page};
