//! Sets a run up.

use std::env;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, anyhow};
use leakscan_protocol::{RunPage, RunState};
use leakscan_trace::{Attach, Record, Run};
use rustix::process::{Uid, geteuid};

use crate::attachment::{AttachedJob, Orders};
use crate::collector::{Collector, Root};
use crate::interner::Interner;
use crate::listener::{Acceptor, Listener};
use crate::symbolizer::Symbolizer;
use crate::system::cgroup::Cgroup;
use crate::system::descriptors;
use crate::system::identity::ProcessIdentity;
use crate::trace_writer::TraceWriter;
use crate::{RecordingOptions, shared_memory, trace_file};

/// The variables that change how memory is allocated. No others are stored.
const ALLOCATOR_SETTINGS: [&str; 14] = [
    "ARROW_DEFAULT_MEMORY_POOL",
    "GLIBC_TUNABLES",
    "LRU_CACHE_CAPACITY",
    "MALLOC_ARENA_MAX",
    "MALLOC_ARENA_TEST",
    "MALLOC_CONF",
    "MALLOC_MMAP_MAX_",
    "MALLOC_MMAP_THRESHOLD_",
    "MALLOC_TOP_PAD_",
    "MALLOC_TRIM_THRESHOLD_",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY",
    "PYTHONMALLOC",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
];

/// A claimed trace file with its first record in it.
pub struct Recorder {
    options: RecordingOptions,
    path: PathBuf,
    writer: TraceWriter,
    started: Instant,
    attached: Option<(AttachedJob, Orders)>,
    /// What the user should hear about the file's name, or empty. If it is still here when recording
    /// begins, the first host prints it.
    pub remark: String,
}

impl Recorder {
    /// Claims the trace's name, for the root with that pid.
    pub fn create(options: RecordingOptions, pid: u32) -> Result<Self> {
        Self::create_for(options, pid, None)
    }

    /// The same for a root that is running already, perhaps as another user or in a container.
    pub fn create_attached(
        options: RecordingOptions,
        pid: u32,
        job: AttachedJob,
        orders: Orders,
    ) -> Result<Self> {
        Cgroup::follow_attached(pid);
        Self::create_for(options, pid, Some((job, orders)))
    }

    fn create_for(
        options: RecordingOptions,
        pid: u32,
        attached: Option<(AttachedJob, Orders)>,
    ) -> Result<Self> {
        // Any other job has the collector's folder and environment.
        let root = attached.as_ref().map(|_| ProcessIdentity::of(pid));
        let directory =
            root.as_ref().map_or_else(|| env::current_dir().unwrap_or_default(), |it| it.folder.clone());
        let variable = |name| root.as_ref().map_or_else(|| env::var(name).ok(), |root| root.variable(name));
        descriptors::make_room().context("the collector has no room; raise the limit with `ulimit -n`")?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let wanted = trace_file::expand(&options.output, pid);
        let cannot = || format!("cannot write {}", wanted.display());
        let (path, file) = trace_file::claim_file(&wanted, pid).with_context(cannot)?;
        let remark = if path == wanted {
            String::new()
        } else {
            format!("{} is still being written, so this run goes to {}", wanted.display(), path.display())
        };
        let (mut writer, started) = (TraceWriter::new(file).with_context(cannot)?, Instant::now());
        writer.push(Record::Run(Run {
            recorder: env!("CARGO_PKG_VERSION").into(),
            started_unix_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            host,
            directory: directory.to_string_lossy().into_owned(),
            mode: options.mode,
            holders: options.holders == Some(true),
            limit: Cgroup::of_job().memory_limit(),
            settings: ALLOCATOR_SETTINGS
                .iter()
                .filter_map(|&name| Some((name.into(), variable(name)?)))
                .chain(options.switched_off())
                .collect(),
        }));
        if let Some((job, _)) = &attached {
            let (age_ms, in_container) = (job.age.as_millis() as u64, job.root_folder.is_some());
            writer.push(Record::Attach(Attach { age_ms, in_container }));
        }
        writer.flush();
        match writer.error() {
            Some(error) => Err(anyhow!("{}: {error}", cannot())),
            None => Ok(Self { options, path, writer, started, attached, remark }),
        }
    }

    /// The trace's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Serves the run until its root ends, its [`Remote`](crate::Remote) is dropped or the trace cannot be written.
    pub fn record(self, listener: OwnedFd, root: Root) -> Result<Finished> {
        let settings = self.options.to_settings(&std::path::absolute(&self.path)?);
        let (page_file, page) =
            shared_memory::create_run_page(settings).context("cannot create shared memory")?;
        let (sampling, remark) = (settings.sampling(), self.remark);
        let (job, orders) = self.attached.unzip();
        let user = job.as_ref().map_or_else(geteuid, |job| Uid::from_raw(job.user));
        let interner = Interner::new(self.writer, Symbolizer::start(job.and_then(|job| job.root_folder))?);
        let listener = Listener::open(Acceptor {
            socket: listener,
            page,
            page_file,
            sampling,
            user,
            root: root.pid,
            root_awaits_close: root.awaits_close,
            remark,
        })?;
        Collector::new(page, listener, interner, self.started, root, self.options.holders, orders).run();
        Ok(Finished(page))
    }
}

/// A run whose collector has stopped.
pub struct Finished(&'static RunPage);

impl Finished {
    /// Why it stopped early, unless a host has told the user. Ask once the root has ended.
    pub fn untold_failure(self) -> Option<String> {
        let is_untold = self.0.state() == RunState::Failed && self.0.claim_warning();
        is_untold.then(|| {
            format!("the trace is incomplete: {}", String::from_utf8_lossy(self.0.failure().as_bytes()))
        })
    }
}
