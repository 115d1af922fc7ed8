//! The main loop: drain the rings, and cut a slice when a host or the clock asks for one.

mod activity;
mod holder_scans;
mod printed_epochs;
mod process_tree;

use std::time::{Duration, Instant};

use leakscan_protocol::RunPage;
use leakscan_ring::{Producers, Scratch};
use leakscan_trace::{EpochSource, Marker, Peak, ProcessId, Record, Slice};

use crate::attachment::Orders;
use crate::holders::Looks;
use crate::host::{
    CounterReading, EventContext, HostProcess, Request, RequestKind, SlicePart, Teardown, WorkThinning,
};
use crate::interner::Interner;
use crate::listener::Listener;
use crate::live_set::RunClock;
use crate::measurement::{self, Measurer};
use crate::slice_timer::SliceTimer;
use crate::system::cpu_clock::thread_cpu_time;
use crate::system::page_faults::MachineFaults;
use activity::ActivityLog;
use printed_epochs::PrintedEpochs;
use process_tree::ProcessTree;
pub use process_tree::Root;

/// How often to poll for the orders of an attach, and for exits on kernels that have no pidfd.
const POLL: Duration = Duration::from_millis(25);
/// After this many words, more are likely on their way, and sleeping would only cost a wake.
const FLOOD_WORDS: u64 = 4096;
/// More than thinning lets pile up. It keeps hosts that outrun the collector from holding it for ever.
const MAX_CATCH_UP_SLICES: usize = 1024;
/// How long a process gets to finish what made its reading doubtful.
const SECOND_READING: Duration = Duration::from_millis(10);
const SYMBOL_TIMEOUT: Duration = Duration::from_secs(20);

/// What the kernel is asked when slices are cut.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    /// Only about the large blocks and mappings that are new.
    New,
    All {
        is_awaited: bool,
    },
    /// About all, but no slice is cut if a reading is doubtful.
    AllUnlessDoubtful,
}

pub struct Collector {
    page: &'static RunPage,
    listener: Listener,
    interner: Interner,
    timer: SliceTimer,
    hosts: Vec<HostProcess>,
    tree: ProcessTree,
    measurer: Measurer,
    looks: Looks,
    /// The process, ticket and time of each flush that waits for looks.
    waiting_flushes: Vec<(ProcessId, u32, u64)>,
    markers: u64,
    work_thinning: WorkThinning,
    activity: ActivityLog,
    printed_epochs: PrintedEpochs,
    /// The source of the marker at which the kernel was last asked.
    measured_for: Option<EpochSource>,
    /// The timer's slice was put off, which happens only once.
    is_slice_put_off: bool,
    last_slice_ns: u64,
    counters_read: Instant,
    scratch: Box<Scratch>,
    /// The root has announced its exit, and waits for the trace's end.
    root_is_exiting: bool,
}

impl Collector {
    pub fn new(
        page: &'static RunPage,
        listener: Listener,
        interner: Interner,
        started: Instant,
        root: Root,
        holders: Option<bool>,
        orders: Option<Orders>,
    ) -> Self {
        let (tree, timer, scratch) =
            (ProcessTree::new(root, &listener, orders), SliceTimer::new(started), Box::new([0; _]));
        Self {
            page,
            looks: Looks::new(holders, &interner.writer, page),
            waiting_flushes: Vec::new(),
            listener,
            interner,
            timer,
            hosts: Vec::new(),
            tree,
            measurer: Measurer::new(page),
            markers: 0,
            work_thinning: WorkThinning::default(),
            activity: ActivityLog::new(),
            printed_epochs: PrintedEpochs::default(),
            measured_for: None,
            is_slice_put_off: false,
            last_slice_ns: 0,
            counters_read: started,
            scratch,
            root_is_exiting: false,
        }
    }

