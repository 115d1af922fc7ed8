//! Asks the kernel what is resident, and reconciles the live sets with its figures.
//!
//! The job may wait for a measurement, and no ring is read during one. So all work that grows with the job's
//! memory has a budget. What does not fit is done later: in short steps between the rings' turns, or, where
//! the kernel cannot be asked for a part, on another thread.

mod by_area;
mod page_count;
mod process;
mod resident_pages;
mod sharing;
mod unmapped;

use std::time::{Duration, Instant};

use leakscan_protocol::RunPage;
use leakscan_trace::{KernelFigures, LateCount, NoticeKind};
pub use process::{ProcessState, anonymous_bytes};
use resident_pages::Scanner;
use sharing::{SharedTotals, Sharing};
use unmapped::Unmapped;

use crate::holders::copies;
use crate::host::HostProcess;
use crate::live_set::{RunClock, SharedObjects};
use crate::system::budget::Budget;
use crate::system::cpu_clock::thread_cpu_time;
use crate::system::page_faults::PageFaults;
use crate::system::procfs;
use crate::trace_writer::TraceWriter;

/// The processor time that one measurement may spend on page tables, and on unmapped shared memory.
const PAGES_BUDGET: Duration = Duration::from_millis(25);
const FILES_BUDGET: Duration = Duration::from_millis(10);
/// The same for one step between measurements, after which the collector rests for so many times its cost.
const STEP_BUDGET: Duration = Duration::from_millis(4);
const STEP_REST: u32 = 25;
/// A smaller rise in the memory that no scan found is taken as it comes.
const SUDDEN_BYTES: i64 = 4 << 20;

pub struct Measurer {
    sharing: Sharing,
    unmapped: Unmapped,
    /// What the trace has to say of the latest measurement.
    pub late_count: Option<LateCount>,
    next_step: Instant,
}

/// Whether some process may share anonymous pages with another, or with a copy that is made for a look.
fn has_forks(hosts: &[HostProcess]) -> bool {
    let may_copy_itself = |host: &HostProcess| host.traced.as_ref().is_some_and(|it| it.holders.is_asked());
    hosts.iter().any(|host| host.inherited.is_some() || may_copy_itself(host)) || copies::any_exist()
}

/// Measures only the large blocks and mappings that are new in this slice, in one process or in all.
pub fn measure_new(hosts: &mut [HostProcess], only: Option<usize>, now: RunClock) {
    let (forked, budget) = (has_forks(hosts), Budget::of(PAGES_BUDGET));
    let chosen = only.map_or(0..hosts.len(), |index| index..index + 1);
    hosts[chosen].iter_mut().for_each(|host| host.measure_new(forked, now, budget));
}

impl Measurer {
    pub fn new(page: &'static RunPage) -> Self {
        Self {
            sharing: Sharing::new(page),
            unmapped: Unmapped::new(),
            late_count: None,
            next_step: Instant::now(),
        }
    }

    /// The state of a fork child, which had so many faults and anonymous bytes when it joined.
    pub fn add_fork(&mut self, parent: &mut HostProcess, joined: (PageFaults, u64)) -> ProcessState {
        let sharing = self.sharing.add_fork(parent, joined);
        ProcessState { sharing, pages: parent.state.pages.clone(), ..ProcessState::default() }
    }

    /// Called once a process's last slice has been cut.
    pub fn note_exit(&mut self, host: &mut HostProcess, others: &mut [HostProcess]) {
        self.sharing.note_exit(host, others);
        self.unmapped.note_exit(host, others);
    }

    /// Counts every large block and mapping by its resident part, and sets each host's figures. It follows
    /// [`read_processes`].
    pub fn measure_all(
        &mut self,
        hosts: &mut [HostProcess],
        now: RunClock,
        is_awaited: bool,
        writer: &mut TraceWriter,
    ) {
        let accept_reading = |HostProcess { state, .. }: &mut HostProcess| {
            state.unscanned = state.unscanned_now();
            std::mem::take(&mut state.is_newly_read)
        };
        let changed: Vec<bool> = hosts.iter_mut().map(accept_reading).collect();
        apply_residency(hosts, now);
        let unmapped = self.unmapped.update(hosts, Budget::of(FILES_BUDGET));
        let unmapped = |host: &HostProcess| unmapped.get(&host.id).copied().unwrap_or_default();
        let mapped =
            |host: &HostProcess| host.traced.as_ref().map_or(0, |it| it.image.mappings.shared_bytes());

        let mut totals = SharedTotals::default();
        for host in hosts.iter().filter(|host| host.state.reading.is_some()) {
            let unrecorded = host.unrecorded_shared();
            totals.recorded += mapped(host) + unmapped(host).partly_mapped;
            totals.unrecorded += unrecorded;
            totals.unrecorded_outside_forks += if host.inherited.is_none() { unrecorded } else { 0 };
        }
        self.late_count = self.sharing.update(hosts, &changed, totals, now.time_ns, is_awaited);

        // Shared memory is charged to whoever counts it as live. What nobody does goes to the largest, and so
        // does what a fork has less than nothing, once leakscan's inherited memory is taken off.
        let mut rest = self.sharing.unrecorded_shared(totals) as i64;
        for host in hosts.iter_mut() {
            let (own, freed_resident, copied) =
                (host.own_memory(), host.freed_resident(), host.state.sharing.copied);
            host.kernel = host.state.reading.as_ref().map(|reading| {
                let held = reading.status.anonymous + copied + mapped(host) + unmapped(host).all;
                let charged = held as i64 - (host.inherited.unwrap_or(0) + own.anonymous) as i64;
                rest += charged.min(0);
                KernelFigures {
                    rss: reading.status.rss.saturating_sub(own.anonymous + own.shared),
                    charged: charged.max(0) as u64,
                    overhead: host
                        .traced
                        .iter()
                        .filter(|_| reading.has_pages)
                        .map(|it| it.image.blocks.overhead())
                        .sum(),
                    freed_resident,
                    copied: copied as i64,
                    threads: reading.status.threads,
                }
            });
        }
        let traced_first = |host: &&mut HostProcess| {
            (host.kernel.is_some(), host.inherited.is_none(), host.kernel.map(|it| it.charged))
        };
        if let Some(largest) = hosts.iter_mut().max_by_key(traced_first).and_then(|host| host.kernel.as_mut())
        {
            largest.charged = largest.charged.saturating_add_signed(rest);
        }
        self.write_notices(hosts, writer);
    }

