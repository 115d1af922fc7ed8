//! The main loop: drain the rings, and cut a slice when a host or the clock asks for one.

mod family;
mod looks;

use std::time::{Duration, Instant};

use leakscan_protocol::RunPage;
use leakscan_ring::{Producers, Scratch};
use leakscan_trace::{EpochSource, Marker, ProcessSlice, Record, Slice};

use crate::accounts;
use crate::catalog::Catalog;
use crate::door::Door;
use crate::host::{Context, Host, Occasion, Request, Teardown};
use crate::ledger::Moment;
use crate::pace::Pace;
use crate::recorder::Root;
use family::Family;

/// How often ends are looked for where the kernel cannot announce them.
const POLL: Duration = Duration::from_millis(25);
/// After this many words, more are likely on their way, and sleeping would only cost a wake.
const FLOOD_WORDS: u64 = 4096;
const SYMBOL_PATIENCE: Duration = Duration::from_secs(20);

pub struct Collector {
    page: &'static RunPage,
    door: Door,
    catalog: Catalog,
    pace: Pace,
    hosts: Vec<Host>,
    family: Family,
    markers: u64,
    /// The source of the marker at which the kernel was last asked.
    measured_for: Option<EpochSource>,
    scratch: Box<Scratch>,
    /// The ticket of a root whose exit will kill the collector, and which waits for the trace's end.
    last_ticket: Option<u32>,
}

impl Collector {
    pub fn new(page: &'static RunPage, door: Door, catalog: Catalog, started: Instant, root: Root) -> Self {
        let (family, pace, scratch) = (Family::new(root, &door), Pace::new(started), Box::new([0; _]));
        Self {
            page,
            door,
            catalog,
            pace,
            hosts: Vec::new(),
            family,
            markers: 0,
            measured_for: None,
            scratch,
            last_ticket: None,
        }
    }

    /// Records until the root ends or the trace cannot be written.
    pub fn run(mut self) {
        loop {
            let wakes = self.page.wakes();
            let root_ended = self.follow_family();
            if root_ended || self.last_ticket.is_some() || self.catalog.journal.error().is_some() {
                return self.finish();
            }
            let words = self.drain_all();
            if self.serve_requests() {
                continue;
            }
            if self.pace.until_due().is_zero() {
                self.cut_slices(Vec::new(), true);
                self.catalog.flush();
            } else if words < FLOOD_WORDS {
                let due = self.pace.until_due();
                self.page.sleep(wakes, if self.must_poll() { due.min(POLL) } else { due });
            }
        }
    }

    fn now(&self) -> Moment {
        Moment { markers: self.markers, time_ns: self.pace.now_ns() }
    }

    fn drain(&mut self, index: usize, producers: Producers) -> u64 {
        let (now, period) = (self.now(), self.pace.period());
        let Some(traced) = &mut self.hosts[index].traced else { return 0 };
        let mut context = Context { catalog: &mut self.catalog, now, period };
        traced.feed.drain(&mut traced.image, producers, &mut self.scratch, &mut context)
    }

    fn drain_all(&mut self) -> u64 {
        (0..self.hosts.len()).map(|index| self.drain(index, Producers::Running)).sum()
    }

    fn has_request(host: &Host) -> bool {
        host.traced.as_ref().is_some_and(|traced| traced.feed.request.is_some())
    }

    /// Serves all hosts that stand at a request, with one look at the kernel. False if none does.
    fn serve_requests(&mut self) -> bool {
        if !self.hosts.iter().any(Self::has_request) {
            return false;
        }
        // The others may have written more since their turn, and before the request was made.
        self.drain_all();
        let (mut markers, mut tickets, mut measure) = (Vec::new(), Vec::new(), false);
        let mut looking = Vec::new();
        for index in 0..self.hosts.len() {
            let is_root = self.family.is_root(&self.hosts[index]);
            let Some(traced) = &mut self.hosts[index].traced else { continue };
            let Some(Request { occasion, mut ticket }) = traced.feed.request.take() else { continue };
            measure |= ticket != 0 && !matches!(occasion, Occasion::Thinned | Occasion::Looked);
            if matches!(occasion, Occasion::Exiting) && is_root && traced.own_pid == 1 {
                self.last_ticket = Some(std::mem::take(&mut ticket));
            }
            match occasion {
                Occasion::Marker(marker) => markers.push(marker),
                Occasion::Looking if ticket != 0 => looking.push(index),
                Occasion::Looked => self.conclude_look(index),
                Occasion::Teardown | Occasion::Exiting if traced.teardown == Teardown::NotYet => {
                    traced.teardown = Teardown::Begun;
                    if ticket == 0 {
                        self.cut_own_slice(index);
                    }
                }
                _ => {}
            }
            tickets.push((index, ticket));
        }
        if measure || !markers.is_empty() {
            self.cut_slices(markers, measure || self.pace.can_measure());
        }
        if measure {
            self.catalog.flush();
        }
        looking.into_iter().for_each(|index| self.begin_look(index));
        // A host that exits now stays to hear of the failure.
        for (index, ticket) in tickets.into_iter().filter(|_| self.catalog.journal.error().is_none()) {
            self.hosts[index].traced.iter().for_each(|traced| traced.feed.acknowledge(ticket));
        }
        true
    }

