//! A run whose job was there before the collector, and is steered from outside.

use std::path::PathBuf;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use leakscan_trace::Untraced;

use crate::system::smaps::ProportionalSet;

/// What the collector cannot tell of such a job from its own surroundings.
#[derive(Clone)]
pub struct AttachedJob {
    /// The effective user of its processes.
    pub user: u32,
    /// How long it had been running.
    pub age: Duration,
    /// Where its root folder can be reached, if that is not the collector's.
    pub root_folder: Option<PathBuf>,
}

pub(crate) enum Order {
    /// The process with that pid is about to join, and shares so many bytes with the one that forked it.
    ExpectFork(u32, u64),
    AddUntraced(u32, Untraced),
    Stop,
}

/// Tells the collector of an attached job what only `leakscan attach` knows. The run ends when this is dropped.
pub struct Remote(Sender<Order>);

/// The collector's end of a [`Remote`].
pub struct Orders(pub(crate) Receiver<Order>);

impl Remote {
    /// Both ends.
    pub fn connect() -> (Self, Orders) {
        let (sender, receiver) = crossbeam_channel::unbounded();
        (Self(sender), Orders(receiver))
    }

    /// Says that a process which is about to be attached is a copy of another in the run. It counts the pages
    /// that they share here, since that is slow and a process waits while it joins.
    pub fn expect_fork(&self, pid: u32) {
        let set = ProportionalSet::of(pid).unwrap_or_default();
        let _ =
            self.0.send(Order::ExpectFork(pid, set.whole_anonymous.saturating_sub(set.private_anonymous)));
    }

    /// Has the total of a process counted, which could not be attached.
    pub fn add_untraced(&self, pid: u32, reason: Untraced) {
        let _ = self.0.send(Order::AddUntraced(pid, reason));
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = self.0.send(Order::Stop);
    }
}
