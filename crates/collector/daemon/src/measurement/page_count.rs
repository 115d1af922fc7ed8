//! One count of the pages that processes share, on the main thread or on a thread of its own.

use std::time::Duration;

use crossbeam_channel::{Receiver, TryRecvError};
use leakscan_protocol::RunPage;

use crate::holders::copies;
use crate::system::cpu_clock::thread_cpu_time;
use crate::system::memory_status::MemoryStatus;
use crate::system::smaps::{HAS_ROLLUP, ProportionalSet};

pub struct PageCount {
    /// By process. None unless all could be read and none has begun to exit, which raises the others' shares,
    /// and unless no copy for a look has come or gone meanwhile.
    pub sets: Option<Vec<ProportionalSet>>,
    pub cost: Duration,
}

/// Whether these processes and their copies can be counted while the job waits: in about 40 ms.
pub fn is_quick<'a>(processes: impl Iterator<Item = &'a MemoryStatus>) -> bool {
    /// What reading a process at all costs, in bytes that could be walked in that time.
    const EACH_PROCESS: u64 = 8 << 20;
    // Listing every area about doubles the cost for a Python process.
    let limit: u64 = if *HAS_ROLLUP { 2560 << 20 } else { 1280 << 20 };
    let census = copies::census();
    let walks =
        |process: &MemoryStatus| 1 + census.iter().flat_map(|it| it.copies_of(process.thread)).count();
    processes.map(|process| (process.rss + EACH_PROCESS) * walks(process) as u64).sum::<u64>() <= limit
}

/// Counts the processes that these threads belong to.
pub fn count(threads: &[u32]) -> PageCount {
    let began = thread_cpu_time();
    let census = copies::census();
    let read = |thread: &u32| {
        let (set, taken) = (ProportionalSet::of(*thread)?, census.as_ref()?.share_taken_from(*thread)?);
        Some(ProportionalSet { anonymous: set.anonymous + taken, ..set })
    };
    let sets = threads.iter().map(read).collect::<Option<Vec<_>>>().filter(|_| copies::census() == census);
    let sets = sets.filter(|_| threads.iter().all(|thread| MemoryStatus::of(*thread).is_some()));
    PageCount { sets, cost: thread_cpu_time().saturating_sub(began) }
}

/// A count that is being made while the job runs on. It wakes the collector when it is done.
pub struct PendingCount(Receiver<PageCount>);

impl PendingCount {
    pub fn start(threads: Vec<u32>, page: &'static RunPage) -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        // Without a thread the sender is dropped, which reads as a count that failed.
        let _ = std::thread::Builder::new().name("pages".into()).spawn(move || {
            let _ = sender.send(count(&threads));
            page.wake_collector();
        });
        Self(receiver)
    }

    pub fn take_if_done(&self) -> Option<PageCount> {
        match self.0.try_recv() {
            Ok(count) => Some(count),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(PageCount { sets: None, cost: Duration::ZERO }),
        }
    }
}