    /// Records until the root ends or the trace cannot be written.
    pub fn run(mut self) {
        loop {
            let wake_count = self.page.wake_count();
            let root_ended = self.update_process_tree();
            if root_ended || self.root_is_exiting || self.interner.writer.error().is_some() {
                return self.close_trace();
            }
            if self.tree.is_stopped {
                // The job goes on, so this is the last that is known of it.
                self.catch_up();
                self.cut_slices(Vec::new(), Measure::All { is_awaited: false });
                return self.close_trace();
            }
            let is_due = self.timer.until_due().is_zero();
            if is_due || self.counters_read.elapsed() > self.timer.period() {
                self.read_counters();
            }
            let words = self.drain_all();
            if self.serve_requests() {
                continue;
            }
            self.advance_looks();
            if is_due {
                let at_last = Measure::All { is_awaited: false };
                let wanted = if self.is_slice_put_off { at_last } else { Measure::AllUnlessDoubtful };
                self.cut_slices(Vec::new(), wanted);
                self.interner.flush();
                if self.is_slice_put_off {
                    self.page.sleep(wake_count, SECOND_READING);
                }
                continue;
            }
            let step = self.measurer.catch_up(&mut self.hosts, self.timer.now_ns(), self.timer.can_measure());
            if words < FLOOD_WORDS {
                let due = self.timer.until_due().min(step.unwrap_or(Duration::MAX));
                let must_poll =
                    self.must_poll() || self.tree.is_attached() || self.looks.is_busy(&self.hosts);
                self.page.sleep(wake_count, if must_poll { due.min(POLL) } else { due });
            }
        }
    }

    fn now(&self) -> RunClock {
        RunClock { markers: self.markers, time_ns: self.timer.now_ns() }
    }

    fn drain_host(&mut self, index: usize, producers: Producers) -> u64 {
        let (now, period) = (self.now(), self.timer.period());
        let Some(traced) = &mut self.hosts[index].traced else { return 0 };
        let mut context = EventContext {
            interner: &mut self.interner,
            work_thinning: &mut self.work_thinning,
            now,
            period,
        };
        let words = traced.ring.drain(&mut traced.image, producers, &mut self.scratch, &mut context);
        // A host that did not wait at its request may be far ahead of what has been read.
        if traced.ring.request.as_ref().is_none_or(|request| request.ticket != 0) {
            traced.counters.confirm_reading();
        }
        self.hosts[index].state.has_events |= words > 0;
        words
    }

    /// Reads the counters that the next slice's unmeasured memory will be judged by.
    fn read_counters(&mut self) {
        let machine = MachineFaults::read();
        for HostProcess { handle, traced, .. } in &mut self.hosts {
            if let Some(traced) = traced {
                traced.counters.add_reading(CounterReading::of_process(handle, machine));
            }
        }
        self.counters_read = Instant::now();
    }

    fn drain_all(&mut self) -> u64 {
        (0..self.hosts.len()).map(|index| self.drain_host(index, Producers::Running)).sum()
    }

    /// Drains the rings past the markers and counts at which no host waited, and which may have piled up.
    fn catch_up(&mut self) {
        let has_run_on = |host: &HostProcess| {
            host.traced
                .as_ref()
                .and_then(|traced| traced.ring.request.as_ref())
                .is_some_and(|request| !request.holds_work_still())
        };
        for _ in 0..MAX_CATCH_UP_SLICES {
            self.drain_all();
            if !self.hosts.iter().any(has_run_on) {
                return;
            }
            self.serve_requests();
        }
    }

    fn has_request(host: &HostProcess) -> bool {
        host.traced.as_ref().is_some_and(|traced| traced.ring.request.is_some())
    }

