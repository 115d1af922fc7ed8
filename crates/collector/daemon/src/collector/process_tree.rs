//! The processes of the run: those that join, those that run without the shim, and their exits.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;
use leakscan_ring::Producers;
use leakscan_trace::{Exit, ExitStatus, NoticeKind, Origin, ProcessId, ProcessImage, Record, Untraced};

use super::Collector;
use crate::attachment::{Order, Orders};
use crate::host::{Counters, EarlierMemory, HostProcess, Image, RingReader, Traced, UntracedExec};
use crate::listener::{self, JoinedProcess, Listener, ListenerEvent};
use crate::measurement::ProcessState;
use crate::system::cgroup::Cgroup;
use crate::system::cpu_clock::cpu_time;
use crate::system::descriptors;
use crate::system::identity::ProcessIdentity;
use crate::system::process_handle::{ProcessHandle, ProcessKey};
use crate::untraced::untraced_reason;

/// How long a new program may take to load before it counts as untraced. It may still join later.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
const EXEC_CHECK_PERIOD: Duration = Duration::from_millis(50);

/// The process that a run begins and ends with.
pub struct Root {
    /// Its pid.
    pub pid: u32,
    /// Its command line, for the case that it never joins.
    pub command: Vec<String>,
    /// Why it will not, if that is known beforehand.
    pub untraced: Option<Untraced>,
    /// It started the collector. Whatever ends with it, such as a container or a scheduler's step, would then
    /// kill the collector too. So at its exit it waits for the trace to be closed.
    pub awaits_close: bool,
}

impl Root {
    /// A process that is about to be attached.
    pub fn attached(pid: u32) -> Self {
        Self { pid, command: ProcessIdentity::of(pid).command, untraced: None, awaits_close: false }
    }

    /// The host that made the listening socket. Not every kernel knows its pid, so it gives that itself.
    pub fn of_listener(listener: &OwnedFd, pid: Option<u32>) -> Result<Self> {
        let maker =
            listener::own_users_pid(listener).context("this command is only for the shim to start")?;
        let pid = pid.unwrap_or(maker);
        Ok(Self { pid, command: ProcessIdentity::of(pid).command, untraced: None, awaits_close: true })
    }
}

pub struct ProcessTree {
    root: ProcessHandle,
    root_watched: bool,
    /// See [`Root::awaits_close`].
    pub root_awaits_close: bool,
    /// The root as it was started, until it has joined or is known not to.
    awaited: Option<(Root, Instant)>,
    processes: u32,
    cgroup: Cgroup,
    /// The control group's count, up to the last kill that was put down to a process of the run.
    oom_kills_explained: u64,
    last_exec_check: Instant,
    /// Set for a job that was attached.
    orders: Option<Orders>,
    /// By pid, the bytes that each fork which is about to be attached shares with its parent.
    expected_forks: HashMap<u32, u64>,
    /// The run is to end, though the job goes on.
    pub is_stopped: bool,
}

impl ProcessTree {
    pub fn new(root: Root, listener: &Listener, orders: Option<Orders>) -> Self {
        let (handle, cgroup) = (ProcessHandle::of(root.pid), Cgroup::of_job());
        Self {
            root_watched: listener.watch_exit(&handle),
            root_awaits_close: root.awaits_close,
            root: handle,
            awaited: Some((root, Instant::now())),
            processes: 0,
            oom_kills_explained: 0,
            cgroup,
            last_exec_check: Instant::now(),
            orders,
            expected_forks: HashMap::default(),
            is_stopped: false,
        }
    }

    pub fn is_attached(&self) -> bool {
        self.orders.is_some()
    }

    /// How many processes of the job's control group the kernel has killed for lack of memory.
    pub fn count_oom_kills(&self) -> u64 {
        self.cgroup.out_of_memory_kills()
    }

    /// Whether the kernel has counted a kill since the host was last seen alive. Each kill explains one death.
    fn take_oom_kill(&mut self, host: &HostProcess) -> bool {
        let known = host.oom_kills_seen.max(self.oom_kills_explained);
        let is_new = self.count_oom_kills() > known;
        if is_new {
            self.oom_kills_explained = known + 1;
        }
        is_new
    }

    pub fn is_root(&self, host: &HostProcess) -> bool {
        host.handle.key == self.root.key
    }
}

