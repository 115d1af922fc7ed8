//! One process of the run.

mod generation_map;
mod image;
mod markers;
mod ring_reader;
mod stacks;

use std::time::Instant;

pub use image::{EventContext, Image, Request, RequestKind, UntracedExec};
use leakscan_trace::{Kernel, NoticeKind, ProcessId, ProcessSlice, Record, limits};
pub use ring_reader::RingReader;
pub use stacks::decode_text;

use crate::holders::HolderScans;
use crate::interner::Interner;
use crate::system::process_handle::ProcessHandle;
use crate::system::residency::Pagemap;

pub struct HostProcess {
    pub id: ProcessId,
    pub handle: ProcessHandle,
    /// Whether the listener reports its exit. If not, it has to be polled.
    pub watched: bool,
    pub parent: Option<ProcessId>,
    pub rank: Option<u32>,
    /// For a fork child, the anonymous memory that it began with.
    pub inherited: Option<u64>,
    /// The kernel's figures at the last measurement.
    pub kernel: Option<Kernel>,
    /// None for a program that the shim could not follow.
    pub traced: Option<Box<Traced>>,
}

pub struct Traced {
    pub ring: RingReader,
    pub image: Image,
    /// None if the kernel hides it.
    pub pagemap: Option<Pagemap>,
    /// Its pid in its own namespace.
    pub own_pid: u32,
    /// What a fork child's allocator held when first seen, which is its parent's to explain.
    pub inherited_freed: Option<i64>,
    /// The untraced program that it last said it would `exec`.
    pub pending_exec: Option<UntracedExec>,
    /// When it was first seen to have called `exec` without joining again.
    pub missing_since: Option<Instant>,
    pub teardown: Teardown,
    /// None without `--holders`.
    pub holders: Option<HolderScans>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Teardown {
    NotYet,
    Begun,
    Written,
}

impl Traced {
    pub fn new(ring: RingReader, image: Image, pagemap: Option<Pagemap>, own_pid: u32) -> Self {
        let teardown = Teardown::NotYet;
        Self {
            ring,
            image,
            pagemap,
            own_pid,
            inherited_freed: None,
            pending_exec: None,
            missing_since: None,
            teardown,
            holders: None,
        }
    }
}

impl HostProcess {
    /// Takes its part of the slice that ends now. None if nothing changed.
    pub fn take_slice(&mut self, with_kernel: bool, interner: &mut Interner) -> Option<ProcessSlice> {
        let kernel = self.kernel.filter(|_| with_kernel);
        let mut slice = ProcessSlice { process: self.id, kernel, ..ProcessSlice::default() };
        if let Some(traced) = &mut self.traced {
            slice.changes = traced.image.take_changes(interner);
            traced.holders.iter_mut().for_each(|holders| holders.observe_slice(&mut slice));
            // No real process has so much, and a reader would refuse the whole trace for it.
            if slice.largest_amount() > limits::AMOUNT {
                (slice.changes, slice.kernel) = (Vec::new(), None);
                traced.ring.reject_events();
            }
            if traced.image.forget_unused_stacks(interner) {
                traced.ring.start_generation();
            }
            if traced.teardown == Teardown::Begun {
                (slice.teardown, traced.teardown) = (true, Teardown::Written);
            }
            traced
                .image
                .markers
                .take_counts(self.id)
                .for_each(|count| interner.writer.push(Record::EpochCount(count)));
            if let Some(cause) = traced.ring.loss_cause() {
                let text = format!("Events of process {} were lost: {cause}.", self.handle.key.pid);
                interner.writer.write_notice(Some(self.id), NoticeKind::LostEvents, text);
            }
        }
        (slice.teardown || slice.kernel.is_some() || !slice.changes.is_empty()).then_some(slice)
    }
}
