//! The looks of a whole run: begins them, and writes their answers.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::Receiver;
use leakscan_protocol::{RunPage, Sampling, Wanted};
use leakscan_trace::{Holder, LimitSource, Record};

use super::copies::{self, CopyProcess, Subject};
use super::hazards::Situation;
use super::look::{Look, PendingLook, Snapshot, Source};
use super::native::NativeFacts;
use super::process::Asked;
use super::requests::{self, Client, LookReply};
use super::worker::Worker;
use super::{Occasion, choice};
use crate::host::{HostProcess, Teardown, Traced};
use crate::live_set::RunClock;
use crate::system::cgroup::Cgroup;
use crate::system::cloning::{self, CloneFacts};
use crate::system::headroom::Headroom;
use crate::trace_writer::TraceWriter;

/// The most looks at once, beyond a process's first few.
const MAX_LOOKS: usize = 2;
const MAX_FIRST_LOOKS: usize = 8;
/// A request leaves out the processes that have grown by less than this part of what another has.
const MINOR_SHARE: f64 = 1.0 / 16.0;
/// Set by Slurm, PBS, LSF, Grid Engine and YARN.
const SCHEDULER_VARIABLES: [&str; 5] =
    ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID", "CONTAINER_ID"];

pub struct Looks {
    /// That of the looks for which no client asks. None if there are to be none.
    occasion: Option<Occasion>,
    is_exact: bool,
    cgroup: Cgroup,
    worker: Option<Worker>,
    /// In the worker's order.
    pending: VecDeque<PendingLook>,
    new_clients: Option<Receiver<Client>>,
    clients: Vec<Client>,
    /// What they will be told.
    reply: LookReply,
}

fn running(host: &mut HostProcess) -> Option<&mut Traced> {
    host.traced.as_deref_mut().filter(|traced| traced.teardown == Teardown::NotYet)
}

impl Looks {
    pub fn new(holders: Option<bool>, writer: &TraceWriter, page: &'static RunPage) -> Self {
        Self {
            occasion: holders.map_or(Some(Occasion::Growth), |is_on| is_on.then_some(Occasion::Flag)),
            is_exact: page.settings.sampling() == Sampling::Exact,
            cgroup: Cgroup::of_job(),
            worker: None,
            pending: VecDeque::new(),
            new_clients: requests::accept_clients(writer.file(), page).ok(),
            clients: Vec::new(),
            reply: LookReply::default(),
        }
    }

    /// Whether [`advance`](Self::advance) must be called again soon.
    pub fn is_busy(&self, hosts: &[HostProcess]) -> bool {
        !self.clients.is_empty() || self.under_way(hosts).next().is_some()
    }

    /// Whether some look that `--holders` began has yet to be written.
    pub fn has_flagged_looks(&self) -> bool {
        self.pending.iter().any(|pending| pending.look.occasion == Occasion::Flag)
    }

    /// The memory set aside for each look that has been asked for or begun.
    fn under_way<'a>(&'a self, hosts: &'a [HostProcess]) -> impl Iterator<Item = u64> + 'a {
        let asked = hosts.iter().filter_map(|host| Some(host.traced.as_ref()?.holders.asked?.reserved_bytes));
        asked.chain(self.pending.iter().map(|pending| pending.reserved_bytes))
    }

    /// Whether a client has come. The caller then cuts a slice, and calls [`serve_clients`](Self::serve_clients).
    pub fn has_new_clients(&self) -> bool {
        self.clients.is_empty() && self.new_clients.as_ref().is_some_and(|clients| !clients.is_empty())
    }

    pub fn serve_clients(&mut self, hosts: &mut [HostProcess]) {
        self.clients.extend(self.new_clients.iter().flat_map(Receiver::try_iter));
        let largest =
            hosts.iter_mut().filter_map(running).map(|it| it.holders.growth.largest()).fold(0.0, f64::max);
        for Traced { holders, .. } in hosts.iter_mut().filter_map(running) {
            holders.is_requested = holders.growth.largest() > largest * MINOR_SHARE;
        }
    }

