//! The search for C and C++ holders.

use std::sync::atomic::AtomicBool;

use super::look::{Answer, Look};

/// Searches the memory of that process for the groups with those indexes. Gives at most an answer for each.
pub fn scan(_look: &Look, _pid: u32, groups: &[usize], _is_stopped: &AtomicBool) -> Vec<Option<Answer>> {
    vec![None; groups.len()]
}
