//! The analysis of made-up traces, whose right answers are known.

mod epochs;
mod findings;
mod holder_lines;
mod kernel;
mod processes;
mod recording;
mod senseless;
mod simulation;
mod thinning;
mod verdict;