    /// Begins the looks that are due. Called after slices are cut, and before a marker's host goes on.
    pub fn plan(&mut self, hosts: &mut [HostProcess], now: RunClock, writer: &mut TraceWriter) {
        // The pages that forks share cannot be counted while a process has several copies.
        let may_overlap = hosts.iter().all(|host| host.inherited.is_none());
        for index in 0..hosts.len() {
            let is_looked_at = self.pending.iter().any(|pending| pending.process == hosts[index].id);
            let Some(Traced { holders, .. }) = running(&mut hosts[index]) else { continue };
            let is_due =
                holders.is_due(self.occasion, now) && holders.asked.is_none() && !holders.is_requested;
            let Some(occasion) = self.occasion.filter(|_| is_due) else { continue };
            // Ten short epochs may be over before the first look is, and that one has few blocks to go by.
            let is_first = occasion == Occasion::Flag && holders.schedule.is_at_first_markers(now);
            let count = self.under_way(hosts).count();
            let most = if is_first { MAX_FIRST_LOOKS } else { MAX_LOOKS };
            if count < most && (!is_looked_at || is_first && may_overlap) {
                self.ask(hosts, index, occasion, now, writer);
            }
        }
    }

    fn ask(
        &mut self,
        hosts: &mut [HostProcess],
        index: usize,
        occasion: Occasion,
        now: RunClock,
        writer: &mut TraceWriter,
    ) {
        let reserved: u64 = self.under_way(hosts).sum();
        let (pid, host) = (hosts[index].handle.key.pid, &mut hosts[index]);
        let Some(Traced { holders, image, ring, own_pid, .. }) = running(host) else { return };
        holders.is_requested = false;
        let Some(process) = CloneFacts::of(pid) else { return };
        let has_no_cgroup =
            || self.cgroup.memory_limit().is_none_or(|limit| limit.source == LimitSource::Machine);
        let situation = Situation {
            process,
            headroom: Headroom::of_job(&self.cgroup)
                .map(|room| Headroom { free: room.free.saturating_sub(reserved), ..room }),
            has_cuda_memory: image.has_used_cuda,
            kernel_keeps_pinned_pages: cloning::kernel_keeps_pinned_pages(),
            may_be_summed: SCHEDULER_VARIABLES.iter().any(|name| std::env::var_os(name).is_some())
                && has_no_cgroup(),
        };
        let request = holders.subject.get_or_insert_with(|| Subject::new(ring.channel(), pid)).request();
        let asked =
            Asked { occasion, reserved_bytes: situation.memory_needed(occasion), since_ns: now.time_ns };
        match (situation.memory_hazard(occasion), situation.copy_hazard(occasion)) {
            (Some(reason), _) => self.decline(host, occasion, &reason, now, writer),
            (None, Some(reason)) => self.read_live(host, asked, reason, now, writer),
            (None, None) => {
                request.collector_pid.store(if *own_pid == pid { std::process::id() } else { 0 }, Relaxed);
                request.want(Wanted::QuietCopy);
                holders.asked = Some(asked);
            }
        }
    }

    /// Says why the growing sites get no look now.
    fn decline(
        &mut self,
        host: &mut HostProcess,
        occasion: Occasion,
        reason: &str,
        now: RunClock,
        writer: &mut TraceWriter,
    ) {
        let Some(Traced { holders, .. }) = host.traced.as_deref_mut() else { return };
        holders.schedule.begin_scan(now);
        for site in holders.growth.top_sites() {
            let note = Some(format!("leakscan did not look: {reason}"));
            writer.push(Record::Holder(Holder {
                process: host.id,
                site,
                time_ns: now.time_ns,
                note,
                ..Holder::default()
            }));
        }
        if occasion == Occasion::Request {
            self.reply.sentences.push(format!("Did not look at process {}: {reason}.", host.handle.key.pid));
        }
    }

