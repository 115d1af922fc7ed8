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
//! let result = check_growth_limit(&nothing_recorded, "1MiB/epoch".parse()?);
//! assert_eq!(result.outcome, Outcome::CannotTell(Uncertainty::Inconclusive));
//! # Ok::<(), String>(())
//! ```

#![forbid(unsafe_code)]

mod comparison;
mod limit;
mod matching;
mod rules;

pub use comparison::{ChangeStatus, Comparison, FindingChange, FindingRate, has_trend, is_by_time};
pub use limit::{GrowthLimit, TimeUnit, Tolerance};
pub use rules::{
    Contributor, Outcome, Rule, RuleResult, Uncertainty, check_baseline, check_growth_limit, check_verdict,
    worst_outcome,
};
