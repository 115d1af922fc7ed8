//! Builds traces as a collector would.

use std::collections::{BTreeMap, HashMap};

use leakscan_analysis::{Finding, Options, Report, analyze};
use leakscan_trace::*;

pub const KIB: i64 = 1 << 10;
pub const MIB: i64 = 1 << 20;
pub const ROOT: ProcessId = ProcessId(0);

/// A process's live bytes, and what the kernel charges it beyond them.
#[derive(Clone, Copy, Default)]
pub struct Charge {
    live: i64,
    pub freed_resident: i64,
    pub copied: i64,
    pub unattributed: i64,
    pub threads: u32,
}

#[derive(Default)]
pub struct Recording {
    pub trace: Trace,
    pub charges: BTreeMap<ProcessId, Charge>,
    /// Whether slices carry the kernel's figures.
    pub blind: bool,
    time_ns: u64,
    pending: BTreeMap<ProcessId, ProcessSlice>,
    numbers: HashMap<(ProcessId, EpochSource), u64>,
    locations: HashMap<String, LocationId>,
}

impl Recording {
    /// A job whose root process holds 100 MiB from its start-up.
    pub fn new() -> Self {
        let mut recording = Self::default();
        let limit = Some(MemoryLimit { bytes: 1 << 30, source: LimitSource::Cgroup });
        recording.trace.add(Record::Run(Run { limit, ..Run::default() }));
        recording.process(ProcessImage::default());
        let start_up = recording.site(&["train.py:1"]);
        recording.change(ROOT, start_up, 100 * MIB);
        recording
    }

    pub fn process(&mut self, process: ProcessImage) -> ProcessId {
        let id = ProcessId(self.trace.processes.len() as u32);
        let command = if process.command.is_empty() { vec!["python".into()] } else { process.command };
        self.trace.add(Record::Process(ProcessImage { pid: 100 + id.0, command, ..process }));
        self.charges.insert(id, Charge::default());
        id
    }

    pub fn child(&mut self, rank: Option<u32>) -> ProcessId {
        self.process(ProcessImage { parent: Some(ROOT), rank, ..ProcessImage::default() })
    }

    /// Frames are outermost first: `file:line` or `file:line function` for Python, and
    /// `module!function` for machine code.
    pub fn stack(&mut self, frames: &[&str]) -> Option<NodeId> {
        frames.iter().fold(None, |caller, frame| {
            let location = self.location(frame);
            self.trace.add(Record::Node(Node { caller, location }));
            Some(NodeId(self.trace.nodes.len() as u32 - 1))
        })
    }

    fn location(&mut self, frame: &str) -> LocationId {
        if let Some(&known) = self.locations.get(frame) {
            return known;
        }
        let id = LocationId(self.trace.locations.len() as u32);
        if let Some((path, function)) = frame.split_once('!') {
            let module = Some(ModuleId(self.trace.modules.len() as u32));
            self.trace.add(Record::Module(Module { path: path.into(), build_id: Vec::new() }));
            self.trace.add(Record::Location(Location::Native { module, address: 16 }));
            self.trace
                .add(Record::Symbols(id, vec![Symbol { function: function.into(), ..Symbol::default() }]));
        } else {
            let (file, rest) = frame.rsplit_once(':').unwrap();
            let (line, function) = rest.split_once(' ').unwrap_or((rest, "f"));
            let symbol =
                Symbol { function: function.into(), file: Some(file.into()), line: line.parse().ok() };
            self.trace.add(Record::Location(Location::Python(symbol)));
        }
        self.locations.insert(frame.into(), id);
        id
    }

    pub fn site(&mut self, frames: &[&str]) -> SiteId {
        self.site_like(frames, Site::default())
    }

    pub fn site_of(&mut self, memory: MemoryKind, frames: &[&str]) -> SiteId {
        self.site_like(frames, Site { memory, ..Site::default() })
    }

    pub fn site_like(&mut self, frames: &[&str], like: Site) -> SiteId {
        let stack = self.stack(frames);
        self.trace.add(Record::Site(Site { stack, ..like }));
        SiteId(self.trace.sites.len() as u32 - 1)
    }