    /// Serves the pending requests of all hosts with one measurement. False if there are none.
    fn serve_requests(&mut self) -> bool {
        if !self.hosts.iter().any(Self::has_request) {
            return false;
        }
        let mut requests = self.hosts.iter().filter_map(|host| host.traced.as_ref()?.ring.request.as_ref());
        if requests.any(|request| request.ticket != 0) {
            self.read_counters();
        }
        // The others may have written more since their turn, and before the request was made.
        self.drain_all();
        let (mut markers, mut tickets, mut measure) = (Vec::new(), Vec::new(), false);
        let mut has_work = false;
        for index in 0..self.hosts.len() {
            let is_root = self.tree.is_root(&self.hosts[index]);
            let Some(traced) = &mut self.hosts[index].traced else { continue };
            let Some(Request { kind, mut ticket }) = traced.ring.request.take() else { continue };
            measure |= ticket != 0 && !matches!(kind, RequestKind::Thinned);
            self.root_is_exiting |=
                matches!(kind, RequestKind::Exiting) && is_root && self.tree.root_awaits_close;
            match kind {
                RequestKind::Marker(marker) => markers.push(marker),
                RequestKind::Work => {
                    has_work = true;
                    // A unit that waits, such as a cell, is as good a moment to scan for holders as a marker.
                    self.markers += u64::from(ticket != 0);
                }
                RequestKind::Flush if ticket != 0 && self.looks.has_flagged_looks() => {
                    let (process, now) = (self.hosts[index].id, self.now());
                    self.waiting_flushes.push((process, std::mem::take(&mut ticket), now.time_ns));
                }
                RequestKind::Snapshot(snapshot) => {
                    let now = self.now();
                    self.looks.add_snapshot(&mut self.hosts[index], snapshot, now, &mut self.interner.writer);
                }
                RequestKind::Teardown | RequestKind::Exiting if traced.teardown == Teardown::NotYet => {
                    traced.teardown = Teardown::Begun;
                    if ticket == 0 {
                        self.cut_own_slice(index);
                    }
                }
                _ => {}
            }
            tickets.push((index, ticket));
        }
        markers.retain(|marker| self.printed_epochs.is_original(marker, &self.hosts));
        let can_measure = self.timer.can_measure();
        if measure || has_work || !markers.is_empty() {
            let all = Measure::All { is_awaited: measure };
            self.cut_slices(markers, if measure || can_measure { all } else { Measure::New });
        }
        if has_work {
            self.timer.note_work();
        }
        // Work keeps the timer from ending slices, and so from writing them to the file.
        if measure || has_work && can_measure {
            self.interner.flush();
        }
        // A host that exits now stays to hear of the failure.
        for (index, ticket) in tickets.into_iter().filter(|_| self.interner.writer.error().is_none()) {
            self.hosts[index].traced.iter().for_each(|traced| traced.ring.acknowledge_ticket(ticket));
        }
        true
    }

    /// One slice for each marker, or one without.
    fn cut_slices(&mut self, markers: Vec<Marker>, wanted: Measure) {
        let (now, began) = (self.now(), thread_cpu_time());
        // A printed line and a hook often mark one epoch, and the host should wait for only one measurement.
        let source = markers.first().map(|marker| marker.source);
        let is_duplicate = source.zip(self.measured_for).is_some_and(|(this, last)| this != last)
            && self.timer.just_measured();
        let measure = wanted != Measure::New && !is_duplicate;
        if measure {
            let (oom_kills, is_awaited) =
                (self.tree.count_oom_kills(), wanted == Measure::All { is_awaited: true });
            measurement::read_processes(&mut self.hosts);
            self.is_slice_put_off =
                wanted == Measure::AllUnlessDoubtful && measurement::has_doubtful_reading(&self.hosts);
            if self.is_slice_put_off {
                return;
            }
            self.measurer.measure_all(&mut self.hosts, now, is_awaited, &mut self.interner.writer);
            self.hosts
                .iter_mut()
                .filter(|host| host.kernel.is_some())
                .for_each(|host| host.oom_kills_seen = oom_kills);
            self.measured_for = source;
        } else {
            measurement::measure_new(&mut self.hosts, None, now);
        }
        // Counts on the other thread take the other half of the collector's share.
        let cost =
            thread_cpu_time().saturating_sub(began) * if self.measurer.late_count.is_some() { 2 } else { 1 };
        self.activity.gather(&mut self.hosts, &mut self.interner);
        self.markers += markers.len() as u64;
        let (mut markers, mut idle) = (markers.into_iter(), true);
        for marker in std::iter::once(markers.next()).chain(markers.map(Some)) {
            let parts = self
                .hosts
                .iter_mut()
                .filter_map(|host| host.take_slice(measure || is_duplicate, &mut self.interner));
            let parts: Vec<_> = parts.collect();
            idle &= parts.iter().all(|part| part.slice.changes.is_empty() && part.peak.is_none());
            if marker.is_some() {
                let traced = self.hosts.iter_mut().filter_map(|host| host.traced.as_mut());
                traced.for_each(|traced| traced.image.peaks.begin_group());
            }
            self.write_slice(marker, parts);
        }
        self.notice_missing_processes();
        let now = self.now();
        self.looks.plan(&mut self.hosts, now, &mut self.interner.writer);
        if measure {
            self.timer.note_measurement(cost, idle);
        }
    }

