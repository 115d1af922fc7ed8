//! One process of the run.

mod counters;
mod earlier;
mod frames;
mod generation_map;
mod image;
mod markers;
mod ring_reader;
mod sightings;
mod stacks;
mod unjoined;
mod waiters;
mod work;

use std::time::{Duration, Instant};

pub use counters::{CounterReading, Counters};
pub use earlier::EarlierMemory;
pub use image::{EventContext, Image, Request, RequestKind, UntracedExec};
use leakscan_trace::{KernelFigures, NoticeKind, Peak, ProcessId, ProcessSlice, Record, WorkCount, limits};
pub use ring_reader::RingReader;
pub use sightings::{SharedObject, Sighting};
pub use work::WorkThinning;

use crate::holders::ProcessLooks;
use crate::interner::Interner;
use crate::live_set::{Mappings, merge_by_site};
use crate::measurement::ProcessState;
use crate::system::pagemap::Pagemap;
use crate::system::process_handle::ProcessHandle;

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
    pub kernel: Option<KernelFigures>,
    pub state: ProcessState,
    /// The control group's count of out-of-memory kills when the process was last seen alive.
    pub oom_kills_seen: u64,
    /// The processor time that the trace has accounted for.
    pub cpu_time: Duration,
    /// None for a program that the shim could not follow.
    pub traced: Option<Box<Traced>>,
}

pub struct Traced {
    pub ring: RingReader,
    pub image: Image,
    /// None if the kernel hides it.
    pub pagemap: Option<Pagemap>,
    pub counters: Counters,
    /// Its pid in its own namespace.
    pub own_pid: u32,
    /// What a fork child's allocator held when first seen, which is its parent's to explain.
    pub inherited_freed: Option<i64>,
    /// For a process that was attached, what it had before.
    pub earlier: Option<EarlierMemory>,
    /// The untraced program that it last said it would `exec`.
    pub pending_exec: Option<UntracedExec>,
    /// When it was first seen to have called `exec` without joining again.
    pub missing_since: Option<Instant>,
    pub teardown: Teardown,
    pub holders: ProcessLooks,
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
            counters: Counters::default(),
            own_pid,
            inherited_freed: None,
            earlier: None,
            pending_exec: None,
            missing_since: None,
            teardown,
            holders: ProcessLooks::default(),
        }
    }
}

/// What one process adds to the trace when a slice ends.
pub struct SlicePart {
    pub slice: ProcessSlice,
    /// Its peak since its previous part.
    pub peak: Option<Peak>,
    /// The counts that have risen since then.
    pub work: Vec<WorkCount>,
}

impl HostProcess {
    /// Takes its part of the slice that ends now. None if nothing changed.
    pub fn take_slice(&mut self, with_kernel: bool, interner: &mut Interner) -> Option<SlicePart> {
        let kernel = self.kernel.filter(|_| with_kernel);
        let mut slice = ProcessSlice { process: self.id, kernel, ..ProcessSlice::default() };
        let (mut peak, mut work) = (None, Vec::new());
        if let Some(traced) = &mut self.traced {
            let Traced { image, counters, pagemap, .. } = &mut **traced;
            let limits = |mappings: &Mappings| {
                let is_current = pagemap.as_ref().is_none_or(Pagemap::is_current);
                counters.touch_limits(&self.handle, is_current.then(|| mappings.shared_bytes()))
            };
            peak = image.take_peak(limits, interner);
            peak.take_if(|peak| peak.changes.iter().any(|change| change.largest_amount() > limits::AMOUNT));
            counters.begin_slice();
            slice.changes = traced.image.take_changes(interner);
            traced.holders.observe_slice(&slice);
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
            work = traced.image.work.take_counts(self.id, self.rank.is_some(), traced.ring.work_counters());
            if let Some(cause) = traced.ring.loss_cause() {
                let text = format!("Events of process {} were lost: {cause}.", self.handle.key.pid);
                interner.writer.write_notice(Some(self.id), NoticeKind::LostEvents, text);
            }
        }
        if !self.state.file_changes.is_empty() {
            slice.changes.append(&mut self.state.file_changes);
            slice.changes = merge_by_site(slice.changes);
        }
        if let Some(earlier) = self.traced.as_mut().and_then(|traced| traced.earlier.as_mut()) {
            earlier.add_to_slice(&mut slice, interner);
        }
        let is_empty = !slice.teardown && slice.kernel.is_none() && slice.changes.is_empty();
        (!is_empty || peak.is_some() || !work.is_empty()).then_some(SlicePart { slice, peak, work })
    }
}
