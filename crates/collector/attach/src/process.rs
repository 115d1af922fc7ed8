//! One process that is to be attached or detached.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use leakscan_protocol::variables::RunAddress;
use leakscan_protocol::{ATTACH_AGAIN, AttachRequest, RunPage, RunState};

use crate::call::{Call, Outcome};
use crate::glibc::Glibc;
use crate::memory::Memory;
use crate::moment::{Activity, StackReader};
use crate::status::{Origin, Status, list_ids};
use crate::thread::StoppedThread;
use crate::{Refusal, access, arch};

/// A busy thread is mostly inside the allocator, so it is tried this often before the libraries are listed again.
const TRIES: usize = 16;
const BETWEEN_TRIES: Duration = Duration::from_micros(300);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(5);
/// Long enough for the threads that were inside a hook to leave it.
const BETWEEN_RUNS: Duration = Duration::from_millis(200);
const SHIM_NAME: &str = "libleakshim";

/// A process whose memory leakscan may read and write, for as long as it runs the same program.
pub struct Process {
    pid: u32,
    memory: Memory,
    status: Status,
    /// Of some readable byte.
    known_address: u64,
}

/// The run whose page a process has mapped.
pub(crate) struct Recording {
    pub is_live: bool,
    trace: String,
}

impl Process {
    /// Refuses a process that leakscan has no right to, or that is not running.
    pub fn open(pid: u32) -> Result<Self, Refusal> {
        // Otherwise `ptrace` and `/proc` would mean different processes by one number.
        if fs::read_link("/proc/self").is_ok_and(|own| own != Path::new(&std::process::id().to_string())) {
            return Err(Refusal::ForeignProc);
        }
        // The main thread may have ended before the others.
        let folders = list_ids(format!("{pid}/task")).into_iter().map(|id| format!("{pid}/task/{id}"));
        let mut threads = folders.filter_map(|folder| Some((Status::read(&folder)?, folder)));
        let (status, folder) = threads.find(|(status, _)| !status.is_dead()).ok_or(Refusal::Ended)?;
        match status.number("Tgid") {
            process if process != pid => return Err(Refusal::Thread(process)),
            _ if pid == std::process::id() => return Err(Refusal::Itself),
            _ => {}
        }
        let memory = Memory::open(folder).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => access::explain_denial(&status),
            _ => Refusal::Ended,
        })?;
        let areas = memory.areas();
        let known_address = areas.iter().find(|area| area.is_code).ok_or(Refusal::Ended)?.range.start;
        Ok(Self { pid, memory, status, known_address })
    }

    /// Refuses a process that cannot be attached, as far as that shows without touching it.
    pub fn check(&self) -> Result<(), Refusal> {
        if let Some(Recording { is_live: true, trace }) = self.recording() {
            return Err(Refusal::Recorded(trace));
        }
        let areas = self.memory.areas();
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        let preload = environment.split('\0').find_map(|entry| entry.strip_prefix("LD_PRELOAD="));
        let has_shim = areas.iter().any(|area| area.file_name().starts_with(SHIM_NAME));
        let faults = [
            access::find_tracer(&self.status),
            self.status.text("State").starts_with('T').then_some(Refusal::Stopped),
            (has_shim && preload.is_some_and(|list| list.contains(SHIM_NAME))).then_some(Refusal::Preloaded),
            Glibc::find(&self.memory, &areas).err(),
            self.has_own_filter().then_some(Refusal::Seccomp),
            arch::has_shadow_stack(&self.status).then_some(Refusal::ShadowStack),
        ];
        faults.into_iter().flatten().next().map_or(Ok(()), Err)
    }

    /// Whether it has a seccomp filter beyond those that leakscan runs under, and those of its whole container.
    fn has_own_filter(&self) -> bool {
        let first_in_container = Status::read(format!("{}/root/proc/1", self.pid));
        let is_within = |other: &Status| {
            ["Seccomp", "Seccomp_filters"].iter().all(|name| self.status.number(name) <= other.number(name))
        };
        ![Status::read("self"), first_in_container].iter().flatten().any(is_within)
    }

    /// Its pid.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Its effective user.
    pub fn user(&self) -> u32 {
        self.status.effective("Uid")
    }

    /// How long it has been running.
    pub fn age(&self) -> Duration {
        Origin::read(self.pid).map_or(Duration::ZERO, |origin| origin.age())
    }

    /// The path of its root folder, if that is not leakscan's.
    pub fn root_folder(&self) -> Option<PathBuf> {
        let identity =
            |pid: &str, link| fs::metadata(format!("/proc/{pid}/{link}")).ok().map(|it| (it.dev(), it.ino()));
        let differs = |link| identity(&self.pid.to_string(), link) != identity("self", link);
        (differs("root") || differs("ns/mnt")).then(|| format!("/proc/{}/root", self.pid).into())
    }

    /// False once it has ended, or has run another program.
    pub(crate) fn is_current(&self) -> bool {
        self.memory.read::<u8>(self.known_address).is_some()
    }

    pub(crate) fn name(&self) -> &str {
        self.status.text("Name")
    }

    pub(crate) fn recording(&self) -> Option<Recording> {
        let bytes = size_of::<RunPage>().next_multiple_of(rustix::param::page_size()) as u64;
        let mut shared =
            self.memory.areas().into_iter().filter(|area| area.name.starts_with("/memfd:leakscan"));
        let address = shared.find(|area| area.range.end - area.range.start == bytes)?.range.start;
        let words = self.memory.read_list::<u64>(address, size_of::<RunPage>().div_ceil(size_of::<u64>()))?;
        // SAFETY: the copy is large enough and aligned, and any bytes are a valid page.
        let page = unsafe { &*words.as_ptr().cast::<RunPage>() };
        let trace = String::from_utf8_lossy(page.settings.trace_path.as_bytes()).into_owned();
        Some(Recording { is_live: page.state() == RunState::Recording, trace })
    }

    /// Loads the shim, which then does nothing. Each of these three waits for a safe moment for that long.
    pub fn load_shim(&self, shim: &Path, patience: Duration) -> Result<(), Refusal> {
        let was_attached = self.recording().is_some();
        self.request(shim, AttachRequest::Check, patience)?;
        if was_attached {
            std::thread::sleep(BETWEEN_RUNS);
        }
        Ok(())
    }

    /// Makes it join the run at that address.
    pub fn attach(&self, shim: &Path, address: RunAddress, patience: Duration) -> Result<(), Refusal> {
        let has_threads = list_ids(format!("{}/task", self.pid)).len() > 1;
        let request = || self.request(shim, AttachRequest::Attach { address, has_threads }, patience);
        request().or_else(|refusal| match refusal {
            Refusal::Failed(reason) if reason.as_bytes() == ATTACH_AGAIN.to_bytes() => {
                std::thread::sleep(BETWEEN_RUNS);
                request()
            }
            refusal => Err(refusal),
        })?;
        match self.recording() {
            Some(_) => Ok(()),
            None if self.is_current() => Err(Refusal::Failed("it did not join the recording".into())),
            None => Err(Refusal::Ended),
        }
    }

    /// Puts its calls back as they were, if it is still attached to a run that is over.
    pub fn detach(&self, shim: &Path, patience: Duration) -> Result<(), Refusal> {
        match self.recording() {
            Some(Recording { is_live: false, .. }) => self.request(shim, AttachRequest::Detach, patience),
            _ => Ok(()),
        }
    }

    fn request(&self, shim: &Path, request: AttachRequest, patience: Duration) -> Result<(), Refusal> {
        let (deadline, mut passed_over) = (Instant::now() + patience, HashSet::default());
        while self.is_current() {
            let areas = self.memory.areas();
            let (glibc, mut stacks) =
                (Glibc::find(&self.memory, &areas)?, StackReader::new(&self.memory, &areas));
            let caught_signals = Status::read(self.pid).ok_or(Refusal::Ended)?.bits("SigCgt");
            let call =
                Call { pid: self.pid, memory: &self.memory, glibc: &glibc, shim, request, caught_signals };
            for id in self.threads_to_try() {
                for _ in 0..TRIES {
                    let activity = Activity::of_thread(self.pid, id);
                    if activity == Activity::Blocked || passed_over.contains(&activity) {
                        break;
                    }
                    let Some(thread) = StoppedThread::stop(self.pid, id)? else { break };
                    match thread.registers().ok().filter(|_| thread.is_undisturbed()) {
                        Some(registers) if stacks.is_safe_moment(&registers) => {
                            if let Outcome::Answered(reason) = call.make(id, thread, registers)? {
                                return reason.map_or(Ok(()), |reason| Err(Refusal::Failed(reason)));
                            }
                        }
                        // Each stop begins the time-out of some waits anew.
                        Some(registers)
                            if activity != Activity::Running && registers.interrupted_call().is_some() =>
                        {
                            passed_over.insert(activity);
                        }
                        _ => drop(thread),
                    }
                    std::thread::sleep(BETWEEN_TRIES);
                }
            }
            if Instant::now() > deadline {
                return Err(Refusal::NoSafeMoment);
            }
            std::thread::sleep(BETWEEN_ROUNDS);
        }
        Err(Refusal::Ended)
    }

    /// Waiting ones first, which lose no time, and the main one last, through which signals reach the process.
    fn threads_to_try(&self) -> Vec<u32> {
        let mut threads = list_ids(format!("{}/task", self.pid));
        threads.sort_by_cached_key(|&id| {
            (!matches!(Activity::of_thread(self.pid, id), Activity::Waiting(_)), id == self.pid)
        });
        threads
    }
}
