//! Compares reports, and decides whether one passes. Everything here is a pure function of reports.

#![forbid(unsafe_code)]

pub mod compare;
pub mod gate;