    /// Looks at a process that gives no copy, for that reason.
    fn read_live(
        &mut self,
        host: &mut HostProcess,
        asked: Asked,
        reason: &str,
        now: RunClock,
        writer: &mut TraceWriter,
    ) {
        let Some(subject) = host.traced.as_ref().and_then(|traced| traced.holders.subject.clone()) else {
            return;
        };
        if asked.occasion == Occasion::Growth {
            self.decline(host, asked.occasion, reason, now, writer);
        } else if !cloning::is_memory_readable(host.handle.key.pid) {
            let reason =
                format!("{reason}, and the kernel does not let leakscan read its memory from outside");
            self.decline(host, asked.occasion, &reason, now, writer);
        } else if let Err(error) = self.begin(host, Source::Live(subject), asked, None, now) {
            self.decline(host, asked.occasion, &error.to_string(), now, writer);
        }
    }

    /// Called when the host's ring has been read up to this event.
    pub fn add_snapshot(
        &mut self,
        host: &mut HostProcess,
        snapshot: Snapshot,
        now: RunClock,
        writer: &mut TraceWriter,
    ) {
        let pid = host.handle.key.pid;
        let Some(Traced { holders, own_pid, ring, .. }) = host.traced.as_deref_mut() else { return };
        let subject = holders.subject.get_or_insert_with(|| Subject::new(ring.channel(), pid)).clone();
        let copy_pid =
            if *own_pid == pid { Some(snapshot.pid) } else { cloning::find_child(pid, snapshot.pid) };
        let (number, error) = (snapshot.number, io::Error::from_raw_os_error(snapshot.error as i32));
        match (holders.asked.take(), copy_pid.filter(|_| snapshot.error == 0)) {
            (Some(asked), Some(copy_pid)) => {
                let copy = CopyProcess::new(subject, number, copy_pid, asked.occasion);
                if let Err(error) = self.begin(host, Source::Copy(copy.clone()), asked, Some(snapshot), now) {
                    copy.stop();
                    self.decline(host, asked.occasion, &error.to_string(), now, writer);
                }
            }
            (asked, _) => {
                subject.dismiss(number);
                let reason = match snapshot.error {
                    0 => "the copy of the process could not be found".to_owned(),
                    _ => format!("the process could not copy itself: {error}"),
                };
                asked.into_iter().for_each(|asked| self.decline(host, asked.occasion, &reason, now, writer));
            }
        }
    }

    fn begin(
        &mut self,
        host: &mut HostProcess,
        source: Source,
        asked: Asked,
        snapshot: Option<Snapshot>,
        now: RunClock,
    ) -> io::Result<()> {
        let worker = self.worker.take().map_or_else(Worker::start, Ok)?;
        let worker = self.worker.insert(worker);
        let Some(Traced { holders, image, earlier, .. }) = host.traced.as_deref_mut() else { return Ok(()) };
        let (groups, pause_ns) = (
            choice::choose_groups(image, holders.growth.top_sites()),
            snapshot.as_ref().map(|it| it.pause_ns),
        );
        let is_at_marker = holders.schedule.begin_scan(now) && snapshot.is_some();
        holders.growth.note_look();
        let kept = is_at_marker.then(|| groups.iter().map(|group| group.all_blocks()).collect());
        // A fork child and an attached process have blocks that are not in their live sets.
        let is_exact = self.is_exact && host.inherited.is_none() && earlier.is_none();
        let native = NativeFacts::new(host.handle.key.pid, image, is_exact, Headroom::of_job(&self.cgroup));
        let look = Arc::new(Look::new(source, asked.occasion, groups, native, snapshot));
        worker
            .looks
            .send(look.clone())
            .map_err(|_| io::Error::other("the collector's thread for it has ended"))?;
        let (process, pid, reserved_bytes) = (host.id, host.handle.key.pid, asked.reserved_bytes);
        let time_ns = now.time_ns;
        self.pending.push_back(PendingLook {
            look,
            process,
            pid,
            time_ns,
            pause_ns,
            reserved_bytes,
            kept,
            outcome: None,
        });
        Ok(())
    }

