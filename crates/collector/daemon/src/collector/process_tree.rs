//! Who is in the run: arrivals, programs that escape the shim, and ends.

use std::path::Path;
use std::time::{Duration, Instant};

use leakscan_ring::Producers;
use leakscan_trace::{Exit, ExitStatus, NoticeKind, Origin, Process, ProcessId, Record, Untraced};

use super::Collector;
use crate::door::{Arrival, Door, News};
use crate::host::{Escape, Feed, Host, Image, Traced};
use crate::recorder::Root;
use crate::system::cgroup::Cgroup;
use crate::system::identity::Identity;
use crate::system::life::{Life, ProcessKey};
use crate::untraced::untraced_reason;

/// How long a new program may take to load before it counts as untraced. It may still join later.
const LOADING: Duration = Duration::from_secs(10);
const LOOK_FOR_ESCAPES: Duration = Duration::from_millis(50);

pub struct Family {
    root: Life,
    root_watched: bool,
    /// The root as it was started, until it has joined or is known not to.
    awaited: Option<(Root, Instant)>,
    processes: u32,
    cgroup: Cgroup,
    out_of_memory_kills: u64,
    looked_for_escapes: Instant,
}

impl Family {
    pub fn new(root: Root, door: &Door) -> Self {
        let (life, cgroup) = (Life::of(root.pid), Cgroup::current());
        Self {
            root_watched: door.watch(&life),
            root: life,
            awaited: Some((root, Instant::now())),
            processes: 0,
            out_of_memory_kills: cgroup.out_of_memory_kills(),
            cgroup,
            looked_for_escapes: Instant::now(),
        }
    }

    pub fn is_root(&self, host: &Host) -> bool {
        host.life.key == self.root.key
    }
}

impl Collector {
    pub(super) fn must_poll(&self) -> bool {
        !self.family.root_watched || self.hosts.iter().any(|host| !host.watched)
    }

    /// Takes in the news. True once the root has ended.
    pub(super) fn follow_family(&mut self) -> bool {
        let (mut look, mut ended) = (self.take_news() || self.must_poll(), Vec::new());
        while look {
            // The root first: if it has ended, so have the children that it waited for.
            let lives = [&self.family.root].into_iter().chain(self.hosts.iter().map(|host| &host.life));
            ended = lives.filter(|life| life.has_ended()).map(|life| life.key).collect();
            // One of them may have run another program before it ended.
            look = self.take_news();
        }
        let root_ended = ended.contains(&self.family.root.key);
        self.settle_root(root_ended);
        self.follow_escapes();
        while let Some(index) = self.hosts.iter().rposition(|host| ended.contains(&host.life.key)) {
            self.bury(index);
        }
        root_ended
    }

    /// True if some process has ended.
    fn take_news(&mut self) -> bool {
        let mut any_death = false;
        while let Ok(news) = self.door.news.try_recv() {
            match news {
                News::Arrival(arrival) => self.admit(*arrival),
                News::Death => any_death = true,
                News::Refusal(text) => self.catalog.journal.notice(None, NoticeKind::LostEvents, text),
            }
        }
        any_death
    }

    fn position(&self, key: ProcessKey) -> Option<usize> {
        self.hosts.iter().position(|host| host.life.key == key)
    }

    fn admit(&mut self, arrival: Arrival) {
        let Arrival { life, identity, channel, pagemap, inherited, own_pid, allocator } = arrival;
        if life.key == self.family.root.key {
            self.family.awaited = None;
        }
        self.settle_root(true);
        // A fork child takes over what its parent had mapped by then.
        self.drain_all();
        let replaced = self.position(life.key).map(|index| self.retire(index, Some(ExitStatus::Replaced)));
        let parent = self.hosts.iter().find(|host| Some(host.life.key.pid) == life.parent);
        let forked_from = parent.filter(|_| inherited.is_some()).and_then(|parent| parent.traced.as_ref());
        let id = ProcessId(self.family.processes);
        let image = Image::new(id, &identity, allocator.is_none(), forked_from.map(|parent| &parent.image));
        let process = Process {
            parent: replaced.as_ref().map_or(parent.map(|parent| parent.id), |replaced| replaced.parent),
            origin: match (replaced, inherited) {
                (Some(replaced), _) => Origin::Exec(replaced.id),
                (None, Some(_)) => Origin::Fork,
                (None, None) => Origin::Spawn,
            },
            command: identity.command,
            rank: identity.rank,
            allocator,
            ..Process::default()
        };
        if pagemap.is_none() && !life.has_ended() {
            let text = "The kernel hides the pages of a process, so its mappings are not counted, and its large \
                        blocks count in full.";
            self.catalog.journal.notice(None, NoticeKind::Information, text.into());
        }
        let holders = (self.page.settings.holders != 0).then(Default::default);
        let traced = Traced { holders, ..Traced::new(Feed::new(channel), image, pagemap, own_pid) };
        self.add(life, process, inherited, Some(Box::new(traced)));
    }

    fn add(&mut self, life: Life, process: Process, inherited: Option<u64>, traced: Option<Box<Traced>>) {
        let (id, watched) = (ProcessId(self.family.processes), self.door.watch(&life));
        self.family.processes += 1;
        let (pid, parent, rank) = (life.key.pid, process.parent, process.rank);
        self.catalog.journal.push(Record::Process(Process { pid, time_ns: self.pace.now_ns(), ..process }));
        self.hosts.push(Host { id, life, watched, parent, rank, inherited, kernel: None, traced });
    }

