//! What is remembered of one process between its looks.

use std::sync::Arc;

use leakscan_protocol::Wanted;
use leakscan_trace::ProcessSlice;

use super::Occasion;
use super::copies::Subject;
use super::growth::Growth;
use super::schedule::ScanSchedule;
use crate::live_set::RunClock;

/// A process that has given no quiet moment for this long is copied at any moment.
const QUIET_NS: u64 = 500_000_000;
/// One that has called no hook for this long is idle.
const IDLE_NS: u64 = 1_000_000_000;

/// A request for a copy, which the host has not answered.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub occasion: Occasion,
    pub reserved_bytes: u64,
    /// When it was made, or last made more urgent.
    pub since_ns: u64,
}

#[derive(Default)]
pub struct ProcessLooks {
    pub(super) schedule: ScanSchedule,
    pub(super) growth: Growth,
    /// From the first look on.
    pub(super) subject: Option<Arc<Subject>>,
    pub(super) asked: Option<Asked>,
    /// A client waits for a look that has yet to begin.
    pub(super) is_requested: bool,
}

impl ProcessLooks {
    pub fn observe_slice(&mut self, slice: &ProcessSlice) {
        self.growth.add_slice(slice.changes.iter().map(|change| (change.site, change.bytes)));
    }

    /// Whether it may copy itself at any moment.
    pub fn is_asked(&self) -> bool {
        self.asked.is_some()
    }

    /// Whether a look is due on that occasion. Called after every slice.
    pub(super) fn is_due(&mut self, occasion: Option<Occasion>, now: RunClock) -> bool {
        if self.schedule.is_first_marker(now) {
            self.growth.forget_start_up(self.schedule.process_age(now).time_ns);
        }
        let is_due = self.schedule.is_due(now);
        self.growth.advance_to(self.schedule.process_age(now).time_ns);
        let is_wanted = occasion == Some(Occasion::Flag) || occasion.is_some() && self.growth.is_plain();
        is_due && is_wanted && self.growth.has_grown_since_look()
    }

    /// Makes an unanswered request more urgent, and in the end takes it back and returns it.
    pub(super) fn take_overdue(&mut self, now_ns: u64) -> Option<Asked> {
        let (asked, request) = (self.asked.as_mut()?, self.subject.as_ref()?.request());
        let waited = now_ns.saturating_sub(asked.since_ns);
        if waited >= QUIET_NS && request.change_wanted(Wanted::QuietCopy, Wanted::AnyCopy) {
            asked.since_ns = now_ns;
            return None;
        }
        self.asked.take_if(|_| waited >= IDLE_NS && request.change_wanted(Wanted::AnyCopy, Wanted::Nothing))
    }

    /// Takes back a request that the host has not begun to answer.
    pub(super) fn withdraw(&mut self) {
        if let Some(request) = self.subject.as_ref().map(|subject| subject.request()) {
            let is_taken_back = |wanted| request.change_wanted(wanted, Wanted::Nothing);
            self.asked.take_if(|_| is_taken_back(Wanted::QuietCopy) || is_taken_back(Wanted::AnyCopy));
        }
        self.is_requested = false;
    }
}
