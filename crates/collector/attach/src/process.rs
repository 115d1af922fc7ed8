//! One process that is to be attached or detached.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leakscan_protocol::variables::RunAddress;
use leakscan_protocol::{ATTACH_AGAIN, AttachRequest, RunPage, RunState};

use crate::call::Task;
use crate::glibc::Glibc;
use crate::memory::Memory;
use crate::rights::{Rights, has_own_filter, is_foreign};
use crate::search::Search;
use crate::shim::{FILE_NAME as SHIM_NAME, Shim};
use crate::status::{Origin, Status, list_ids};
use crate::{Refusal, access, arch};

/// Long enough for the threads that were inside a hook to leave it.
const BETWEEN_RUNS: Duration = Duration::from_millis(200);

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
            Rights::of(self.pid, &self.status).is_raised(self.pid).then_some(Refusal::OtherRights),
            has_own_filter(self.pid, &self.status).then_some(Refusal::Seccomp),
            arch::has_shadow_stack(&self.status).then_some(Refusal::ShadowStack),
        ];
        faults.into_iter().flatten().next().map_or(Ok(()), Err)
    }

    /// The shim with those contents at that path, for this process and any with no more rights.
    pub fn shim_at(&self, path: PathBuf, contents: &[u8]) -> Shim {
        Shim::new(path, contents, Rights::of(self.pid, &self.status))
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
        (is_foreign(self.pid, "root") || is_foreign(self.pid, "ns/mnt"))
            .then(|| format!("/proc/{}/root", self.pid).into())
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

    /// Loads the shim unless it is there, and gives the address of its entry. It does nothing until it is attached.
    /// This and the next two wait for each safe moment for that long.
    pub fn load_shim(&self, shim: &Shim, patience: Duration) -> Result<u64, Refusal> {
        let find_entry = || shim.find_entry(&self.memory, &self.memory.areas());
        if let Some(entry) = find_entry() {
            return Ok(entry);
        }
        let reason = self.run_task(shim, Task::Load(&shim.path), patience)?;
        find_entry().ok_or_else(|| match self.is_current() {
            true => Refusal::NotLoaded(
                reason.unwrap_or_else(|| "it may have another build from the same path".into()),
            ),
            false => Refusal::Ended,
        })
    }

    /// Makes it join the run at that address.
    pub fn attach(&self, shim: &Shim, address: RunAddress, patience: Duration) -> Result<(), Refusal> {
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
    pub fn detach(&self, shim: &Shim, patience: Duration) -> Result<(), Refusal> {
        match self.recording() {
            Some(Recording { is_live: false, .. })
                if shim.find_entry(&self.memory, &self.memory.areas()).is_some() =>
            {
                self.request(shim, AttachRequest::Detach, patience)
            }
            _ => Ok(()),
        }
    }

    fn request(&self, shim: &Shim, request: AttachRequest, patience: Duration) -> Result<(), Refusal> {
        let task = Task::Request(self.load_shim(shim, patience)?, request);
        self.run_task(shim, task, patience)?.map_or(Ok(()), |reason| Err(Refusal::Failed(reason)))
    }

    fn run_task(&self, shim: &Shim, task: Task, patience: Duration) -> Result<Option<String>, Refusal> {
        let result = Search::new(self.pid, &self.memory, shim, task).run(patience);
        result.map_err(|refusal| if self.is_current() { refusal } else { Refusal::Ended })
    }
}
