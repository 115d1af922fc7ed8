//! Decides which allocations are recorded. Nothing here allocates, locks, panics or uses floating point.
//!
//! An allocation has to pass two draws:
//!
//! 1. [`Countdowns::skips_allocation`] passes over most allocations of a busy size class, in a few
//!    instructions. The others are candidates.
//! 2. The caller identifies a candidate's call stack, its site, and asks [`Sampler::decide`]. A site that is
//!    new, or whose blocks survive, has all its candidates recorded. A site whose blocks die has only some.
//!
//! The chance of each draw is fixed before it is made, and a recorded block carries the product of the two.
//! So sums of weighted blocks are unbiased, however the [`Budget`] and the [`Sites`] move the chances.
//!
//! [`SampledBlocks`] then tells which releases need a record.

#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arch;
mod budget;
mod countdowns;
mod decision;
mod effort;
mod random;
mod sampled_blocks;
mod sites;

pub use budget::Budget;
pub use countdowns::{Countdowns, Domain};
pub use decision::{Candidate, Sample, Sampler};
pub use effort::Effort;
pub use sampled_blocks::SampledBlocks;
pub use sites::{Fate, SiteIndex, Sites};
