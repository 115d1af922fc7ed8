//! Compares reports, and decides whether one passes. Everything here is a pure function of reports.
//!
//! `leakscan check` applies each rule with one of the `check_` functions, and exits with the
//! [`worst_outcome`]. Nothing passes without evidence: where the recording cannot decide, the outcome is
//! [`Outcome::CannotTell`]. `leakscan diff` shows a [`Comparison`], which [`check_baseline`] also uses.
//!
//! ```
//! use leakscan_analysis::Report;
//! use leakscan_gate::{Outcome, Uncertainty, check_growth_limit};
//!
//! let nothing_recorded = Report::default();
//! let result = check_growth_limit(&nothing_recorded, &"1MiB/epoch".parse()?);
//! assert_eq!(result.outcome, Outcome::CannotTell(Uncertainty::Inconclusive));
//! # Ok::<(), String>(())
//! ```

#![forbid(unsafe_code)]

mod baseline;
mod common_unit;
mod comparison;
mod limit;
mod matching;
mod rules;
mod size_change;

pub use baseline::check_baseline;
pub use common_unit::CommonUnit;
pub use comparison::{
    ChangeStatus, Comparison, FindingChange, FindingRate, JobChange, has_trend, was_killed_rising,
};
pub use limit::{GrowthLimit, GrowthRate, Tolerance, parse_size, seconds_in_unit};
pub use rules::{
    Contributor, Outcome, Rule, RuleResult, Uncertainty, check_growth_limit, check_peak_limit, check_verdict,
    worst_outcome,
};
pub use size_change::SizeChange;
