//! The copies that exist, and the thread that ends one before it can cost the job too much.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use leakscan_protocol::{COPY_NAME, HolderRequest, Wanted};
use rustix::process::{Pid, Signal, kill_process};

use super::Occasion;
use super::hazards::mebibytes;
use crate::shared_memory::SharedChannel;
use crate::system::cgroup::Cgroup;
use crate::system::cloning;
use crate::system::headroom::Headroom;
use crate::system::process_handle::ProcessHandle;
use crate::system::smaps::ProportionalSet;

pub const POLL: Duration = Duration::from_millis(10);
/// How long a look that `--holders` began may go on after its process has ended. Earlier looks give way to the
/// last, which tells most.
pub const LAST_LOOK: Duration = Duration::from_secs(25);
const EARLIER_LOOK: Duration = Duration::from_secs(8);
/// Pages that the job rewrites are held twice for as long as a copy lives.
const LONGEST_LIFE: Duration = Duration::from_secs(180);

/// A process whose copies answer through its channel.
pub struct Subject {
    channel: Arc<SharedChannel>,
    pub handle: ProcessHandle,
    /// The number of the latest copy that the collector has heard of.
    announced: AtomicU32,
}

impl Subject {
    pub fn new(channel: Arc<SharedChannel>, pid: u32) -> Arc<Self> {
        let subject =
            Arc::new(Self { channel, handle: ProcessHandle::of(pid), announced: AtomicU32::new(0) });
        let subjects = &mut ledger().subjects;
        subjects.retain(|known| known.strong_count() > 0);
        subjects.push(Arc::downgrade(&subject));
        subject
    }

    pub fn request(&self) -> &HolderRequest {
        &self.channel.header().holder_request
    }

    /// For a copy that failed or that is of no use, and all before it.
    pub fn dismiss(&self, number: u32) {
        self.announced.fetch_max(number, Relaxed);
        self.request().dismissed.fetch_max(number, Relaxed);
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.dismiss(u32::MAX);
    }
}

/// A process that holds a copy of a subject's memory.
pub struct CopyProcess {
    pub subject: Arc<Subject>,
    pub number: u32,
    pub handle: ProcessHandle,
    /// Set when it is to end, with the reason if that cuts its look short.
    pub is_stopped: AtomicBool,
    pub stop_reason: OnceLock<String>,
    occasion: Occasion,
    born: Instant,
    orphaned: OnceLock<Instant>,
}

impl CopyProcess {
    /// Begins to watch it.
    pub fn new(subject: Arc<Subject>, number: u32, pid: u32, occasion: Occasion) -> Arc<Self> {
        let (is_stopped, stop_reason, orphaned) = Default::default();
        let (handle, born) = (ProcessHandle::of(pid), Instant::now());
        let copy =
            Arc::new(Self { subject, number, handle, is_stopped, stop_reason, occasion, born, orphaned });
        let mut ledger = ledger();
        copy.subject.announced.fetch_max(number, Relaxed);
        ledger.copies.push(copy.clone());
        if !ledger.is_watched {
            ledger.is_watched = std::thread::Builder::new().name("copies".into()).spawn(watch_copies).is_ok();
        }
        if !ledger.is_watched {
            copy.stop_for("the collector could not start a thread to watch it".into());
        }
        copy
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        self.subject.dismiss(self.number);
        // The pid came from the host, so it is not trusted. A copy also exits when it sees that it is dismissed.
        let pid = self.handle.key.pid;
        if cloning::has_name(pid, &COPY_NAME.to_string_lossy()) && !self.handle.has_ended() {
            Pid::from_raw(pid as i32).map(|pid| kill_process(pid, Signal::KILL));
        }
    }

    fn stop_for(&self, reason: String) {
        let _ = self.stop_reason.set(format!("the look was stopped, because {reason}"));
        self.stop();
    }