    /// `known` has the facts that are not in `/proc`, or no longer are.
    fn add_untraced(&mut self, life: Life, program: &Path, reason: Untraced, known: Process) {
        let identity = Identity::of(life.key.pid);
        let is_that_program = program.canonicalize().is_ok_and(|program| program == identity.program);
        let command = match (known.command, identity.command) {
            (given, _) if !given.is_empty() => given,
            (_, current) if is_that_program && !current.is_empty() => current,
            _ => vec![program.to_string_lossy().into_owned()],
        };
        self.add(life, Process { command, untraced: Some(reason), ..known }, None, None);
    }

    /// Records the root as untraced once that is clear. It must be the first process of the trace.
    fn settle_root(&mut self, now: bool) {
        let is_clear =
            |(root, since): &mut (Root, Instant)| now || root.untraced.is_some() || since.elapsed() > LOADING;
        if let Some((root, _)) = self.family.awaited.take_if(is_clear) {
            let known = Process { command: root.command, ..Process::default() };
            self.add_untraced(
                Life::of(root.pid),
                Path::new(""),
                root.untraced.unwrap_or(Untraced::Unknown),
                known,
            );
        }
    }

    fn follow_escapes(&mut self) {
        (0..self.hosts.len()).for_each(|index| self.take_escapes(index));
        if self.family.looked_for_escapes.elapsed() < LOOK_FOR_ESCAPES {
            return;
        }
        self.family.looked_for_escapes = Instant::now();
        while let Some(index) = self.hosts.iter_mut().position(has_escaped) {
            self.replace_by_untraced(index);
        }
    }

    /// Names the children that a host started without the shim.
    fn take_escapes(&mut self, index: usize) {
        let Host { id, life, rank, traced: Some(traced), .. } = &mut self.hosts[index] else { return };
        let (own, children): (Vec<_>, Vec<_>) =
            traced.image.escapes.drain(..).partition(|escape| escape.pid == traced.own_pid);
        traced.escape = own.into_iter().last().or(traced.escape.take());
        let (shares_pids, known) = (
            traced.own_pid == life.key.pid,
            Process { parent: Some(*id), rank: *rank, ..Process::default() },
        );
        for Escape { pid, program, reason } in children {
            // A pid of another namespace means nothing here. Zero is never alive.
            let life = Life::of(if shares_pids { pid } else { 0 });
            if self.position(life.key).is_none_or(|_| life.has_ended()) {
                self.add_untraced(life, &program, reason, known.clone());
            }
        }
    }

    fn replace_by_untraced(&mut self, index: usize) {
        let Host { id, life, parent, rank, traced, .. } = self.retire(index, Some(ExitStatus::Replaced));
        let (program, reason) = match traced.and_then(|traced| traced.escape) {
            Some(escape) => (escape.program, escape.reason),
            None => {
                let program = Identity::of(life.key.pid).program;
                let reason = untraced_reason(&program).unwrap_or(Untraced::Unknown);
                (program, reason)
            }
        };
        self.add_untraced(
            life,
            &program,
            reason,
            Process { parent, origin: Origin::Exec(id), rank, ..Process::default() },
        );
    }

    /// Ends a process that has died, perhaps as a program that it had only just become.
    fn bury(&mut self, index: usize) {
        self.drain_to_end(index);
        match &self.hosts[index].traced {
            Some(traced) if traced.escape.is_some() && traced.image.exit_code.is_none() => {
                self.replace_by_untraced(index)
            }
            _ => drop(self.retire(index, None)),
        }
    }

    fn drain_to_end(&mut self, index: usize) {
        // A root that waits for the trace's end still has its threads.
        if self.last_ticket.is_none() {
            while (self.drain(index, Producers::Dead) > 0) | self.serve_requests_of(index) {}
        }
        self.take_escapes(index);
    }

    fn serve_requests_of(&mut self, index: usize) -> bool {
        Self::has_request(&self.hosts[index]) && self.serve_requests()
    }

    /// Writes a host's last changes and its exit. Without a status, it is found out.
    pub(super) fn retire(&mut self, index: usize, status: Option<ExitStatus>) -> Host {
        self.drain_to_end(index);
        self.cut_own_slice(index);
        let host = self.hosts.remove(index);
        let announced = host
            .traced
            .as_ref()
            .and_then(|traced| traced.image.exit_code)
            .map(|code| ExitStatus::Code(code.into()));
        let status = status.or_else(|| host.life.status()).or(announced).unwrap_or(ExitStatus::Unknown);
        let journal = &mut self.catalog.journal;
        let was_mute = host.traced.as_ref().is_some_and(|traced| traced.image.channel_address == 0);
        if was_mute && matches!(status, ExitStatus::Code(_)) {
            let text = format!("Process {} was not traced: it could not map its ring.", host.life.key.pid);
            journal.notice(Some(host.id), NoticeKind::LostEvents, text);
        }
        journal.push(Record::Exit(Exit { process: host.id, time_ns: self.pace.now_ns(), status }));
        if matches!(status, ExitStatus::Signal(libc::SIGKILL))
            || status == ExitStatus::Unknown && host.traced.is_some()
        {
            let kills = self.family.cgroup.out_of_memory_kills();
            if kills > self.family.out_of_memory_kills {
                self.family.out_of_memory_kills += 1;
                let text = format!("The kernel killed process {} for lack of memory.", host.life.key.pid);
                journal.notice(Some(host.id), NoticeKind::OutOfMemory, text);
            }
        }
        host
    }
}

/// Whether the process lives on as a program that will not join.
fn has_escaped(host: &mut Host) -> bool {
    let Some(traced) = &mut host.traced else { return false };
    let is_missing = traced.pagemap.as_ref().is_some_and(|pagemap| !pagemap.is_current());
    is_missing
        && traced.image.exit_code.is_none()
        && (traced.escape.is_some()
            || traced.missing_since.get_or_insert_with(Instant::now).elapsed() > LOADING)
        && !host.life.has_ended()
}