impl Collector {
    pub(super) fn must_poll(&self) -> bool {
        !self.tree.root_watched || self.hosts.iter().any(|host| !host.watched)
    }

    /// Handles joins and exits. True once the root has exited.
    pub(super) fn update_process_tree(&mut self) -> bool {
        let (mut must_check, mut ended) = (self.read_notifications() || self.must_poll(), Vec::new());
        while must_check {
            // The root first: if it has ended, so have the children that it waited for.
            let handles = [&self.tree.root].into_iter().chain(self.hosts.iter().map(|host| &host.handle));
            ended = handles.filter(|handle| handle.has_ended()).map(|handle| handle.key).collect();
            // One of them may have run another program before it ended.
            must_check = self.read_notifications();
        }
        let root_ended = ended.contains(&self.tree.root.key);
        self.resolve_root(root_ended);
        self.follow_untraced_execs();
        while let Some(index) = self.hosts.iter().rposition(|host| ended.contains(&host.handle.key)) {
            self.record_exit(index);
        }
        root_ended
    }

    /// True if some process has ended.
    fn read_notifications(&mut self) -> bool {
        let mut any_exit = false;
        self.read_orders();
        while let Ok(notifications) = self.listener.notifications.try_recv() {
            match notifications {
                ListenerEvent::Joined(joined) => self.add_joined(*joined),
                ListenerEvent::Exited => any_exit = true,
                ListenerEvent::Refused(text) => {
                    self.interner.writer.write_notice(None, NoticeKind::LostEvents, text)
                }
            }
        }
        any_exit
    }

    fn read_orders(&mut self) {
        while let Some(order) = self.tree.orders.as_ref().and_then(|orders| orders.0.try_recv().ok()) {
            match order {
                Order::ExpectFork(pid, shared) => _ = self.tree.expected_forks.insert(pid, shared),
                Order::AddUntraced(pid, reason) => {
                    let (handle, identity) = (ProcessHandle::of(pid), ProcessIdentity::of(pid));
                    let parent = self.hosts.iter().find(|host| Some(host.handle.key.pid) == handle.parent);
                    let (parent, rank) = (parent.map(|parent| parent.id), identity.rank);
                    if self.host_index(handle.key).is_none() && !handle.has_ended() {
                        let known = ProcessImage { parent, rank, ..ProcessImage::default() };
                        self.add_untraced(handle, &identity.program, reason, known);
                    }
                }
                Order::Stop => self.tree.is_stopped = true,
            }
        }
    }

    /// Marks the trace as incomplete if a part of the job is not in it at all.
    pub(super) fn notice_missing_processes(&mut self) {
        let not_joined = "A forked process could not reach the collector, so its memory was not recorded.";
        let text = descriptors::shortage().or_else(|| self.page.misses_process().then(|| not_joined.into()));
        if let Some(text) = text {
            self.interner.writer.write_notice(None, NoticeKind::LostEvents, text);
        }
    }

    fn host_index(&self, key: ProcessKey) -> Option<usize> {
        self.hosts.iter().position(|host| host.handle.key == key)
    }

    fn add_joined(&mut self, joined: JoinedProcess) {
        let JoinedProcess { handle, identity, channel, pagemap, inherited, own_pid, counters, allocator } =
            joined;
        // What was ordered before the process joined may have come since the last look.
        self.read_orders();
        let is_attached = self.tree.is_attached() && inherited.is_none();
        let inherited = inherited.or(self.tree.expected_forks.remove(&handle.key.pid));
        if handle.key == self.tree.root.key {
            self.tree.awaited = None;
        }
        self.resolve_root(true);
        // A fork child takes over what its parent had mapped by then, and follows the work that it had done.
        self.catch_up();
        let replaced =
            self.host_index(handle.key).map(|index| self.remove_process(index, Some(ExitStatus::Replaced)));
        let parent = self.hosts.iter().find(|host| Some(host.handle.key.pid) == handle.parent);
        let forked_from = parent.filter(|_| inherited.is_some()).and_then(|parent| parent.traced.as_ref());
        let id = ProcessId(self.tree.processes);
        let image = Image::new(id, &identity, allocator.is_none(), forked_from.map(|parent| &parent.image));
        let process = ProcessImage {
            parent: replaced.as_ref().map_or(parent.map(|parent| parent.id), |replaced| replaced.parent),
            origin: match (replaced, inherited) {
                (Some(replaced), _) => Origin::Exec(replaced.id),
                (None, Some(_)) => Origin::Fork,
                (None, None) => Origin::Spawn,
            },
            command: identity.command,
            rank: identity.rank,
            allocator,
            ..ProcessImage::default()
        };
        let parent = parent.map(|parent| parent.id);
        // An orphan's parent is unknown, and most likely descends from the first process.
        let source = self.hosts.iter().position(|host| Some(host.id) == parent).unwrap_or(0);
        let state = match (inherited, self.hosts.get_mut(source)) {
            (Some(bytes), Some(source)) => self.measurer.add_fork(source, (counters.faults, bytes)),
            _ => ProcessState::default(),
        };
        let traced = Traced {
            counters: Counters::new(counters),
            earlier: is_attached.then(EarlierMemory::default),
            ..Traced::new(RingReader::new(channel), image, pagemap, own_pid)
        };
        self.add_host(handle, process, inherited, state, Some(Box::new(traced)));
    }