    /// One slice for each marker, or one without.
    fn cut_slices(&mut self, markers: Vec<Marker>, measure: bool) {
        let (now, forks, began) = (self.now(), accounts::has_forks(&self.hosts), Pace::effort());
        // A printed line and a hook often mark one epoch, and the host should wait for one look.
        let source = markers.first().map(|marker| marker.source);
        let is_twin = source.zip(self.measured_for).is_some_and(|(this, last)| this != last)
            && self.pace.just_measured();
        let measure = measure && !is_twin;
        if measure {
            let kernels = accounts::measure_all(&mut self.hosts, now);
            self.hosts.iter_mut().zip(kernels).for_each(|(host, kernel)| host.kernel = kernel);
            self.measured_for = source;
        } else {
            self.hosts.iter_mut().for_each(|host| accounts::measure_new(host, forks, now));
        }
        let cost = Pace::effort().saturating_sub(began);
        self.markers += markers.len() as u64;
        let (mut markers, mut idle) = (markers.into_iter(), true);
        for marker in std::iter::once(markers.next()).chain(markers.map(Some)) {
            let parts = self
                .hosts
                .iter_mut()
                .filter_map(|host| host.take_slice(measure || is_twin, &mut self.catalog));
            let processes: Vec<_> = parts.collect();
            idle &= processes.iter().all(|part| part.changes.is_empty());
            self.write_slice(marker, processes);
        }
        self.plan_looks();
        if measure {
            self.pace.measured(cost, idle);
        }
    }

    /// A slice with one process's changes, at its end.
    fn cut_own_slice(&mut self, index: usize) {
        let (now, forks) = (self.now(), accounts::has_forks(&self.hosts));
        accounts::measure_new(&mut self.hosts[index], forks, now);
        let part = self.hosts[index].take_slice(false, &mut self.catalog);
        self.write_slice(None, part.into_iter().collect());
    }

    fn write_slice(&mut self, marker: Option<Marker>, processes: Vec<ProcessSlice>) {
        if marker.is_some() || !processes.is_empty() {
            self.catalog.journal.push(Record::Slice(Slice {
                time_ns: self.pace.now_ns(),
                marker,
                processes,
            }));
        }
    }

    fn finish(mut self) {
        self.drain_all();
        self.serve_requests();
        let root = self.hosts.iter().position(|host| self.family.is_root(host));
        let waiting_root = root.filter(|_| self.last_ticket.is_some()).map(|index| self.retire(index, None));
        self.cut_slices(Vec::new(), false);
        self.catalog.flush();
        // Processes that linger must not wait for a collector that only resolves symbols now.
        if waiting_root.is_none() && self.catalog.journal.error().is_none() {
            self.page.close();
        }
        let Catalog { journal, symbolizer, .. } = &mut self.catalog;
        if journal.error().is_none() {
            symbolizer
                .finish(Instant::now() + SYMBOL_PATIENCE)
                .into_iter()
                .for_each(|record| journal.push(record));
        }
        journal.push(Record::End);
        journal.flush();
        journal.unlock();
        let path = String::from_utf8_lossy(self.page.settings.trace_path.as_bytes());
        match journal.error() {
            None => self.page.close(),
            Some(error) => self.page.fail(&format!("cannot write {path}: {error}")),
        }
        if let (Some(traced), Some(ticket)) = (waiting_root.and_then(|root| root.traced), self.last_ticket) {
            traced.feed.acknowledge(ticket);
        }
    }
}
