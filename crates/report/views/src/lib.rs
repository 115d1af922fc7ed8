//! The output formats. They show a report, a check or a diff, and judge nothing.
//!
//! Output in prose takes two steps. A `_page` function puts a model into words, as a [`Document`].
//! [`render_text`] or [`render_markdown`] then lays that out. Every other format has one `render_`
//! function. All of them keep users' text as text: no name, path or label can become markup or a terminal
//! command.
//!
//! ```
//! use leakscan_analysis::Report;
//! use leakscan_views::{Detail, Screen, render_text, report_page};
//!
//! let page = report_page(&Report::default(), Detail { all: false, stacks: false, source: true });
//! assert!(render_text(&page, Screen::FILE).starts_with("INCONCLUSIVE"));
//! ```

#![forbid(unsafe_code)]

mod document;
mod escape;
mod folded;
mod html;
mod json;
mod junit;
mod live;
mod markdown;
mod names;
mod pages;
mod pprof;
mod prometheus;
mod rate_unit;
mod samples;
mod sources;
mod text;
mod units;

pub use document::Document;
pub use escape::for_terminal as escape_for_terminal;
pub use folded::{folded_stacks_note, render_folded};
pub use html::render_html;
pub use json::{render_diff_json, render_json, shrink_for_json};
pub use junit::render_junit;
pub use live::{draw_live_screen, render_live_json, render_live_line};
pub use markdown::render_markdown;
pub use pages::{Detail, check_page, diff_page, holders_page, report_page, summary_page};
pub use pprof::render_pprof;
pub use prometheus::render_prometheus;
pub use sources::read_source_file;
pub use text::{Screen, render_text};
