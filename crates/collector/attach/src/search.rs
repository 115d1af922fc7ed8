//! Tries a process's threads until one of them has made a call.

use std::fs;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::Refusal;
use crate::call::{Call, Outcome, Task};
use crate::glibc::Glibc;
use crate::memory::Memory;
use crate::moment::{Activity, StackReader};
use crate::rights::{Rights, has_own_filter};
use crate::shim::Shim;
use crate::status::{Status, list_ids};
use crate::thread::StoppedThread;

/// A busy thread is mostly inside the allocator, so it is tried this often before the libraries are listed again.
const TRIES: usize = 16;
const BETWEEN_TRIES: Duration = Duration::from_micros(300);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(5);
/// How often a running thread is watched before its first stop, to see whether it is in the midst of long writes.
const GLANCES: usize = 16;
const LONGEST_PREFERENCE: Duration = Duration::from_secs(1);

pub struct Search<'a> {
    pid: u32,
    memory: &'a Memory,
    shim: &'a Shim,
    task: Task<'a>,
    /// Waits that are no safe moment. Each stop would begin the time-out of some anew.
    passed_over: HashSet<Activity>,
    watched: HashSet<u32>,
    /// These are stopped only while they wait.
    fragile: HashSet<u32>,
}

impl<'a> Search<'a> {
    pub fn new(pid: u32, memory: &'a Memory, shim: &'a Shim, task: Task<'a>) -> Self {
        let (passed_over, watched, fragile) = Default::default();
        Self { pid, memory, shim, task, passed_over, watched, fragile }
    }

    /// Gives the call's message.
    pub fn run(mut self, patience: Duration) -> Result<Option<String>, Refusal> {
        let began = Instant::now();
        loop {
            let (memory, areas) = (self.memory, self.memory.areas());
            let (glibc, mut stacks) = (Glibc::find(memory, &areas)?, StackReader::new(memory, &areas));
            let caught_signals = Status::read(self.pid).ok_or(Refusal::Ended)?.bits("SigCgt");
            let call = Call { pid: self.pid, memory, glibc: &glibc, task: self.task, caught_signals };
            for id in self.threads_to_try(began.elapsed() < LONGEST_PREFERENCE.min(patience / 2)) {
                if let Outcome::Answered(message) = self.try_thread(id, &call, &mut stacks)? {
                    return Ok(message);
                }
            }
            if began.elapsed() > patience {
                return Err(Refusal::NoSafeMoment);
            }
            std::thread::sleep(BETWEEN_ROUNDS);
        }
    }

    /// A child that another thread forks during `dlopen` cannot use the loader. So loading goes first to the
    /// threads that fork: the main one, and any that has children. For the rest a waiting thread is best, since it
    /// loses no time.
    fn threads_to_try(&self, is_early: bool) -> Vec<u32> {
        let (pid, mut threads) = (self.pid, list_ids(format!("{}/task", self.pid)));
        let has_children =
            |id: u32| fs::read(format!("/proc/{pid}/task/{id}/children")).is_ok_and(|it| !it.is_empty());
        if matches!(self.task, Task::Load(_)) && is_early {
            let parents: Vec<u32> = threads.iter().copied().filter(|&id| has_children(id)).collect();
            return if parents.is_empty() { vec![pid] } else { parents };
        }
        threads.sort_by_cached_key(|&id| {
            (!matches!(Activity::of_thread(pid, id), Activity::Waiting(_)), id == pid)
        });
        threads
    }

    fn activity_of(&mut self, id: u32) -> Activity {
        let activity = Activity::of_thread(self.pid, id);
        if activity.is_fragile() {
            self.fragile.insert(id);
        }
        activity
    }

    /// What the thread is doing, if a stop will not disturb that.
    fn activity_to_interrupt(&mut self, id: u32) -> Option<Activity> {
        if self.activity_of(id) == Activity::Running && self.watched.insert(id) {
            for _ in 0..GLANCES {
                std::thread::sleep(BETWEEN_TRIES);
                self.activity_of(id);
            }
        }
        match self.activity_of(id) {
            Activity::Running => Some(Activity::Running).filter(|_| !self.fragile.contains(&id)),
            wait @ Activity::Waiting(_) => Some(wait).filter(|wait| !self.passed_over.contains(wait)),
            Activity::Transferring | Activity::Blocked => None,
        }
    }

    fn try_thread(&mut self, id: u32, call: &Call, stacks: &mut StackReader) -> Result<Outcome, Refusal> {
        for _ in 0..TRIES {
            let Some(activity) = self.activity_to_interrupt(id) else { break };
            let Some((thread, status)) = StoppedThread::stop(self.pid, id)? else { break };
            // Both can change at any time, and for one thread alone.
            if has_own_filter(self.pid, &status) {
                return Err(Refusal::Seccomp);
            }
            if matches!(self.task, Task::Load(_)) && !self.shim.rights.covers(&Rights::of(self.pid, &status))
            {
                return Err(Refusal::OtherRights);
            }
            match thread.registers().ok().filter(|_| thread.is_undisturbed()) {
                Some(registers) if stacks.is_safe_moment(&registers) => {
                    if let answer @ Outcome::Answered(_) = call.make(id, thread, registers)? {
                        return Ok(answer);
                    }
                }
                registers => {
                    drop(thread);
                    if activity != Activity::Running
                        && registers.is_some_and(|it| it.interrupted_call().is_some())
                    {
                        self.passed_over.insert(activity);
                    }
                }
            }
            std::thread::sleep(BETWEEN_TRIES);
        }
        Ok(Outcome::NotNow)
    }
}