    fn reason_to_stop(&self, room: Option<Headroom>, is_run_over: bool) -> Option<String> {
        if let Some(room) = room.filter(|room| room.free < room.reserve()) {
            let (free, limit) = (mebibytes(room.free), mebibytes(room.limit));
            return Some(format!("the job came within {free} of its memory limit of {limit}"));
        }
        let grace = match self.occasion {
            Occasion::Flag if self.number < self.subject.announced.load(Relaxed) => EARLIER_LOOK,
            Occasion::Flag => LAST_LOOK,
            _ => Duration::ZERO,
        };
        let is_orphan = is_run_over || self.subject.handle.has_ended();
        if is_orphan && self.orphaned.get_or_init(Instant::now).elapsed() >= grace {
            return Some("the process ended".into());
        }
        (self.born.elapsed() > LONGEST_LIFE).then(|| "it took too long".into())
    }
}

struct Ledger {
    subjects: Vec<Weak<Subject>>,
    copies: Vec<Arc<CopyProcess>>,
    is_watched: bool,
    is_run_over: bool,
}

static LEDGER: Mutex<Ledger> =
    Mutex::new(Ledger { subjects: Vec::new(), copies: Vec::new(), is_watched: false, is_run_over: false });

fn ledger() -> MutexGuard<'static, Ledger> {
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, all copies count as those of processes that have ended.
pub fn note_end_of_run() {
    ledger().is_run_over = true;
}

pub fn any_exist() -> bool {
    census().is_none_or(|census| !census.copies.is_empty())
}

fn watch_copies() {
    let cgroup = Cgroup::of_job();
    loop {
        let (copies, is_run_over) = {
            let mut ledger = ledger();
            for copy in ledger.copies.extract_if(.., |copy| copy.handle.has_ended()) {
                copy.subject.request().change_wanted(Wanted::Nothing, Wanted::Reaping);
            }
            ledger.is_watched = !ledger.copies.is_empty();
            (ledger.copies.clone(), ledger.is_run_over)
        };
        if copies.is_empty() {
            return;
        }
        let room = Headroom::of_job(&cgroup);
        for copy in copies.iter().filter(|copy| !copy.is_stopped.load(Relaxed)) {
            copy.reason_to_stop(room, is_run_over).into_iter().for_each(|reason| copy.stop_for(reason));
        }
        std::thread::sleep(POLL);
    }
}

/// The copies that share the job's pages, and so lower its proportional set sizes. A reading of those stands if
/// the census before it equals the one after it.
#[derive(Eq, PartialEq)]
pub struct Census {
    made: u64,
    /// The pid of each one's subject, and its own.
    copies: Vec<(u32, u32)>,
}

/// None while a copy is coming or going.
pub fn census() -> Option<Census> {
    let (ledger, mut made) = (ledger(), 0);
    for subject in ledger.subjects.iter().filter_map(Weak::upgrade) {
        let count = subject.request().copies.load(Relaxed);
        (count <= subject.announced.load(Relaxed)).then_some(())?;
        made += u64::from(count);
    }
    let pids = |copy: &Arc<CopyProcess>| {
        (!copy.is_stopped.load(Relaxed)).then_some((copy.subject.handle.key.pid, copy.handle.key.pid))
    };
    let living = ledger.copies.iter().filter(|copy| !copy.handle.has_ended());
    Some(Census { made, copies: living.map(pids).collect::<Option<_>>()? })
}

impl Census {
    /// The pids of that process's copies.
    pub fn copies_of(&self, pid: u32) -> impl Iterator<Item = u32> {
        self.copies.iter().filter(move |(subject, _)| *subject == pid).map(|(_, copy)| *copy)
    }

    /// What to add to that process's proportional set, so that the job's sum is as if there were no copies.
    /// None if it has several, since they may share pages that it no longer has.
    pub fn share_taken_from(&self, pid: u32) -> Option<u64> {
        (self.copies_of(pid).count() <= 1).then_some(())?;
        let common = |set: ProportionalSet| set.anonymous.saturating_sub(set.private_anonymous);
        self.copies_of(pid).map(|copy| ProportionalSet::of(copy).map(common)).sum()
    }
}