    fn add_host(
        &mut self,
        handle: ProcessHandle,
        process: ProcessImage,
        inherited: Option<u64>,
        state: ProcessState,
        traced: Option<Box<Traced>>,
    ) {
        let (id, watched) = (ProcessId(self.tree.processes), self.listener.watch_exit(&handle));
        self.tree.processes += 1;
        let (pid, parent, rank) = (handle.key.pid, process.parent, process.rank);
        self.interner.writer.push(Record::Process(ProcessImage {
            pid,
            time_ns: self.timer.now_ns(),
            ..process
        }));
        let oom_kills_seen = self.tree.count_oom_kills();
        self.hosts.push(HostProcess {
            id,
            handle,
            watched,
            parent,
            rank,
            inherited,
            kernel: None,
            state,
            oom_kills_seen,
            cpu_time: cpu_time(pid).unwrap_or_default(),
            traced,
        });
    }

    /// `known` has the facts that are not in `/proc`, or no longer are.
    fn add_untraced(&mut self, handle: ProcessHandle, program: &Path, reason: Untraced, known: ProcessImage) {
        let identity = ProcessIdentity::of(handle.key.pid);
        let is_that_program = program.canonicalize().is_ok_and(|program| program == identity.program);
        let command = match (known.command, identity.command) {
            (given, _) if !given.is_empty() => given,
            (_, current) if is_that_program && !current.is_empty() => current,
            _ => vec![program.to_string_lossy().into_owned()],
        };
        let process = ProcessImage { command, untraced: Some(reason), ..known };
        self.add_host(handle, process, None, ProcessState::default(), None);
    }

    /// Records the root as untraced once that is clear. It must be the first process of the trace.
    fn resolve_root(&mut self, now: bool) {
        let is_clear = |(root, since): &mut (Root, Instant)| {
            now || root.untraced.is_some() || since.elapsed() > LOAD_TIMEOUT
        };
        if let Some((root, _)) = self.tree.awaited.take_if(is_clear) {
            let known = ProcessImage { command: root.command, ..ProcessImage::default() };
            self.add_untraced(
                ProcessHandle::of(root.pid),
                Path::new(""),
                root.untraced.unwrap_or(Untraced::Unknown),
                known,
            );
        }
    }

    fn follow_untraced_execs(&mut self) {
        (0..self.hosts.len()).for_each(|index| self.take_untraced_execs(index));
        if self.tree.last_exec_check.elapsed() < EXEC_CHECK_PERIOD {
            return;
        }
        self.tree.last_exec_check = Instant::now();
        while let Some(index) = self.hosts.iter_mut().position(has_become_untraced) {
            self.replace_by_untraced(index);
        }
    }

    /// Names the children that a host started without the shim.
    fn take_untraced_execs(&mut self, index: usize) {
        let HostProcess { id, handle, rank, traced: Some(traced), .. } = &mut self.hosts[index] else {
            return;
        };
        let (own, children): (Vec<_>, Vec<_>) = traced
            .image
            .untraced_execs
            .drain(..)
            .partition(|pending_exec| pending_exec.pid == traced.own_pid);
        traced.pending_exec = own.into_iter().last().or(traced.pending_exec.take());
        let (shares_pids, known) = (
            traced.own_pid == handle.key.pid,
            ProcessImage { parent: Some(*id), rank: *rank, ..ProcessImage::default() },
        );
        for UntracedExec { pid, program, reason } in children {
            // A pid of another namespace means nothing here. Zero is never alive.
            let handle = ProcessHandle::of(if shares_pids { pid } else { 0 });
            if self.host_index(handle.key).is_none_or(|_| handle.has_ended()) {
                self.add_untraced(handle, &program, reason, known.clone());
            }
        }
    }