    /// Cuts a slice with only this process's changes, when it shuts down or exits.
    fn cut_own_slice(&mut self, index: usize) {
        let now = self.now();
        measurement::measure_new(&mut self.hosts, Some(index), now);
        self.activity.gather(&mut self.hosts, &mut self.interner);
        let part = self.hosts[index].take_slice(false, &mut self.interner);
        self.write_slice(None, part.into_iter().collect());
    }

    fn write_slice(&mut self, marker: Option<Marker>, parts: Vec<SlicePart>) {
        if marker.is_none() && parts.is_empty() {
            return;
        }
        let (writer, mut processes) = (&mut self.interner.writer, Vec::new());
        let is_counted = marker.is_some() || parts.iter().any(|part| !part.work.is_empty());
        if let Some(activity) = self.activity.end_slice(is_counted) {
            writer.push(Record::Activity(activity));
        }
        if let Some(late) =
            self.measurer.late_count.filter(|_| parts.iter().any(|part| part.slice.kernel.is_some()))
        {
            writer.push(Record::LateCount(late));
        }
        for SlicePart { slice, peak, work } in parts {
            work.into_iter().for_each(|count| writer.push(Record::WorkCount(count)));
            if let Some(peak) = peak {
                // Another process may have had a slice of its own since, and the trace is in time order.
                writer.push(Record::Peak(Peak { time_ns: peak.time_ns.max(self.last_slice_ns), ..peak }));
            }
            processes.push(slice);
        }
        self.last_slice_ns = self.timer.now_ns();
        self.interner.writer.push(Record::Slice(Slice { time_ns: self.last_slice_ns, marker, processes }));
    }

    fn close_trace(mut self) {
        self.catch_up();
        self.serve_requests();
        let root = self.hosts.iter().position(|host| self.tree.is_root(host));
        if let Some(index) = root.filter(|_| self.root_is_exiting) {
            self.remove_process(index, None);
        }
        self.cut_slices(Vec::new(), Measure::New);
        self.notice_unmatched_pattern();
        self.interner.flush();
        // Processes that linger must not wait for a collector that only resolves symbols now.
        if self.interner.writer.error().is_none() {
            self.page.close();
        }
        let Interner { writer, symbolizer, .. } = &mut self.interner;
        self.looks.finish(&mut self.hosts, writer);
        if writer.error().is_none() {
            symbolizer
                .finish(Instant::now() + SYMBOL_TIMEOUT)
                .into_iter()
                .for_each(|record| writer.push(record));
        }
        writer.push(Record::End);
        writer.flush();
        writer.unlock();
        let path = String::from_utf8_lossy(self.page.settings.trace_path.as_bytes());
        if let Some(error) = writer.error() {
            self.page.fail(&format!("cannot write {path}: {error}"));
        }
        self.page.finish();
    }
}