    /// One block comes or goes.
    pub fn change(&mut self, process: ProcessId, site: SiteId, bytes: i64) {
        self.record(process, Change { site, bytes, blocks: bytes.signum(), ..Change::default() });
    }

    pub fn record(&mut self, process: ProcessId, change: Change) {
        if self.trace.sites[change.site.index()].memory != MemoryKind::Registered {
            self.charge(process).live += change.bytes;
        }
        self.pending.entry(process).or_default().changes.push(change);
    }

    pub fn charge(&mut self, process: ProcessId) -> &mut Charge {
        self.charges.get_mut(&process).unwrap()
    }

    fn slice(&mut self, milliseconds: u64, marker: Option<Marker>) {
        self.time_ns += milliseconds * 1_000_000;
        let parts = self.charges.iter().map(|(&process, charge)| {
            let charged = (charge.live + charge.freed_resident + charge.copied + charge.unattributed) as u64;
            let Charge { freed_resident, copied, threads, .. } = *charge;
            let kernel =
                KernelFigures { rss: charged, charged, overhead: 0, freed_resident, copied, threads };
            let kernel = (!self.blind).then_some(kernel);
            ProcessSlice { process, kernel, ..self.pending.remove(&process).unwrap_or_default() }
        });
        self.trace.add(Record::Slice(Slice { time_ns: self.time_ns, marker, processes: parts.collect() }));
    }

    pub fn tick(&mut self, milliseconds: u64) {
        self.slice(milliseconds, None);
    }

    /// A slice in which the job is busy at that site.
    pub fn work_for(&mut self, milliseconds: u64, site: SiteId) {
        let activity = Activity { cpu_ns: milliseconds * 1_000_000, allocated_bytes: 0, site: Some(site) };
        self.trace.add(Record::Activity(activity));
        self.tick(milliseconds);
    }

    /// The root holds this much more for a moment before the next slice.
    pub fn spike(&mut self, site: SiteId, bytes: i64) {
        let changes = vec![Change { site, bytes, blocks: 1, ..Change::default() }];
        self.trace.add(Record::Peak(Peak { process: ROOT, time_ns: self.time_ns, changes }));
    }

    /// The process has done this many requests by the next slice.
    pub fn count_work(&mut self, process: ProcessId, count: u64, is_collective: bool) {
        self.trace.add(Record::WorkCount(WorkCount {
            process,
            unit: "request".into(),
            count,
            is_collective,
        }));
    }

    /// Begins an epoch, a millisecond after the last slice.
    pub fn mark(&mut self, process: ProcessId, source: EpochSource) {
        let number = self.skip_markers(process, source, 1);
        self.slice(1, Some(Marker { process, source, number, label: String::new() }));
    }

    pub fn skip_markers(&mut self, process: ProcessId, source: EpochSource, count: u64) -> u64 {
        let number = self.numbers.entry((process, source)).or_default();
        *number += count;
        *number
    }

    /// Epochs of one second each, numbered from 1.
    pub fn epochs(&mut self, count: i64, mut work: impl FnMut(&mut Self, i64)) {
        for epoch in 1..=count {
            self.mark(ROOT, EpochSource::Api);
            work(self, epoch);
            self.tick(999);
        }
    }

    pub fn teardown(&mut self, process: ProcessId) {
        self.pending.entry(process).or_default().teardown = true;
        self.tick(1);
    }

    pub fn exit(&mut self, process: ProcessId, status: ExitStatus) {
        self.tick(1);
        self.charges.remove(&process);
        self.trace.add(Record::Exit(Exit { process, time_ns: self.time_ns, status }));
    }

    pub fn finish(mut self) -> Trace {
        self.exit(ROOT, ExitStatus::Code(0));
        self.trace.add(Record::End);
        self.trace
    }

    pub fn report(self) -> Report {
        self.report_with(Options::default())
    }

    pub fn report_with(self, options: Options) -> Report {
        analyze(&[self.finish()], &options).unwrap()
    }
}

/// Each finding's title and rate.
pub fn summary(findings: &[Finding]) -> Vec<(&str, i64)> {
    findings.iter().map(|finding| (finding.title.as_str(), finding.bytes_per_epoch)).collect()
}
