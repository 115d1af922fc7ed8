//! Looks for who holds the memory of a host's growing sites.
//!
//! `growth` and `schedule` say when to look, and `hazards` whether that is safe. The host is then asked to copy
//! itself. For a host that is idle, `replica` reads the memory from outside instead. `choice` picks the blocks,
//! and `worker` has them searched for, by `python` and then by `native`. `copies` ends a copy that would cost the
//! job too much, and `look` checks the answers. `requests` is how `leakscan holders` asks for a look.

mod choice;
pub mod copies;
mod growth;
mod hazards;
mod look;
mod native;
mod process;
mod python;
#[allow(unsafe_code)]
pub mod replica;
pub mod requests;
mod run;
mod schedule;
mod worker;

pub use look::Snapshot;
pub use process::ProcessLooks;
pub use run::Looks;

/// Why a look is made.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Occasion {
    /// The run has `--holders`.
    Flag,
    /// The process plainly grows. Nobody asked, so the look must be free of risk and nearly so of cost.
    Growth,
    /// `leakscan holders` waits for it.
    Request,
}