    /// Moves the looks on. Called when the rings have been drained. Returns whether the trace should be flushed.
    pub fn advance(&mut self, hosts: &mut [HostProcess], now: RunClock, writer: &mut TraceWriter) -> bool {
        for index in 0..hosts.len() {
            let Some(Traced { holders, teardown, .. }) = hosts[index].traced.as_deref_mut() else { continue };
            if *teardown != Teardown::NotYet {
                holders.withdraw();
            } else if let Some(asked) = holders.take_overdue(now.time_ns) {
                self.read_live(&mut hosts[index], asked, "the process was idle", now, writer);
            } else if holders.is_requested
                && holders.asked.is_none()
                && self.under_way(hosts).count() < MAX_LOOKS
            {
                self.ask(hosts, index, Occasion::Request, now, writer);
            }
        }
        for pending in &mut self.pending {
            if pending.outcome.is_none() {
                pending.outcome = self.worker.as_ref().and_then(|worker| worker.outcomes.try_recv().ok());
            }
            if pending.outcome.is_none() {
                break;
            }
        }
        let mut has_written = false;
        for mut pending in std::mem::take(&mut self.pending) {
            let mut traced = hosts.iter_mut().find(|host| host.id == pending.process).and_then(running);
            traced.iter().for_each(|traced| pending.recheck(&traced.image, now.time_ns));
            if self.pending.is_empty()
                && pending.outcome.is_some()
                && (pending.kept.is_some() || traced.is_none())
            {
                traced.iter_mut().for_each(|it| it.holders.schedule.end_scan(now, pending.look.occasion));
                self.write_answers(&pending, writer);
                has_written = true;
            } else {
                self.pending.push_back(pending);
            }
        }
        has_written || self.are_clients_served(hosts)
    }

    fn write_answers(&mut self, pending: &PendingLook, writer: &mut TraceWriter) {
        pending.records().for_each(|holder| writer.push(Record::Holder(holder)));
        if pending.look.occasion == Occasion::Request {
            let pid = pending.pid;
            self.reply.has_looked |= matches!(pending.outcome, Some(Ok(_)));
            self.reply.sentences.push(match (&pending.outcome, pending.pause_ns) {
                (Some(Err(reason)), _) => format!("Did not finish the look at process {pid}: {reason}."),
                (_, Some(pause_ns)) => {
                    format!("Looked at process {pid}, which paused for {} ms.", pause_ns.div_ceil(1_000_000))
                }
                _ => format!("Looked at process {pid} without pausing it."),
            });
        }
    }

    fn are_clients_served(&self, hosts: &[HostProcess]) -> bool {
        let mut processes = hosts.iter().filter_map(|host| Some(&host.traced.as_ref()?.holders));
        !self.clients.is_empty()
            && !processes
                .any(|it| it.is_requested || it.asked.is_some_and(|it| it.occasion == Occasion::Request))
            && !self.pending.iter().any(|pending| pending.look.occasion == Occasion::Request)
    }

    /// Called after the trace has been flushed.
    pub fn answer_clients(&mut self, hosts: &[HostProcess]) {
        if self.are_clients_served(hosts) {
            let mut reply = std::mem::take(&mut self.reply);
            if reply.sentences.is_empty() {
                reply.sentences.push("Did not look: no running process of the job has grown.".into());
            }
            self.clients.drain(..).for_each(|client| client.answer(&reply));
        }
    }

    /// Waits for the looks that are left at the end of the run, which `copies` does not let take long.
    pub fn finish(&mut self, hosts: &mut [HostProcess], writer: &mut TraceWriter) {
        hosts.iter_mut().filter_map(|host| host.traced.as_mut()).for_each(|traced| traced.holders.withdraw());
        copies::note_end_of_run();
        (self.new_clients, self.clients) = (None, Vec::new());
        while let Some(mut pending) = self.pending.pop_front() {
            let wait = || self.worker.as_ref()?.outcomes.recv_timeout(copies::LAST_LOOK * 3 / 2).ok();
            pending.outcome = pending.outcome.or_else(wait);
            if pending.outcome.is_none() {
                return;
            }
            self.write_answers(&pending, writer);
        }
    }
}