    fn replace_by_untraced(&mut self, index: usize) {
        let HostProcess { id, handle, parent, rank, traced, .. } =
            self.remove_process(index, Some(ExitStatus::Replaced));
        let (program, reason) = match traced.and_then(|traced| traced.pending_exec) {
            Some(pending_exec) => (pending_exec.program, pending_exec.reason),
            None => {
                let program = ProcessIdentity::of(handle.key.pid).program;
                let reason = untraced_reason(&program).unwrap_or(Untraced::Unknown);
                (program, reason)
            }
        };
        self.add_untraced(
            handle,
            &program,
            reason,
            ProcessImage { parent, origin: Origin::Exec(id), rank, ..ProcessImage::default() },
        );
    }

    /// Removes a process that has exited. If it had just run an untraced program, the exit is that program's.
    fn record_exit(&mut self, index: usize) {
        self.drain_to_end(index);
        match &self.hosts[index].traced {
            Some(traced) if traced.pending_exec.is_some() && traced.image.exit_code.is_none() => {
                self.replace_by_untraced(index)
            }
            _ => drop(self.remove_process(index, None)),
        }
    }

    fn drain_to_end(&mut self, index: usize) {
        // A root that waits for the trace's end still has its threads.
        if !(self.root_is_exiting && self.tree.is_root(&self.hosts[index])) {
            while (self.drain_host(index, Producers::Dead) > 0) | self.serve_requests_of(index) {}
        }
        self.take_untraced_execs(index);
    }

    fn serve_requests_of(&mut self, index: usize) -> bool {
        Self::has_request(&self.hosts[index]) && self.serve_requests()
    }

    /// Writes a host's last changes and its exit. Without a `status`, the kernel is asked for it.
    pub(super) fn remove_process(&mut self, index: usize, status: Option<ExitStatus>) -> HostProcess {
        self.drain_to_end(index);
        self.cut_own_slice(index);
        let mut host = self.hosts.remove(index);
        self.measurer.note_exit(&mut host, &mut self.hosts);
        let announced = host
            .traced
            .as_ref()
            .and_then(|traced| traced.image.exit_code)
            .map(|code| ExitStatus::Code(code.into()));
        let status =
            status.or_else(|| host.handle.exit_status()).or(announced).unwrap_or(ExitStatus::Unknown);
        let writer = &mut self.interner.writer;
        let never_wrote = host.traced.as_ref().is_some_and(|traced| traced.image.channel_address == 0);
        if never_wrote && matches!(status, ExitStatus::Code(_)) {
            let text = format!("Process {} was not traced: it could not map its ring.", host.handle.key.pid);
            writer.write_notice(Some(host.id), NoticeKind::LostEvents, text);
        }
        writer.push(Record::Exit(Exit { process: host.id, time_ns: self.timer.now_ns(), status }));
        // A traced process whose status is unknown did not call `exit`, so a signal ended it.
        let may_be_killed = status == ExitStatus::Signal(libc::SIGKILL)
            || status == ExitStatus::Unknown && host.traced.is_some();
        if may_be_killed && self.tree.take_oom_kill(&host) {
            let text = format!("The kernel killed process {} for lack of memory.", host.handle.key.pid);
            writer.write_notice(Some(host.id), NoticeKind::OutOfMemory, text);
        }
        host
    }
}

/// Whether the process lives on as a program that will not join.
fn has_become_untraced(host: &mut HostProcess) -> bool {
    let Some(traced) = &mut host.traced else { return false };
    let is_missing = traced.pagemap.as_ref().is_some_and(|pagemap| !pagemap.is_current());
    is_missing
        && traced.image.exit_code.is_none()
        && (traced.pending_exec.is_some()
            || traced.missing_since.get_or_insert_with(Instant::now).elapsed() > LOAD_TIMEOUT)
        && !host.handle.has_ended()
}
