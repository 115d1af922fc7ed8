//! One process of the run.

mod aging;
mod feed;
mod image;
mod markers;
mod stacks;

use std::time::Instant;

pub use feed::Feed;
pub use image::{Context, Escape, Image, Occasion, Request};
use leakscan_trace::{Kernel, NoticeKind, ProcessId, ProcessSlice, Record, limits};
pub use stacks::text;

use crate::catalog::Catalog;
use crate::holders::Holders;
use crate::system::life::Life;
use crate::system::residency::Pagemap;

pub struct Host {
    pub id: ProcessId,
    pub life: Life,
    /// Whether the door will say when it ends.
    pub watched: bool,
    pub parent: Option<ProcessId>,
    pub rank: Option<u32>,
    /// For a fork child, the anonymous memory that it began with.
    pub inherited: Option<u64>,
    /// The kernel's figures at the last look.
    pub kernel: Option<Kernel>,
    /// None for a program that the shim could not follow.
    pub traced: Option<Box<Traced>>,
}

pub struct Traced {
    pub feed: Feed,
    pub image: Image,
    /// None if the kernel hides it.
    pub pagemap: Option<Pagemap>,
    /// Its pid in its own namespace.
    pub own_pid: u32,
    /// What a fork child's allocator held when first seen, which is its parent's to explain.
    pub inherited_freed: Option<i64>,
    /// What it was last about to become.
    pub escape: Option<Escape>,
    /// Since when its image has been gone though the process lives.
    pub missing_since: Option<Instant>,
    pub teardown: Teardown,
    /// None without `--holders`.
    pub holders: Option<Holders>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Teardown {
    NotYet,
    Begun,
    Written,
}

impl Traced {
    pub fn new(feed: Feed, image: Image, pagemap: Option<Pagemap>, own_pid: u32) -> Self {
        let teardown = Teardown::NotYet;
        Self {
            feed,
            image,
            pagemap,
            own_pid,
            inherited_freed: None,
            escape: None,
            missing_since: None,
            teardown,
            holders: None,
        }
    }
}

impl Host {
    /// Ends its part of a slice. None if it has nothing to say.
    pub fn take_slice(&mut self, with_kernel: bool, catalog: &mut Catalog) -> Option<ProcessSlice> {
        let kernel = self.kernel.filter(|_| with_kernel);
        let mut slice = ProcessSlice { process: self.id, kernel, ..ProcessSlice::default() };
        if let Some(traced) = &mut self.traced {
            slice.changes = traced.image.take_changes(catalog);
            traced.holders.iter_mut().for_each(|holders| holders.follow(&mut slice));
            // No real process has so much, and a reader would refuse the whole trace for it.
            if slice.largest_amount() > limits::AMOUNT {
                (slice.changes, slice.kernel) = (Vec::new(), None);
                traced.feed.reject();
            }
            if traced.image.forget_unused_stacks(catalog) {
                traced.feed.start_generation();
            }
            if traced.teardown == Teardown::Begun {
                (slice.teardown, traced.teardown) = (true, Teardown::Written);
            }
            traced
                .image
                .markers
                .take_counts(self.id)
                .for_each(|count| catalog.journal.push(Record::EpochCount(count)));
            if let Some(cause) = traced.feed.loss() {
                let text = format!("Events of process {} were lost: {cause}.", self.life.key.pid);
                catalog.journal.notice(Some(self.id), NoticeKind::LostEvents, text);
            }
        }
        (slice.teardown || slice.kernel.is_some() || !slice.changes.is_empty()).then_some(slice)
    }
}
