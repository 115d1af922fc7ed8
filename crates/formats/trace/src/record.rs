//! The records of a trace. The order of variants and fields is the stored format: only append
//! variants to [`Record`], and raise [`VERSION`](crate::VERSION) for any other change.

use serde::{Deserialize, Serialize};

use crate::{Activity, Cell, LateCount, NoticeKind, Peak, Site, Slice, Symbol, WorkCount};
use crate::{EpochCount, Exit, Holder, Location, LocationId, Module, Node, ProcessId, ProcessImage};

/// One entry of a trace. A record refers only to ids that earlier records defined.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Record {
    /// Always first.
    Run(Run),
    /// Defines the next [`ProcessId`].
    Process(ProcessImage),
    /// A process is gone.
    Exit(Exit),
    /// Defines the next [`ModuleId`](crate::ModuleId).
    Module(Module),
    /// Defines the next [`LocationId`].
    Location(Location),
    /// The functions at a native location, innermost first. Empty if its module names none.
    Symbols(LocationId, #[serde(deserialize_with = "crate::list::bounded")] Vec<Symbol>),
    /// Defines the next [`NodeId`](crate::NodeId).
    Node(Node),
    /// Defines the next [`SiteId`](crate::SiteId).
    Site(Site),
    /// What changed since the previous slice.
    Slice(Slice),
    /// Markers that were counted, though no slice ended at them.
    EpochCount(EpochCount),
    /// Who held a site's blocks when a host last scanned for holders.
    Holder(Holder),
    /// Something that the reader of a report should know.
    Notice(Notice),
    /// The collector closed the trace.
    End,
    /// A process's highest point between two slices.
    Peak(Peak),
    /// The steps, requests or cells that a process has done.
    WorkCount(WorkCount),
    /// How busy the job was.
    Activity(Activity),
    /// A notebook's cell is about to run.
    Cell(Cell),
    /// More about the preceding [`Holder`].
    NativeHolder(crate::NativeHolder),
    /// The innermost frame of the stack that waited while a thread of a library's pool allocated at that site.
    Waiter(crate::SiteId, crate::NodeId),
    /// The pages that processes share were not counted for the next slice.
    LateCount(LateCount),
    /// The job was running already. It follows [`Record::Run`].
    Attach(Attach),
}

impl Record {
    /// How many variants this release knows. It skips later ones.
    pub(crate) const KINDS: u32 = 21;
}

/// What was run, where and how.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Run {
    /// The leakscan version that recorded it.
    pub recorder: String,
    /// Milliseconds since 1970. Every other time is in nanoseconds since this moment.
    pub started_unix_ms: u64,
    /// The machine's name.
    pub host: String,
    /// The root process's working folder at the start.
    pub directory: String,
    /// How allocations were chosen.
    pub mode: Mode,
    /// Whether `--holders` was on.
    pub holders: bool,
    /// The memory that the job may use.
    pub limit: Option<MemoryLimit>,
    /// The allocator settings in the environment, such as `MALLOC_ARENA_MAX`. Also `LEAKSCAN_INJECT` and
    /// `LEAKSCAN_CUDA`, if they were off.
    #[serde(deserialize_with = "crate::list::bounded")]
    pub settings: Vec<(String, String)>,
}

/// What is known of a job that `leakscan attach` recorded.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Attach {
    /// How long it had been running, in milliseconds.
    pub age_ms: u64,
    /// Whether its paths name other files than they do on the rest of the machine.
    pub in_container: bool,
}

/// How allocations were chosen for recording.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub enum Mode {
    /// Everything while that is cheap, samples under load.
    #[default]
    Adaptive,
    /// One sample for every so many bytes.
    Fixed(u64),
    /// Everything.
    Exact,
}

/// The most memory that a job may use.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default)]
pub struct MemoryLimit {
    /// The limit.
    pub bytes: u64,
    /// What sets it.
    pub source: LimitSource,
}

/// What sets a [`MemoryLimit`].
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LimitSource {
    /// The job's control group, or one above it.
    Cgroup,
    /// The machine's memory.
    #[default]
    Machine,
}

/// A fact about the recording that bears on the report.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Notice {
    /// The process concerned, or none for the whole run.
    pub process: Option<ProcessId>,
    /// What it means for the figures.
    #[serde(with = "crate::named")]
    pub kind: NoticeKind,
    /// A sentence for the user.
    pub text: String,
}
