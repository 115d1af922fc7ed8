//! Keeps all of a job's processes attached: those that were there, and those that run a new program.
//!
//! A fork of an attached process has the shim already. For any other it would take a changed environment, which
//! the job could see, so they are looked for instead.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use leakscan_protocol::COPY_NAME;
use leakscan_protocol::variables::RunAddress;

use crate::status::{Origin, list_ids};
use crate::{Process, Refusal, Shim};

/// Younger processes are mostly helpers that will be gone in a moment.
const LEAST_AGE: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_millis(100);
const DETACH_PATIENCE: Duration = Duration::from_secs(3);
const FIRST_REST: Duration = Duration::from_millis(200);

/// What the collector has to hear of.
pub enum Progress {
    /// The process is about to be attached, and is a fork of one in the job.
    ForkIsNext,
    /// It could not be attached. It is tried again now and then.
    Failed(Refusal),
}

struct Member {
    origin: Origin,
    /// Set while it is being recorded.
    attached: Option<Process>,
    next_try: Instant,
    rest: Duration,
}

impl Member {
    fn new(origin: Origin, attached: Option<Process>) -> Self {
        Self {
            origin,
            attached,
            next_try: Instant::now() + LEAST_AGE.saturating_sub(origin.age()),
            rest: FIRST_REST,
        }
    }
}

/// A process with all that descend from it.
pub struct Descendants {
    root: u32,
    shim: Shim,
    address: RunAddress,
    members: HashMap<u32, Member>,
    /// All processes at the last look.
    seen: HashSet<u32>,
}

impl Descendants {
    /// `root` has joined the run at that address.
    pub fn new(root: Process, shim: Shim, address: RunAddress) -> Self {
        let pid = root.pid();
        let members = Origin::read(pid).map(|origin| (pid, Member::new(origin, Some(root))));
        Self { root: pid, shim, address, members: members.into_iter().collect(), seen: HashSet::default() }
    }

    /// Adds the new processes, and returns all members, each after its parent.
    fn update_members(&mut self) -> Vec<u32> {
        let all: HashSet<u32> = list_ids("").into_iter().collect();
        self.members.retain(|pid, _| all.contains(pid));
        // The job may have started leakscan itself.
        let new = all.difference(&self.seen).filter(|pid| **pid != std::process::id() && **pid != self.root);
        let mut new: Vec<_> = new.filter_map(|&pid| Some((pid, Origin::read(pid)?))).collect();
        while let Some(index) = new.iter().position(|(_, origin)| self.members.contains_key(&origin.parent)) {
            let (pid, origin) = new.swap_remove(index);
            self.members.insert(pid, Member::new(origin, None));
        }
        self.seen = all;
        let depth = |pid: u32| {
            let parent = |pid: &u32| Some(self.members.get(pid)?.origin.parent);
            std::iter::successors(Some(pid), parent).take(self.members.len() + 1).count()
        };
        let mut pids: Vec<u32> = self.members.keys().copied().collect();
        pids.sort_by_cached_key(|&pid| (depth(pid), pid));
        pids
    }

    /// Attaches those that need it. `goes_on` is asked before each.
    pub fn attach_new(&mut self, goes_on: impl Fn() -> bool, report: impl Fn(u32, Progress)) {
        for pid in self.update_members().into_iter().take_while(|_| goes_on()) {
            let Some(member) = self.members.get_mut(&pid) else { continue };
            if member.attached.take_if(|process| !process.is_current()).is_some() {
                (member.next_try, member.rest) = (Instant::now() + LEAST_AGE, FIRST_REST);
            }
            if member.attached.is_some() || Instant::now() < member.next_try {
                continue;
            }
            let attached = open_member(pid, member).and_then(|(process, origin)| {
                if process.recording().is_some_and(|recording| recording.is_live) {
                    return Ok(process);
                }
                process.check()?;
                if origin.is_fork && pid != self.root {
                    report(pid, Progress::ForkIsNext);
                }
                process.attach(&self.shim, self.address, PATIENCE).map(|()| process)
            });
            match attached {
                Ok(process) => member.attached = Some(process),
                Err(refusal) => {
                    (member.next_try, member.rest) = (Instant::now() + member.rest, member.rest * 2);
                    if refusal != Refusal::Ended {
                        report(pid, Progress::Failed(refusal));
                    }
                }
            }
        }
    }

    /// Detaches all, once the run is over. Returns those that could not be.
    pub fn detach_all(mut self) -> Vec<(u32, Refusal)> {
        let (mut done, mut failures) = (HashSet::default(), Vec::new());
        // A process that forks before its turn has an attached child.
        loop {
            let (pids, mut was_any_attached) = (self.update_members(), false);
            for pid in pids.into_iter().filter(|pid| done.insert(*pid)) {
                let Ok((process, _)) = open_member(pid, &self.members[&pid]) else { continue };
                if process.recording().is_some() && process.name().as_bytes() != COPY_NAME.to_bytes() {
                    was_any_attached = true;
                    let failure = process.detach(&self.shim, DETACH_PATIENCE).err();
                    failures.extend(failure.filter(|it| *it != Refusal::Ended).map(|refusal| (pid, refusal)));
                }
            }
            if !was_any_attached || !failures.is_empty() {
                return failures;
            }
        }
    }
}

fn open_member(pid: u32, member: &Member) -> Result<(Process, Origin), Refusal> {
    let process = Process::open(pid)?;
    let origin = Origin::read(pid).filter(|origin| origin.is_same_process(&member.origin));
    Ok((process, origin.ok_or(Refusal::Ended)?))
}