    fn write_notices(&self, hosts: &[HostProcess], writer: &mut TraceWriter) {
        for host in hosts {
            let (pid, lacks_pagemap) =
                (host.handle.key.pid, host.traced.iter().any(|it| it.pagemap.is_none()));
            let (kind, text) = match &host.state.reading {
                None if procfs::open(pid, "status").is_none() && !host.handle.has_ended() => (
                    NoticeKind::LostEvents,
                    "The kernel's figures for a process could not be read from /proc.",
                ),
                Some(reading) if lacks_pagemap && reading.has_pages => (
                    NoticeKind::Information,
                    "This kernel or sandbox has no pagemap, so resident sizes are estimated from smaps. Large \
                     blocks and mappings that lie side by side may take each other's blame.",
                ),
                Some(_) if lacks_pagemap => (
                    NoticeKind::Information,
                    "The kernel hides the pages of a process, so its mappings are not counted, and its large \
                     blocks count in full.",
                ),
                _ => continue,
            };
            writer.write_notice(None, kind, text.into());
        }
        if self.sharing.is_blind {
            let text = "This kernel or sandbox does not say which pages are shared, so the pages that forked \
                        workers copy on write are not counted.";
            writer.write_notice(None, NoticeKind::Information, text.into());
        }
    }

    /// Does one step of what measurements had no time for, and says when it wants to do the next. `is_rested`
    /// says that the last measurement's cost has been made up for.
    pub fn catch_up(&mut self, hosts: &mut [HostProcess], now_ns: u64, is_rested: bool) -> Option<Duration> {
        self.sharing.take_pending(hosts, now_ns);
        hosts.iter_mut().for_each(|host| self.unmapped.gather(host));
        let forked = has_forks(hosts);
        let step =
            |host: &mut HostProcess| match host.traced.as_ref().and_then(|traced| traced.pagemap.as_ref()) {
                Some(pagemap) => {
                    host.state.pages.catch_up(Scanner { pagemap, forked }, Budget::of(STEP_BUDGET))
                }
                None => host.state.pages = Default::default(),
            };
        // New memory must be known by the next measurement, and each page of it is scanned only once.
        if let Some(host) = hosts.iter_mut().find(|host| host.state.pages.has_unseen()) {
            step(host);
            return Some(Duration::ZERO);
        }
        let unfinished = hosts.iter().position(|host| host.state.pages.has_unfinished_turn());
        if unfinished.is_none() && !self.unmapped.has_backlog() {
            return None;
        }
        if Instant::now() >= self.next_step {
            let began = thread_cpu_time();
            match unfinished {
                _ if self.unmapped.has_backlog() => self.unmapped.check_queue(hosts, Budget::of(STEP_BUDGET)),
                Some(index) if is_rested => step(&mut hosts[index]),
                _ => return Some(STEP_BUDGET * STEP_REST),
            }
            self.next_step = Instant::now() + thread_cpu_time().saturating_sub(began) * STEP_REST;
        }
        Some(self.next_step.saturating_duration_since(Instant::now()))
    }
}

/// Reads the processes that may have changed.
pub fn read_processes(hosts: &mut [HostProcess]) {
    let (forked, budget) = (has_forks(hosts), Budget::of(PAGES_BUDGET));
    let due: Vec<_> = hosts.iter_mut().filter(|host| host.may_have_changed()).collect();
    // The first is mostly the largest, so it comes last and gets the time that the others leave.
    for (others, host) in due.into_iter().enumerate().rev() {
        host.read(forked, budget, others + 1);
    }
}

/// Whether a reading has suddenly much memory that its scan did not find. A running process may have made a
/// block since its ring was read. Or it is freeing one, whose pages vanish from scans before the kernel stops
/// counting them.
pub fn has_doubtful_reading(hosts: &[HostProcess]) -> bool {
    hosts.iter().any(|host| host.state.unscanned_now() - host.state.unscanned > SUDDEN_BYTES)
}

/// A shared file counts once, against the first process that maps it.
fn apply_residency(hosts: &mut [HostProcess], now: RunClock) {
    let scanned = hosts.iter_mut().filter(|host| host.state.reading.as_ref().is_some_and(|it| it.has_pages));
    let scanned: Vec<_> = scanned
        .filter_map(|host| Some((&mut host.traced.as_mut()?.image, &host.state.pages.known)))
        .collect();
    let mut objects = SharedObjects::default();
    scanned.iter().for_each(|(image, pages)| image.mappings.note_shared_objects(pages, &mut objects));
    for (image, pages) in scanned {
        image.blocks.apply_residency(pages, true, &mut image.tallies);
        image.mappings.apply_residency(pages, Some(&mut objects), now, &mut image.tallies);
    }
}
